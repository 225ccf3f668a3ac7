// The kernel that takes every layout, type and alignment. A core does its arithmetic.
#pragma once

#include "cores.h"
#include "schedule.h"

namespace pk::kernels::gemm {

/// A block's tile, and how many warps share it down and across.
template <int Rows, int Columns, int Down, int Across>
struct Block {
  static constexpr int rows = Rows, columns = Columns, across = Across;
  static constexpr int threads = Down * Across * warp_size;
  static constexpr int slabs_down = Rows / Down / slab, slabs_across = Columns / Across / slab;
  static constexpr int buffer_bytes = (Rows + Columns) * step_bytes;
  /// A second buffer saves a barrier per step, but must not cost a unit its second block.
  static constexpr int buffers = 2 * buffer_bytes * (threads > 256 ? 1 : 2) <= shared_bytes ? 2 : 1;
  /// Larger tiles have no registers to spare for blocks of scales.
  static constexpr bool folds = Rows * Columns <= 128 * 128;
};

template <class T>
__device__ Operand<T> operand_a(const Problem& p, const Tile& tile) {
  const int64_t first = p.variable_k() ? int64_t{tile.start} * p.a_columns + tile.row
                                       : int64_t{tile.row} * p.a_columns;
  return {static_cast<const T*>(p.a) + first, p.a_columns, tile.rows, tile.depth, p.variable_k()};
}

template <class T>
__device__ Operand<T> operand_b(const Problem& p, const Tile& tile) {
  const int64_t group = tile.group;
  const int64_t line = p.layout == Layout::nt   ? group * p.columns + tile.column
                       : p.layout == Layout::nn ? group * p.a_columns
                                                : tile.start;
  const bool transposed = p.layout != Layout::nt;
  return {static_cast<const T*>(p.b) + line * p.b_columns() + (transposed ? tile.column : 0),
          p.b_columns(), p.columns - tile.column, tile.depth, transposed};
}

/// The sums that one warp keeps.
template <class T, class Core, class Shape>
class WarpTile {
  static constexpr int down = Shape::slabs_down, across = Shape::slabs_across;
  // FP8 instructions may add with less than float's precision, so each step starts from zero.
  static constexpr bool folds = sizeof(T) == 1 && Shape::folds;

 public:
  __device__ WarpTile(const Problem& p, const Tile& tile)
      : p_(p),
        tile_(tile),
        row_(warp_index() / Shape::across * down * slab),
        column_(warp_index() % Shape::across * across * slab),
        first_block_(folds && p.blockwise && p.variable_k() ? blocks_before(p, tile.group) : 0) {}

  __device__ void prepare(int step) {
    if constexpr (folds) read_scales(first_block_ + step < p_.scale_blocks, first_block_ + step);
  }

  __device__ void add(Panel<T> a, Panel<T> b) {
    if (row_ >= tile_.rows) return;
    typename Core::Fragment right[across];
#pragma unroll
    for (int j = 0; j < across; ++j) right[j] = Core::read_b(b, column_ + j * slab);
#pragma unroll
    for (int i = 0; i < down; ++i) {
      const auto left = Core::read_a(a, row_ + i * slab);
#pragma unroll
      for (int j = 0; j < across; ++j) {
        if constexpr (folds) {
          Run part[runs] = {};
          Core::multiply(part, left, right[j]);
#pragma unroll
          for (int at = 0; at < 4 * runs; ++at) {
            sums_[i][j][at / 4][at % 4] += part[at / 4][at % 4] * scale(i, j, at / 4, at % 4);
          }
        } else {
          Core::multiply(sums_[i][j], left, right[j]);
        }
      }
    }
  }

  __device__ void write() {
    if constexpr (sizeof(T) == 1) read_scales(!p_.blockwise && tile_.depth > 0, 0);
    const bool wide = p_.columns % 4 == 0 && aligned(8, p_.out);
#pragma unroll
    for (int at = 0; at < down * runs; ++at) {
      const int i = at / runs, run = at % runs;
      if (row(i, run) >= tile_.rows) continue;
      uint16_t* out = p_.out + int64_t{tile_.out_row(p_) + row(i, run)} * p_.columns;
#pragma unroll
      for (int j = 0; j < across; ++j) {
        Run values = sums_[i][j][run];
        if constexpr (sizeof(T) == 1) {
#pragma unroll
          for (int e = 0; e < 4; ++e) values[e] *= scale(i, j, run, e);
        }
        const auto results = round_results(p_, values);
        if (!wide) {
          store_first(out + column(j), results, p_.columns - column(j));
        } else if (column(j) < p_.columns) {
          store(out + column(j), results);
        }
      }
    }
  }

 private:
  /// Within the tile.
  __device__ int row(int i, int run) const { return row_ + i * slab + Core::row(run); }
  /// Within the result.
  __device__ int column(int j) const { return tile_.column + column_ + j * slab + Core::column(); }

  __device__ float scale(int i, int j, int run, int e) const {
    return a_scales_[i * runs + run] * b_scales_[4 * j + e];
  }

  /// Scales that do not `apply` at this point are ones.
  __device__ void read_scales(bool apply, int block) {
#pragma unroll
    for (float& one : a_scales_) one = 1;
#pragma unroll
    for (float& one : b_scales_) one = 1;
    if (!apply) return;
#pragma unroll
    for (int at = 0; at < down * runs; ++at) {
      const int index = tile_.row + min(row(at / runs, at % runs), tile_.rows - 1);
      a_scales_[at] = p_.a_scales.at(tile_.group, index, block);
    }
#pragma unroll
    for (int at = 0; at < 4 * across; ++at) {
      const int index = min(column(at / 4) + at % 4, p_.columns - 1);
      b_scales_[at] = p_.b_scales.at(tile_.group, index, block);
    }
  }

  const Problem& p_;
  const Tile& tile_;
  const int row_, column_, first_block_;
  Run sums_[down][across][runs] = {};
  float a_scales_[down * runs], b_scales_[4 * across];
};

/// A block per tile. The grid has room for the most tiles that the groups can make.
template <class T, class Core, class Shape>
__global__ void __launch_bounds__(Shape::threads) tiled_kernel(const Problem p) {
  extern __shared__ Vec<uint32_t, 4> panels[];
  constexpr int depth = Panel<T>::depth;

  zero_spare_rows(p, threadIdx.x, Shape::threads);
  const Tile tile = Schedule(p, {Shape::rows, Shape::columns}).find(blockIdx.x);
  if (!tile.rows) return;

  Loader<T, Shape::rows, Shape::threads> a(operand_a<T>(p, tile));
  Loader<T, Shape::columns, Shape::threads> b(operand_b<T>(p, tile));
  WarpTile<T, Core, Shape> sums(p, tile);
  const int steps = ceil_div(tile.depth, depth);
  // A step adds what the one before it fetched. Step -1 only fetches.
#pragma unroll 1
  for (int step = -1; step < steps; ++step) {
    T* buffer =
        reinterpret_cast<T*>(panels + (step & (Shape::buffers - 1)) * Shape::buffer_bytes / 16);
    const Panel<T> a_panel{buffer}, b_panel{buffer + Shape::rows * depth};
    if (step >= 0) {
      if (Shape::buffers == 1) __syncthreads();
      a.commit(a_panel);
      b.commit(b_panel);
      sums.prepare(step);
      __syncthreads();
    }
    if (step + 1 < steps) {
      a.fetch((step + 1) * depth);
      b.fetch((step + 1) * depth);
    }
    if (step >= 0) sums.add(a_panel, b_panel);
  }
  sums.write();
}

}  // namespace pk::kernels::gemm
