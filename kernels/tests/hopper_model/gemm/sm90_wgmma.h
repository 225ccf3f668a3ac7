// A model of src/gemm/sm90_wgmma.h, from the PTX manual. A step reads as late as it may.
#pragma once

#include <functional>

#include "gemm/sm90_ptx.h"

namespace pk::kernels::gemm {

/// One step of a line, through a descriptor whose high half says: 128-byte swizzle, and 1024 bytes
/// from one group of 8 rows in memory to the next.
template <class T>
Vec<float, 128 / sizeof(T)> read_line(uint32_t descriptor, bool transposed, int line) {
  const uint32_t start = (descriptor & 0x3fff) * 16, next_box = (descriptor >> 16) * 16;
  assert(start % 1024 == 0);
  Vec<float, 128 / sizeof(T)> values;
  for (int k = 0; k < values.size; ++k) {
    const uint32_t offset = transposed ? line / 64 * next_box + 128 * k + line % 64 * sizeof(T)
                                       : 128 * line + k * sizeof(T);
    values[k] = *reinterpret_cast<const T*>(model::shared(model::swizzled(start + offset)));
  }
  return values;
}

template <class T>
[[gnu::noinline]] void add_step(float* d, int n, uint32_t left, bool left_transposed,
                                uint32_t right, bool right_transposed) {
  const int first = threadIdx.x % 128 / 32 * 16 + lane() / 4;
  const std::array lefts{read_line<T>(left, left_transposed, first),
                         read_line<T>(left, left_transposed, first + 8)};
  for (int i = 0; i < n / 4; ++i) {
    const auto column = read_line<T>(right, right_transposed, i / 2 * 8 + lane() % 4 * 2 + i % 2);
    for (int half = 0; half < 2; ++half) {
      float& sum = d[i / 2 * 4 + 2 * half + i % 2];
      for (int k = 0; k < column.size; ++k) sum += lefts[half][k] * column[k];
    }
  }
  sync_warp();
}

inline thread_local std::function<void()> steps_in_flight[model::threads];

template <int N>
void pin(float*) {}

template <int N>
void finish_steps(float*) {
  if (const auto step = std::exchange(steps_in_flight[threadIdx.x], nullptr)) step();
}

template <class T, int N, bool LeftTransposed, bool RightTransposed>
void start_step(float* d, uint32_t l, uint32_t r) {
  finish_steps<0>(d);
  steps_in_flight[threadIdx.x] =
      std::bind(add_step<T>, d, N, l, LeftTransposed, r, RightTransposed);
}

template <class T, int N>
void whole_step(float* d, uint32_t l, uint32_t r) {
  std::fill_n(d, N / 2, 0.0f);
  add_step<T>(d, N, l, false, r, false);
}

}  // namespace pk::kernels::gemm
