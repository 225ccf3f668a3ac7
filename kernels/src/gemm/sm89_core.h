// The core of NVIDIA's warp-level tensor instruction, mma.sync.
#pragma once

#include "cores.h"

namespace pk::kernels::gemm {

template <class T>
struct MmaCore : RowMajorLanes {
  /// A quarter of each of two rows.
  struct Fragment {
    Chunk words[2][2];
  };

  __device__ static Fragment read_a(Panel<T> panel, int first) {
    return read(panel, first + row(0), 8);
  }
  /// An instruction gives a lane two adjacent columns. Interleaving two instructions makes it four.
  __device__ static Fragment read_b(Panel<T> panel, int first) {
    return read(panel, first + lane() / 8 * 4 + lane() / 4 % 2, 2);
  }

  __device__ static void multiply(Run (&sums)[runs], const Fragment& a, const Fragment& b) {
#pragma unroll
    for (int k = 0; k < 8; k += 2) {
      const auto word = [k](const Fragment& from, int row, int i) {
        return from.words[row][k / 4][k % 4 + i];
      };
#pragma unroll
      for (int j = 0; j < 2; ++j) {
#define PK_MMA(shape, type)                                                             \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                           \
      ".f32 "                                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
      : "+f"(sums[0][2 * j]), "+f"(sums[0][2 * j + 1]), "+f"(sums[1][2 * j]),           \
        "+f"(sums[1][2 * j + 1])                                                        \
      : "r"(word(a, 0, 0)), "r"(word(a, 1, 0)), "r"(word(a, 0, 1)), "r"(word(a, 1, 1)), \
        "r"(word(b, j, 0)), "r"(word(b, j, 1)))
        if constexpr (std::is_same_v<T, bfloat16>) PK_MMA("m16n8k16", "bf16");
        if constexpr (std::is_same_v<T, half>) PK_MMA("m16n8k16", "f16");
        if constexpr (std::is_same_v<T, fp8_e4m3>) PK_MMA("m16n8k32", "e4m3");
        if constexpr (std::is_same_v<T, fp8_e5m2>) PK_MMA("m16n8k32", "e5m2");
#undef PK_MMA
      }
    }
  }

 private:
  __device__ static Fragment read(Panel<T> panel, int row, int apart) {
    Fragment fragment;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fragment.words[i / 2][i % 2] = panel.read(row + i / 2 * apart, lane() % 4 * 2 + i % 2);
    }
    return fragment;
  }
};

}  // namespace pk::kernels::gemm
