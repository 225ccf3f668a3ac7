// The 128x4 layout of block scales, for host code and for kernels that write it themselves.
#pragma once

#include <polykern/numbers.h>

#include <cstdint>

namespace pk::kernels {

inline constexpr int swizzle_tile_rows = 128;

/// The columns of the swizzled array.
PK_HOST_DEVICE constexpr int64_t swizzled_columns(int64_t columns) { return (columns + 3) / 4 * 4; }

/// The most rows that the swizzled array needs, however the rows are spread over the groups.
PK_HOST_DEVICE constexpr int64_t swizzled_rows(int64_t rows, int64_t groups = 1) {
  const int64_t padding = (swizzle_tile_rows - 1) * (groups < rows ? groups : rows);
  return (rows + padding) / swizzle_tile_rows * swizzle_tile_rows;
}

/// Where a scale goes, in elements. `row` counts from the start of its group, and `group_start` is
/// that group's first swizzled row, a multiple of 128.
PK_HOST_DEVICE constexpr int64_t swizzled_index(int64_t row, int64_t column, int64_t columns,
                                                int64_t group_start = 0) {
  const int64_t tile = (group_start + (row & -swizzle_tile_rows)) * swizzled_columns(columns);
  return tile + 512 * (column >> 2) + 16 * (row & 31) + 4 * (row >> 5 & 3) + (column & 3);
}

}  // namespace pk::kernels
