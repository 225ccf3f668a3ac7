// Cores: how a warp multiplies 16 rows of one panel by 16 rows of another.
//
// A lane ends up with `runs` runs of four adjacent results. The order of the sum is free, so a core
// gives each lane whole chunks of a row, the same ones for both operands.
#pragma once

#include "panel.h"

namespace pk::kernels::gemm {

inline constexpr int slab = 16;
inline constexpr int runs = slab * slab / 4 / warp_size;
using Run = Vec<float, 4>;

/// Four lanes side by side hold a row of results.
struct RowMajorLanes {
  __device__ static int row(int run) { return lane() / 4 + 8 * run; }
  __device__ static int column() { return lane() % 4 * 4; }
};

/// Plain arithmetic, for any target.
template <class T>
struct PlainCore : RowMajorLanes {
  struct Fragment {
    Panel<T> panel;
    int first;

    __device__ auto read(int row, int index) const {
      return convert<float>(load<Panel<T>::chunk>(panel.at(first + row, index)));
    }
  };
  __device__ static Fragment read_a(Panel<T> panel, int first) { return {panel, first}; }
  __device__ static Fragment read_b(Panel<T> panel, int first) { return {panel, first}; }

  __device__ static void multiply(Run (&sums)[runs], const Fragment& a, const Fragment& b) {
#pragma unroll 1
    for (int index = 0; index < step_bytes / 16; ++index) {
      Vec<float, Panel<T>::chunk> left[runs];
#pragma unroll
      for (int run = 0; run < runs; ++run) left[run] = a.read(row(run), index);
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const auto right = b.read(column() + e, index);
#pragma unroll
        for (int run = 0; run < runs; ++run) {
#pragma unroll
          for (int k = 0; k < right.size; ++k) sums[run][e] += left[run][k] * right[k];
        }
      }
    }
  }
};

}  // namespace pk::kernels::gemm
