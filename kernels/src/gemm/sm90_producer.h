// The producer warpgroup: it walks the schedule, and keeps the ring of stages full.
#pragma once

#include "select.h"
#include "sm90_pipeline.h"

namespace pk::kernels::gemm {

/// One warp's share of a tile's loads: in each step a strip of B, a box of A and a short box of A,
/// or fewer. Starting a load takes so long that a single warp could not keep up.
///
/// TMA is slow to fill lines with zeros. So where nothing that is stored depends on a line, it is
/// read from the next group's rows, or from the first strip.
template <class M>
class Loads {
 public:
  __device__ Loads(const Plan& plan, const Tile& tile, int warp, int rank)
      : plan_(plan), tile_(tile), strip_(warp), box_(producer_warps - 1 - warp), rank_(rank) {}

  __device__ int bytes() const {
    return (has_strip() + has_box()) * box_bytes + has_rest() * row_unit * step_bytes;
  }

  /// One thread calls it.
  __device__ void start(const Ring<M>& ring, int k) const {
    if (has_strip()) {
      int column = tile_.column + strip_ * box_lines;
      if (column >= plan_.problem.columns) column = 0;
      const Corner at = M::a_transposed   ? window(column, k)
                        : M::b_transposed ? Corner{column, k, tile_.group}
                                          : Corner{k, column, tile_.group};
      load_box(ring.b(strip_), plan_.b, at, ring.full());
    }
    if (has_box()) load_a(ring, plan_.a, box_ * box_lines, k, box_);
    if (has_rest()) load_a(ring, plan_.a_rest, rest_row(), k, box_ + 1);
  }

 private:
  __device__ int rows() const { return (tile_.rows + M::a_unit - 1) & -M::a_unit; }
  __device__ int rest_row() const { return (rows() & -box_lines) + box_ * row_unit; }
  __device__ bool has_strip() const { return strip_ < plan_.strips; }
  __device__ bool has_box() const { return (box_ + 1) * box_lines <= rows(); }
  __device__ bool has_rest() const { return !M::a_transposed && rest_row() < rows(); }

  __device__ Corner window(int column, int k) const {
    return load_window(column, tile_.start + k, min(M::depth, tile_.depth - k));
  }

  /// The blocks of a cluster take turns to load a box for both.
  __device__ void load_a(const Ring<M>& ring, const CUtensorMap& map, int row, int k,
                         int turn) const {
    const Corner at = M::a_transposed ? window(tile_.row + row, k) : Corner{k, tile_.row + row, 0};
    if (plan_.cluster == 1) {
      load_box(ring.a() + row * step_bytes, map, at, ring.full());
    } else if ((turn & 1) == rank_) {
      load_box_for_pair(ring.a() + row * step_bytes, map, at, ring.full());
    }
  }

  const Plan& plan_;
  const Tile tile_;
  const int strip_, box_, rank_;
};

/// Until the offsets arrive, no block knows its tile. So each has L2 fetch the first step of one
/// strip of B and one box of A, which the first tiles are then likely to need.
template <class M>
__device__ void prefetch_first_step(const Plan& plan) {
  if constexpr (!M::a_transposed) {
    const Problem& p = plan.problem;
    const unsigned strips = ceil_div(unsigned(p.columns), unsigned{box_lines});
    const int group = blockIdx.x / strips, column = blockIdx.x % strips * box_lines;
    const int row = blockIdx.x * box_lines;
    const Corner at = M::b_transposed ? Corner{column, 0, group} : Corner{0, column, group};
    if (group < p.groups) prefetch_box(plan.b, at);
    if (row < p.a_rows) prefetch_box(plan.a, {0, row, 0});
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
    sync_warp();  // One lane then arrives for all.
  }

 private:
  static constexpr int count = 4 * most_rows / warpgroup;
  __device__ static int first() { return threadIdx.x / 4 * count; }

  float a_[count], b_;
};

/// The tile of the cluster `own` in the wave that starts with the tile `first`. A last wave that
/// would leave half of the `clusters` idle shares its tiles' rows among them.
__device__ inline Tile tile_in_wave(const Plan& plan, Schedule& schedule, int first, unsigned own,
                                    unsigned clusters) {
  const int left = schedule.count_if_known() - first;
  unsigned parts = 1, part = 0;
  if (left > 0 && left <= static_cast<int>(clusters / 2) && plan.strips == consumers) {
    parts = clusters / left, part = own / left, own %= left;
  }
  Tile tile = schedule.find(first + own);
  if (parts > 1) {
    const int units = ceil_div(static_cast<unsigned>(tile.rows), parts * row_unit);
    const int each = max(units * row_unit, least_shared_rows);
    tile.row += part * each;
    tile.rows = min(max(tile.rows - static_cast<int>(part) * each, 0), each);
  }
  return uniform(tile);
}

template <class M>
__device__ void produce(const Plan& plan, Control& control, Schedule& schedule, int warp) {
  const int rank = blockIdx.x & (plan.cluster - 1), shift = plan.cluster - 1;
  Ring<M> ring(plan, control);
  BlockScales scales;

  for (int first = 0;; first += gridDim.x >> shift) {
    Tile tile = tile_in_wave(plan, schedule, first, blockIdx.x >> shift, gridDim.x >> shift);
    tile.column += rank * plan.strips * box_lines;
    if (!tile.rows) break;
    const Loads<M> loads(plan, tile, warp, rank);
#pragma unroll 1
    for (int step = 0; step < steps_of<M>(tile.depth); ++step, ring.advance()) {
      if constexpr (M::blockwise) scales.read(plan.problem, tile, step);
      ring.wait_until_empty();
      if (elect()) loads.start(ring, step * M::depth);
      if constexpr (M::blockwise) scales.write(ring.scales(), step);
      if (elect()) {
        if (step == 0 && warp == 0) ring.tile() = tile;
        ring.full().arrive_expecting(loads.bytes());
      }
    }
  }

  // A tile without rows tells the consumers to stop.
  ring.wait_until_empty();
  if (elect()) {
    if (warp == 0) ring.tile() = {};
    ring.full().arrive_expecting(0);
  }
}

}  // namespace pk::kernels::gemm
