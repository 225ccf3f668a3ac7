// swizzle_scales and its inverse: check their arguments and choose a kernel.
#include "common/checks.h"
#include "generic.h"
#include "vec16.h"

namespace pk::kernels {

using Scale = OneOf<uint8_t, int8_t, float8_e8m0fnu, float8_e4m3fn, float8_e4m3fnuz>;
using Offsets = In<Index, 1>;

/// The most rows that the swizzled array can need.
static int64_t capacity(int64_t rows, int64_t columns, const Offsets& offsets) {
  check(offsets.size() > 0,
        "expected offsets to have one more entry than there are groups, got none");
  check(rows >= 0 && columns >= 0, "expected a shape without negative sizes, got ",
        shape_of(rows, columns));
  constexpr int64_t most = 1 << 30;
  check(rows <= most && columns <= most && offsets.size() <= most &&
            swizzled_rows(rows, offsets.size()) <= most,
        "expected at most 2^30 columns, groups and padded rows, got the shape ",
        shape_of(rows, columns), " and ", offsets.size() - 1, " groups");
  return swizzled_rows(rows, offsets.size() - 1);
}

template <Direction Way, class Plain, class Tiled>
static void run(const Plain& plain, const Tiled& tiled, const Offsets& offsets,
                int32_t* tiled_offsets) {
  const int64_t rows = plain.shape(0), columns = plain.shape(1), padded = swizzled_columns(columns);
  const int64_t least = std::min(capacity(rows, columns, offsets), swizzled_rows(rows));
  check(plain.dtype() == tiled.dtype(), "expected scales and tiled to have one dtype, got ",
        plain.dtype(), " and ", tiled.dtype());
  check(tiled.rank() == 1 || (tiled.rank() == 2 && tiled.shape(1) == padded),
        "expected tiled to be flat or to have ", padded, " columns, got the shape ", tiled.shape());
  check(tiled.size() >= least * padded, "expected tiled to hold at least ", least, " rows of ",
        padded, " columns, got the shape ", tiled.shape());

  const int64_t tiles = padded ? tiled.size() / padded / swizzle_tile_rows : 0;
  const SwizzleProblem problem{.plain = static_cast<uint8_t*>(const_cast<void*>(plain.data())),
                               .tiled = static_cast<uint8_t*>(const_cast<void*>(tiled.data())),
                               .offsets = offsets,
                               .tiled_offsets = tiled_offsets,
                               .groups = static_cast<int>(offsets.size() - 1),
                               .rows = static_cast<int>(rows),
                               .columns = static_cast<int>(columns),
                               .tiles = static_cast<int>(std::min<int64_t>(tiles, INT32_MAX))};
  const Need fits_vec16 = need(columns % 16 == 0, "a multiple of 16 columns") &&
                          need(aligned(16, problem.plain, problem.tiled), "aligned arrays");
  if (choose({{"vec16", fits_vec16}, {"generic"}}) == 0) return launch_vec16<Way>(problem);
  if (aligned(16, problem.tiled)) return launch_generic<Way, true>(problem);
  launch_generic<Way, false>(problem);
}

void swizzle_scales_into(In<Scale, 2> scales, Offsets offsets, Out<Scale> tiled,
                         Out<int32_t, 1> tiled_offsets) {
  check_shape("tiled_offsets", tiled_offsets, offsets.shape());
  check_apart("tiled", tiled, scales, offsets, tiled_offsets);
  check_apart("tiled_offsets", tiled_offsets, scales, offsets);
  run<Direction::swizzle>(scales, tiled, offsets, tiled_offsets.data());
}
PK_EXPORT(swizzle_scales_into, "scales", "offsets", "tiled", "tiled_offsets",
          doc("swizzle_scales, into arrays that the caller provides."));

std::tuple<New<void, 2>, New<int32_t, 1>> swizzle_scales(In<Scale, 2> scales, Offsets offsets) {
  const int64_t rows = capacity(scales.shape(0), scales.shape(1), offsets);
  const auto tiled = empty(scales.dtype(), rows, swizzled_columns(scales.shape(1)));
  const auto tiled_offsets = empty<int32_t>(offsets.size());
  run<Direction::swizzle>(scales, tiled, offsets, tiled_offsets.data());
  return {tiled, tiled_offsets};
}
PK_EXPORT(swizzle_scales, "scales", "offsets",
          doc("Lays out each group's rows in 128x4 tiles. Also returns where each group starts."));

void unswizzle_scales_into(In<Scale> tiled, Offsets offsets, Out<Scale, 2> scales) {
  check_apart("scales", scales, tiled, offsets);
  run<Direction::unswizzle>(scales, tiled, offsets, nullptr);
}
PK_EXPORT(unswizzle_scales_into, "tiled", "offsets", "scales",
          doc("unswizzle_scales, into an array that the caller provides."));

New<void, 2> unswizzle_scales(In<Scale> tiled, Offsets offsets, int64_t rows, int64_t columns) {
  capacity(rows, columns, offsets);
  const auto scales = empty(tiled.dtype(), rows, columns);
  run<Direction::unswizzle>(scales, tiled, offsets, nullptr);
  return scales;
}
PK_EXPORT(unswizzle_scales, "tiled", "offsets", "rows", "columns",
          doc("The inverse of swizzle_scales, given the same offsets and the original shape."));

}  // namespace pk::kernels
