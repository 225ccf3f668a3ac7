// A consumer warpgroup: it multiplies its strips of each tile, and writes them.
//
// Of each 16 rows, a lane holds 8 sums. Sum `4 * i + 2 * j + e` is in the row
// `8 * i + lane % 4 * 2 + e`, and in the column `8 * j + lane / 4` of its warp's 16. In an
// upright tile, rows and columns change places.
#pragma once

#include "sm90_math.h"

namespace pk::kernels::gemm {

template <class M, int Strips>
class Epilogue {
  static constexpr bool scaled = M::fp8 && !M::blockwise;
  /// A lane's share of a box.
  static constexpr int box_sums = box_lines * box_lines / warpgroup;

 public:
  __device__ Epilogue(const Plan& plan, Control& control, int consumer)
      : plan_(plan), control_(control), consumer_(consumer) {}

  /// Starts to read the tile's scales, which then have the whole product's time to arrive.
  __device__ void prepare(const Tile& tile) {
    if constexpr (scaled) {
      const Problem& p = plan_.problem;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = min(row_of_scale(2 * thread() + i), tile.rows - 1);
        const int column = tile.column + consumer_ * box_lines + thread() / warp_size * 16 + 8 * i +
                           thread() / 4 % 8;
        a_scales_[i] = p.a_scales.at(tile.group, tile.row + row);
        b_scales_[i] = p.b_scales.at(tile.group, min(column, p.columns - 1));
      }
    }
  }

  /// Passes the sums through shared memory, a box at a time. TMA stores them in the background.
  __device__ void write(Tile tile, const float* sums) {
    tile.row = tile.out_row(plan_.problem);
    if constexpr (scaled) {
      store(control_.row_scales[consumer_] + 2 * thread(), a_scales_);
      sync_warpgroup(consumer_);
    }
    if (upright<M>(tile.rows)) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        write_box<false>(tile, first_upright_row(consumer_, i / 2), i % 2, sums + i * box_sums);
      }
    } else {
      constexpr int down = most_rows_of<Strips> / box_lines;
#pragma unroll
      for (int i = 0; i < Strips * down; ++i) {
        write_box<true>(tile, i % down * box_lines, consumer_ + i / down * consumers,
                        sums + i * box_sums);
      }
    }
  }

 private:
  __device__ static unsigned thread() { return threadIdx.x % warpgroup; }

  template <bool Transposed>
  __device__ void write_box(const Tile& tile, int row, int strip, const float* sums) {
    if (row >= tile.rows) return;
    const auto matrices = results(sums, row);
    const uint32_t box = shared_address(&control_) + boxes_start +
                         (consumer_ * M::out_boxes + next_box_++ % M::out_boxes) * box_bytes;
    wait_for_stores<M::out_boxes - 1>();
    sync_warpgroup(consumer_);
    const unsigned warp = thread() / warp_size, low = thread() / 8 % 2, high = thread() / 16 % 2;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const unsigned line = Transposed ? 16 * i + 8 * high : 16 * warp + 8 * low;
      const unsigned chunk = Transposed ? 2 * warp + low : 2 * i + high;
      const unsigned own = thread() % 8;  // It also flips the chunk's bits, in TMA's swizzle.
      store_matrices<Transposed>(box + (line + own) * 128 + (chunk ^ own) * 16, matrices[i]);
    }
    publish_box();
    sync_warpgroup(consumer_);
    if (stores_ && elect()) {
      const int count = min(box_lines, tile.rows - row);
      store_box(plan_.out, store_window(tile.column + strip * box_lines, tile.row + row, count),
                box);
    }
    sync_warp();
  }

  __device__ auto results(const float* sums, int row) const {
    Vec<float, box_sums> values;
#pragma unroll
    for (int i = 0; i < box_sums; ++i) values[i] = sums[i];
    if constexpr (scaled) {
      const float* own = control_.row_scales[consumer_] + row + thread() % 4 * 4;
#pragma unroll
      for (int i = 0; i < box_sums; ++i) {
        values[i] *= load<4>(own + i / 8 * 16)[i / 4 % 2 * 2 + i % 2] * b_scales_[i / 2 % 2];
      }
    }
    return bit_cast<std::array<Vec<uint32_t, 4>, 4>>(round_results(plan_.problem, values));
  }

  const Plan& plan_;
  Control& control_;
  const int consumer_;
  const bool stores_ = uniform(thread() / warp_size) == 0;
  unsigned next_box_ = 0;
  Vec<float, 2> a_scales_, b_scales_;
};

template <class M, int Strips>
__device__ void consume(const Plan& plan, Control& control, int consumer) {
  Ring<M> ring(plan, control);
  Epilogue<M, Strips> epilogue(plan, control, consumer);
  for (;;) {
    ring.wait_until_full();
    // The lane that will free the stage reads for all.
    const Tile tile = uniform(lane() == 0 ? ring.tile() : Tile{});
    if (!tile.rows) break;
    epilogue.prepare(tile);
    float sums[Strips * most_rows_of<Strips> / 2] = {};
    multiply<M, Strips>(sums, ring, consumer, tile.rows, steps_of<M>(tile.depth), plan.cluster);
    epilogue.write(tile, sums);
  }
  wait_for_stores<0>();
}

}  // namespace pk::kernels::gemm
