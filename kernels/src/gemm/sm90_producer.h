// The producer warpgroup: it walks the schedule, and keeps the ring of stages full.
#pragma once

#include "sm90_pipeline.h"

namespace pk::kernels::gemm {

/// Starts the loads of one step. One thread calls it.
template <class M>
__device__ void load_step(const Plan& plan, const Ring<M>& ring, const Tile& tile, int k, int rank,
                          int bytes) {
  const int count = min(M::depth, tile.depth - k);
  ring.full().arrive_expecting(bytes);
#pragma unroll
  for (int consumer = 0; consumer < consumers; ++consumer) {
    const int column = tile.column + consumer * consumer_columns;
    const Corner at = M::a_transposed   ? window(column, tile.start + k, count, M::depth)
                      : M::b_transposed ? Corner{column, k, tile.group}
                                        : Corner{k, column, tile.group};
    load_box(ring.b(consumer), plan.b, at, ring.full(), plan.b_reuse);
  }
  // The blocks of a cluster take turns to load a box of A for both.
#pragma unroll 1
  for (int row = rank * plan.a_box; row < tile.rows; row += plan.cluster * plan.a_box) {
    const Corner at = M::a_transposed
                          ? window(tile.row + row, tile.start + k, count, M::depth)
                          : window(k, tile.row + row, min(plan.a_box, tile.rows - row), plan.a_box);
    if (plan.cluster == 1) {
      load_box(ring.a() + row * step_bytes, plan.a, at, ring.full());
    } else {
      load_box_for_pair(ring.a() + row * step_bytes, plan.a, at, ring.full());
    }
  }
}

/// Gives each stage the products of its block scales, which spares the consumers the multiplying.
///
/// A row's scales for successive steps are adjacent, so four lanes read four steps at once, and
/// each then serves one of them.
class BlockScales {
 public:
  __device__ void read(const Problem& p, const Tile& tile, int step) {
    if (step % 4) return;
    const int block = min(step + lane() % 4, p.scale_blocks - 1);
    b_ = p.b_scales.at(tile.group, min(tile.column, p.columns - 1), block);
    const float* rows = p.a_scales.data + int64_t{tile.row} * p.scale_blocks + block;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int row = row_of_scale(first()) + row_of_scale(i);
      a_[i] = row < tile.rows ? __ldg(rows + int64_t{row} * p.scale_blocks) : 0;
    }
  }

  __device__ void write(float* scales, int step) {
    if (lane() % 4 == step % 4) {
#pragma unroll
      for (int i = 0; i < count; i += 4) {
        store(scales + first() + i,
              Vec<float, 4>{a_[i] * b_, a_[i + 1] * b_, a_[i + 2] * b_, a_[i + 3] * b_});
      }
    }
    sync_warp();
  }

 private:
  static constexpr int count = 4 * most_rows / warpgroup;
  __device__ static int first() { return threadIdx.x / 4 * count; }

  float a_[count], b_;
};

/// Only block scales need more than the first warp.
template <class M>
inline constexpr int producer_warps = M::blockwise ? warpgroup / warp_size : 1;

template <class M>
__device__ void produce(const Plan& plan, Control& control, Schedule& schedule) {
  const bool loads = uniform(warp_index()) == 0;
  const int rank = blockIdx.x & (plan.cluster - 1), shift = plan.cluster - 1;
  Ring<M> ring(plan, control);
  BlockScales scales;

  for (int index = blockIdx.x >> shift;; index += gridDim.x >> shift) {
    Tile tile = uniform(schedule.find(index));
    tile.column += rank * block_columns;
    if (!tile.rows) break;
    const int boxes = (tile.rows + plan.a_box - 1u) / plan.a_box;
    const int bytes = consumers * b_box_bytes + boxes * plan.a_box * step_bytes;
#pragma unroll 1
    for (int step = 0; step < steps_of<M>(tile.depth); ++step, ring.advance()) {
      if constexpr (M::blockwise) scales.read(plan.problem, tile, step);
      ring.wait_until_empty();
      if (loads && elect()) {
        if (step == 0) ring.tile() = tile;
        load_step(plan, ring, tile, step * M::depth, rank, bytes);
      }
      if constexpr (M::blockwise) {
        scales.write(ring.scales(), step);
        if (lane() == 0) ring.full().arrive();
      }
    }
  }

  // A tile without rows tells the consumers to stop.
  ring.wait_until_empty();
  if (loads && elect()) {
    ring.tile() = {};
    ring.full().arrive();
  }
  if (M::blockwise && lane() == 0) ring.full().arrive();
}

}  // namespace pk::kernels::gemm
