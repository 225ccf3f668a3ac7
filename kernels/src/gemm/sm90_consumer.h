// A consumer warpgroup: it multiplies its 64 columns of each tile, and writes them.
//
// Of each 16 rows, a lane holds 8 sums. Sum `4 * i + 2 * j + e` is in the row
// `8 * i + lane % 4 * 2 + e`, and in the column `8 * j + lane / 4` of its warp's 16. In an
// upright tile, rows and columns change places.
#pragma once

#include "sm90_math.h"

namespace pk::kernels::gemm {

template <class M>
class Epilogue {
  static constexpr bool scaled = M::fp8 && !M::blockwise;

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
        const int column =
            first_column(tile) + thread() / warp_size * 16 + 8 * i + thread() / 4 % 8;
        a_scales_[i] = p.a_scales.at(tile.group, tile.row + row);
        b_scales_[i] = p.b_scales.at(tile.group, min(column, p.columns - 1));
      }
    }
  }

  /// Passes the sums through shared memory, a box at a time. TMA stores them in the background.
  __device__ void write(const Tile& tile, const float* sums) {
    if (upright<M>(tile.rows)) {
      write_upright(tile, sums);
    } else {
      write_transposed(tile, sums);
    }
    sync_warp();
  }

 private:
  __device__ void write_transposed(const Tile& tile, const float* sums) {
    if constexpr (scaled) {
      store(control_.row_scales[consumer_] + 2 * thread(), a_scales_);
      sync_warpgroup(consumer_);
    }
    const unsigned line = thread() / 16 % 2 * 8 + thread() % 8;
    const uint32_t place = swizzled(line, thread() / warp_size * 2 + thread() / 8 % 2);
    const float* row_scales = control_.row_scales[consumer_] + thread() % 4 * 4;
#pragma unroll
    for (int row = 0; row < most_rows; row += out_rows) {
      if (row >= tile.rows) break;
#pragma unroll
      for (int part = 0; part < out_rows; part += 16) {
        store_matrices<true>(box() + place + part * 128,
                             results(sums + (row + part) / 2, row_scales + row + part));
      }
      send_box(tile, row, first_column(tile));
    }
  }

  /// A box holds half of the columns of two warps.
  __device__ void write_upright(const Tile& tile, const float* sums) {
    const unsigned line = thread() / warp_size % 2 * 16 + thread() % 16;
    const int own_pair = uniform(thread() / (2 * warp_size));
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int part = i / 4, half = i / 2 % 2, pair = i % 2;
      const int row = first_upright_row(consumer_, part) + pair * out_rows;
      if (row >= tile.rows) continue;
      if (pair == own_pair) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          store_matrices<false>(box() + swizzled(line, 2 * j + thread() / 16 % 2),
                                results(sums + 32 * (i / 2) + 8 * j, nullptr));
        }
      }
      send_box(tile, row, tile.column + half * consumer_columns);
    }
  }

  /// Where a box keeps the `chunk`th 16 bytes of a line.
  __device__ static uint32_t swizzled(unsigned line, unsigned chunk) {
    return line * 128 + (chunk ^ line % 8) * 16;
  }

  __device__ uint32_t box() const {
    return shared_address(&control_) + boxes_start +
           (consumer_ * M::out_boxes + box_) * out_box_bytes;
  }

  __device__ void send_box(const Tile& tile, int row, int column) {
    const bool stores = uniform(thread() / warp_size) == 0;
    publish_box();
    // The same barrier tells everyone that the next box is free.
    if (stores && elect()) wait_for_stores<M::out_boxes - 2>();
    sync_warpgroup(consumer_);
    if (stores && elect()) {
      const int count = min(out_rows, tile.rows - row);
      store_box(plan_.out, window(column, tile.out_row(plan_.problem) + row, count, out_rows), box());
    }
    box_ = box_ + 1 == M::out_boxes ? 0 : box_ + 1;
  }

  __device__ static unsigned thread() { return threadIdx.x % warpgroup; }
  __device__ int first_column(const Tile& tile) const {
    return tile.column + consumer_ * consumer_columns;
  }

  __device__ Vec<uint32_t, 4> results(const float* sums, const float* row_scales) const {
    Vec<float, 8> values;
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = sums[i];
    if constexpr (scaled) {
      const auto rows = load<4>(row_scales);
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] *= rows[i / 4 * 2 + i % 2] * b_scales_[i / 2 % 2];
    }
    return bit_cast<Vec<uint32_t, 4>>(round_results(plan_.problem, values));
  }

  const Plan& plan_;
  Control& control_;
  const int consumer_;
  int box_ = 0;
  Vec<float, 2> a_scales_, b_scales_;
};

template <class M>
__device__ void consume(const Plan& plan, Control& control, int consumer) {
  Ring<M> ring(plan, control);
  Epilogue<M> epilogue(plan, control, consumer);
  for (;;) {
    ring.wait_until_full();
    const Tile tile = uniform(ring.tile());
    if (!tile.rows) break;
    sync_warp();  // One lane frees the stage for all.
    epilogue.prepare(tile);
    float sums[most_rows / 2] = {};
    multiply<M>(sums, ring, consumer, tile.rows, steps_of<M>(tile.depth), plan.cluster);
    epilogue.write(tile, sums);
  }
  wait_for_stores<0>();
}

}  // namespace pk::kernels::gemm
