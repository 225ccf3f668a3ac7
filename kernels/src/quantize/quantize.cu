// quantize_blockwise: checks its arguments and chooses a kernel.
#include "common/checks.h"
#include "kernel.h"

namespace pk::kernels {

using Unquantized = In<OneOf<bfloat16, half, float>>;

static Extents<any_rank> scales_shape(const Unquantized& x, int block) {
  check(block == 128 || block == 256, "expected block to be 128 or 256, got ", block);
  check(x.rank() > 0, "expected x to have at least one axis, got a scalar");
  Extents<any_rank> shape = x.shape();
  shape.values[x.rank() - 1] = ceil_div(x.shape(-1), block);
  return shape;
}

void quantize_blockwise_into(Unquantized x, Out<fp8_e4m3> q, Out<float> scales, int block) {
  check_shape("scales", scales, scales_shape(x, block));
  check_shape("q", q, x.shape());
  check_apart("q", q, x, scales);
  check_apart("scales", scales, x);
  check(scales.size() <= INT32_MAX, "expected fewer than 2^31 blocks, got ", scales.size());

  const int64_t columns = x.shape(-1);
  const Need fits_vec8 = need(columns % 8 == 0, "a multiple of 8 columns") &&
                         need(aligned(16, x.data()) && aligned(8, q.data()), "aligned arrays");
  const bool wide = choose({{"vec8", fits_vec8}, {"generic"}}) == 0;
  dispatch(x, [&]<class T>() {
    const auto start =
        block == 128 ? (wide ? launch_quantize<T, 128, true> : launch_quantize<T, 128, false>)
                     : (wide ? launch_quantize<T, 256, true> : launch_quantize<T, 256, false>);
    start(static_cast<const T*>(x.data()), q.data(), scales.data(), columns, scales.size());
  });
}
PK_EXPORT(quantize_blockwise_into, "x", "q", "scales", "block=128",
          doc("quantize_blockwise, into arrays that the caller provides."));

std::tuple<New<fp8_e4m3>, New<float>> quantize_blockwise(Unquantized x, int block) {
  const auto scales = empty(dtype_of<float>, scales_shape(x, block)).as<float>();
  const auto q = empty(dtype_of<fp8_e4m3>, x.shape()).as<fp8_e4m3>();
  quantize_blockwise_into(x, q, scales, block);
  return {q, scales};
}
PK_EXPORT(quantize_blockwise, "x", "block=128",
          doc("Quantises x to the device's E4M3, with a scale per block of its last axis."));

}  // namespace pk::kernels
