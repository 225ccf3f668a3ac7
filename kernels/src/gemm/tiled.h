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
__device__ Operand<T> operand_a(const Problem& p, const Tile tile) {
  const T* a = static_cast<const T*>(p.a);
  const int64_t pitch = p.a_columns;
  if (p.variable_k()) {
    return {a + tile.start * pitch + tile.row, p.a_columns, tile.depth, tile.rows, true};
  }
  return {a + tile.row * pitch, p.a_columns, tile.rows, tile.depth, false};
}

template <class T>
__device__ Operand<T> operand_b(const Problem& p, const Tile tile) {
  const T* b = static_cast<const T*>(p.b);
  const int64_t group = tile.group;
  const int columns = p.columns - tile.column;
  if (p.layout == Layout::nt) {
    const int64_t line = group * p.columns + tile.column;
    return {b + line * p.a_columns, p.a_columns, columns, tile.depth, false};
  }
  const int64_t line = p.variable_k() ? tile.start : group * p.a_columns;
  return {b + line * p.columns + tile.column, p.columns, tile.depth, columns, true};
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
        row_(uniform(warp_index()) / Shape::across * down * slab),
        column_(uniform(warp_index()) % Shape::across * across * slab),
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
          scatter(out + column(j), bit_cast<uint64_t>(results), p_.columns - column(j));
        } else if (column(j) < p_.columns) {
          store(out + column(j), results);
        }
      }
    }
  }

 private:
  /// `store_first` as a loop, which keeps the code small.
  __device__ static void scatter(uint16_t* out, uint64_t results, int rest) {
#pragma unroll 1
    for (int i = 0; i < min(rest, 4); ++i) out[i] = static_cast<uint16_t>(results >> 16 * i);
  }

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
  const Tile tile_;
  const int row_, column_, first_block_;
  Run sums_[down][across][runs] = {};
  float a_scales_[down * runs], b_scales_[4 * across];
};

/// A block per tile. The grid has room for the most tiles that the groups can make.
/// On AMD, the bounds ask for two waves per SIMD.
template <class T, class Core, class Shape>
__global__ void __launch_bounds__(Shape::threads, PK_HIP ? 2 : 1) tiled_kernel(const Problem p) {
  extern __shared__ Chunk panels[];
  constexpr int depth = Panel<T>::depth;

  zero_spare_rows(p, threadIdx.x, Shape::threads);
  const Tile tile = uniform(Schedule(p, {Shape::rows, Shape::columns}).find(blockIdx.x));
  if (!tile.rows) return;

  const Operand<T> a = operand_a<T>(p, tile), b = operand_b<T>(p, tile);
  Loader<T, Shape::rows, Shape::threads> a_loader;
  Loader<T, Shape::columns, Shape::threads> b_loader;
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
      a_loader.commit(a_panel, a.transposed);
      b_loader.commit(b_panel, b.transposed);
      sums.prepare(step);
      __syncthreads();
    }
    if (step + 1 < steps) {
      a_loader.fetch(a, (step + 1) * depth);
      b_loader.fetch(b, (step + 1) * depth);
    }
    if (step >= 0) sums.add(a_panel, b_panel);
  }
  sums.write();
}

}  // namespace pk::kernels::gemm
