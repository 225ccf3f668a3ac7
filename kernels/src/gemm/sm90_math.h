// A consumer's loop over the steps of one tile, with wgmma.
#pragma once

#include "gemm/sm90_wgmma.h"
#include "sm90_pipeline.h"

namespace pk::kernels::gemm {

/// The low half of a descriptor: the operand's start, and how far apart its boxes of 64 lines are.
__device__ inline uint32_t descriptor(uint32_t address) {
  return (address >> 4 & 0x3fff) | (64 * 128 / 16) << 16;
}

/// 16-bit types add up inside the tensor cores, one step behind the next.
template <class M, int Strips, int Rows>
__device__ void add_directly(float* sums, Ring<M>& ring, int consumer, int steps, int cluster) {
  Barrier previous{};
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.wait_until_full();
#pragma unroll
    for (int i = 0; i < Strips; ++i) {
      start_step<typename M::Element, Rows, M::b_transposed, M::a_transposed>(
          sums + i * most_rows_of<Strips> / 2, descriptor(ring.b(consumer + i * consumers)),
          descriptor(ring.a()));
      if (i == 0) previous.arrive_in(step ? cluster : 0);
    }
    previous = ring.empty();
  }
#pragma unroll
  for (int i = 0; i < Strips; ++i) finish_steps<Rows>(sums + i * most_rows_of<Strips> / 2);
  previous.arrive_in(cluster);
}

/// Adds one step of `Rows` rows, from `First` on. The `Last` part of a step frees its stage.
template <class M, int First, int Rows, bool Last>
__device__ void fold(float* sums, float* part, const Ring<M>& ring, int consumer, int cluster) {
  // Only some scales fit in registers while the product runs. The rest follow as those are used.
  constexpr int count = Rows / 16, ahead = count < 4 ? count : 4;
  Vec<float, 4> scales[count];
  const float* own_scales = ring.scales() + threadIdx.x % 4 * 4;
  const auto read = [&](int i) {
    if constexpr (M::blockwise) scales[i] = load<4>(own_scales + First + 16 * i);
  };
#pragma unroll
  for (int i = 0; i < ahead; ++i) read(i);
  whole_step<typename M::Element, Rows>(part, descriptor(ring.b(consumer)),
                                        descriptor(ring.a()) + First * step_bytes / 16);
  if (Last && !M::blockwise) ring.empty().arrive_in(cluster);
#pragma unroll
  for (int i = 0; i < count; ++i) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const float term = part[8 * i + j];
      sums[First / 2 + 8 * i + j] += M::blockwise ? term * scales[i][j / 4 * 2 + j % 2] : term;
    }
    if (i + ahead < count) read(i + ahead);
  }
  pin<Rows>(sums + First / 2);  // Or two parts would need registers at once.
  if (Last && M::blockwise) {
    sync_warp();
    ring.empty().arrive_in(cluster);
  }
}

/// The tensor cores add FP8 products with about 14 bits, so each step is folded into floats. One
/// consumer folds while the other multiplies. Registers hold a step of at most 128 rows.
template <class M, int Rows>
__device__ void add_by_folding(float* sums, Ring<M>& ring, int consumer, int steps, int cluster) {
  constexpr int first = Rows <= 128 ? Rows : (Rows + 16) / 32 * 16;
  float part[first / 2] = {};
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.wait_until_full();
    fold<M, 0, first, first == Rows>(sums, part, ring, consumer, cluster);
    if constexpr (first < Rows) {
      fold<M, first, Rows - first, true>(sums, part, ring, consumer, cluster);
    }
  }
}

/// The same with block scales, if the tile is `upright`. A lane then needs only two scales a part.
template <class M, int Parts>
__device__ void add_upright(float* sums, Ring<M>& ring, int consumer, int steps, int cluster) {
  constexpr int width = consumers * box_lines;
  float part[width / 2] = {};
  const int own = position_of_scale(threadIdx.x / warp_size % 4 * 16 + threadIdx.x / 4 % 8);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.wait_until_full();
#pragma unroll
    for (int i = 0; i < Parts; ++i) {
      const int first = first_upright_row(consumer, i);
      const float* scales = ring.scales() + first + own;
      const float upper = scales[0], lower = scales[position_of_scale(8)];
      whole_step<typename M::Element, width>(part, descriptor(ring.a() + first * step_bytes),
                                             descriptor(ring.b(0)));
      if (i == Parts - 1) {
        sync_warp();
        ring.empty().arrive_in(cluster);
      }
#pragma unroll
      for (int j = 0; j < width / 2; ++j) {
        sums[i * width / 2 + j] += part[j] * (j & 2 ? lower : upper);
      }
      pin<width>(sums + i * width / 2);
    }
  }
}

/// Runs the loop that was compiled for the fewest rows that cover the tile's.
template <class M, int Strips, int Low = least_rows_of<Strips>, int High = most_rows_of<Strips>>
__device__ void multiply(float* sums, Ring<M>& ring, int consumer, int rows, int steps,
                         int cluster) {
  constexpr int middle = (Low + High) / 2 / row_unit * row_unit;
  if constexpr (upright<M>(Low)) {
    add_upright<M, High / 128>(sums, ring, consumer, steps, cluster);
  } else if constexpr (Low < High) {
    if (rows > middle) {
      multiply<M, Strips, middle + row_unit, High>(sums, ring, consumer, rows, steps, cluster);
    } else {
      multiply<M, Strips, Low, middle>(sums, ring, consumer, rows, steps, cluster);
    }
  } else if constexpr (M::fp8) {
    add_by_folding<M, Low>(sums, ring, consumer, steps, cluster);
  } else {
    add_directly<M, Strips, Low>(sums, ring, consumer, steps, cluster);
  }
}

}  // namespace pk::kernels::gemm
