// Numbers the tiles of all groups, from offsets that only the device can read.
#pragma once

#include "problem.h"

namespace pk::kernels::gemm {

/// Tiles start on multiples of this many rows from their group's start.
inline constexpr int row_unit = 16;

struct Tiling {
  int rows, columns;
  /// Tiles are numbered down a band of this many, then across, so that those in flight share rows
  /// and columns in L2.
  int band = 8;

  /// No division of the rows into groups has more tiles.
  int64_t most_tiles(const Problem& p) const {
    const int64_t filled = p.groups < p.a_rows ? p.groups : p.a_rows;
    const int64_t down = p.variable_k() ? int64_t{p.groups} * ceil_div(p.a_columns, rows)
                                        : (p.a_rows + filled * (rows - 1)) / rows;
    return down * ceil_div(p.columns, columns);
  }
};

struct Tile {
  int group;
  int row, rows;  ///< Rows of A, or its columns for `tn`. No rows means that there is no tile.
  int column;
  int start, depth;  ///< The extent of the sum.

  __device__ int out_row(const Problem& p) const {
    return p.variable_k() ? group * p.a_columns + row : row;
  }
};

/// Tells the compiler that all lanes agree, so that it can use the warp's own registers.
__device__ inline int uniform(int value) {
#if PK_HIP
  return __builtin_amdgcn_readfirstlane(value);
#else
  return shuffle(value, 0);
#endif
}

__device__ inline Tile uniform(const Tile& tile) {
  return {uniform(tile.group),  uniform(tile.row),   uniform(tile.rows),
          uniform(tile.column), uniform(tile.start), uniform(tile.depth)};
}

/// A whole warp uses it together. Each lane holds one group of the current batch.
class Schedule {
 public:
  __device__ Schedule(const Problem& p, const Tiling& tiling) : p_(p), tiling_(tiling) { read(0); }

  /// The number of tiles, if one batch holds all groups, and otherwise 0.
  __device__ int count_if_known() const {
    return p_.groups <= warp_size ? shuffle(tiles_end_, warp_size - 1) : 0;
  }

  /// `index` never falls from one call to the next.
  __device__ __forceinline__ Tile find(int index) {
    LaneMask beyond;
    while (!(beyond = ballot(index < tiles_end_))) {
      if (first_group_ + warp_size >= p_.groups) return {};
      read(first_group_ + warp_size);
    }
    const int owner = first_lane(beyond);
    const int begin = shuffle(begin_, owner), size = shuffle(end_, owner) - begin;
    const unsigned rows = rows_of(size), down = shuffle(down_, owner), across = across_;
    const unsigned local = index - shuffle(tiles_end_, owner) + down * across;

    const unsigned band = tiling_.band;
    const unsigned band_start = local < band * across ? 0 : local / (band * across) * band;
    const unsigned in_band = local - band_start * across, height = min(band, down - band_start);
    const unsigned position = band_start + in_band % height;

    // The rows are shared evenly, so that a group does not end in a sliver that wastes its loads.
    const unsigned units = (rows + row_unit - 1) / row_unit;
    const unsigned each = units / down, longer = units % down;
    const int row = row_unit * (position * each + min(position, longer));
    const int most = row_unit * (each + (position < longer));
    return {.group = first_group_ + owner,
            .row = p_.variable_k() ? row : begin + row,
            .rows = min(most, static_cast<int>(rows) - row),
            .column = static_cast<int>(in_band / height) * tiling_.columns,
            .start = p_.variable_k() ? begin : 0,
            .depth = p_.variable_k() ? size : p_.a_columns};
  }

 private:
  __device__ unsigned rows_of(int size) const { return p_.variable_k() ? p_.a_columns : size; }

  __device__ __forceinline__ void read(int first_group) {
    const int group = first_group + lane();
    const int begin = p_.offset(min(group, p_.groups)), end = p_.offset(min(group + 1, p_.groups));
    // Offsets that fall count as empty groups, so tiles never overlap or outnumber the bound.
    const int floor = max(shuffle(end_, warp_size - 1), shuffle(begin, 0));
    end_ = warp_scan(max(end, floor), Max{});
    const int previous = shuffle_up(end_, 1);
    begin_ = lane() ? previous : floor;
    down_ = (rows_of(end_ - begin_) + tiling_.rows - 1) / tiling_.rows;
    const int tiles = group < p_.groups ? down_ * across_ : 0;
    tiles_end_ = shuffle(tiles_end_, warp_size - 1) + warp_scan(tiles);
    first_group_ = first_group;
  }

  const Problem& p_;
  const Tiling tiling_;
  const unsigned across_ = (p_.columns + tiling_.columns - 1u) / tiling_.columns;
  int first_group_ = 0, begin_ = 0, end_ = 0, down_ = 0, tiles_end_ = 0;
};

/// For `tn`, where blocks of scales restart at each group: how many come before this group's.
__device__ inline int blocks_before(const Problem& p, int group) {
  int blocks = 0;
  for (int earlier = lane(); earlier < group; earlier += warp_size) {
    blocks += ceil_div(max(p.offset(earlier + 1) - p.offset(earlier), 0), scale_block);
  }
  return warp_sum(blocks);
}

}  // namespace pk::kernels::gemm
