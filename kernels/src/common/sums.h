// The one gate of the vec8 variants, which reduce_rows and combine share.
#pragma once

#include "checks.h"

namespace pk::kernels {

/// The shape of the scales tells the block size. Where both sizes fit, they mean the same.
template <class Rows, class Scales>
int block_of(const Rows& q, const std::optional<Scales>& scales) {
  if (q.dtype() == dtype_of<bfloat16>) {
    check(!scales, "expected no scales, as q is bfloat16");
    return 0;
  }
  check(scales.has_value(), "expected scales, as q is ", q.dtype());
  const auto small = shape_of(q.shape(0), ceil_div(q.shape(1), 128));
  const auto large = shape_of(q.shape(0), ceil_div(q.shape(1), 256));
  check(scales->shape() == small || scales->shape() == large, "expected scales to have the shape ",
        small, " for blocks of 128 or ", large, " for blocks of 256, got ", scales->shape());
  return scales->shape() == small ? 128 : 256;
}

/// The position of the variant in this list. `block` is 0 for bfloat16 rows.
inline size_t choose_sum(int block, int slots, Need wide) {
  const Need fp8 = need(block != 0, "FP8 rows") && wide;
  const Need top8 = need(slots == 8, "8 slots"), top9 = need(slots == 9, "9 slots");
  const Need b128 = need(block == 128, "blocks of 128"), b256 = need(block == 256, "blocks of 256");
  return choose({{"vec8_top8_block128", fp8 && top8 && b128},
                 {"vec8_top8_block256", fp8 && top8 && b256},
                 {"vec8_top9_block128", fp8 && top9 && b128},
                 {"vec8_top9_block256", fp8 && top9 && b256},
                 {"generic"}});
}

}  // namespace pk::kernels
