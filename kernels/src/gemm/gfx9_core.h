// The core of the matrix instructions of gfx942 and gfx950, MFMA.
#pragma once

#include "cores.h"

namespace pk::kernels::gemm {

template <class T>
struct MfmaCore {
  template <class Item, int N>
  using Native = Item __attribute__((ext_vector_type(N)));
  using Sums = Native<float, 4>;

  /// A quarter of one row.
  struct Fragment {
    Chunk chunks[2];
  };

  __device__ static int row(int) { return lane() % 16; }
  __device__ static int column() { return lane() / 16 * 4; }

  __device__ static Fragment read_a(Panel<T> panel, int first) {
    return {{panel.read(first + row(0), lane() / 16), panel.read(first + row(0), lane() / 16 + 4)}};
  }
  __device__ static Fragment read_b(Panel<T> panel, int first) { return read_a(panel, first); }

  /// A lane gets four adjacent rows of the instruction's result, so B goes first.
  __device__ static void multiply(Run (&sums)[runs], const Fragment& a, const Fragment& b) {
    Sums sum = bit_cast<Sums>(sums[0]);
    if constexpr (PK_GFX == 0x950 && sizeof(T) == 1) {
      // Twice the rate of gfx942's FP8 instructions. Literal zeros select the form without scales.
      using Words = Native<int, 8>;
      constexpr int format = std::is_same_v<T, fp8_e5m2>;
      sum = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(bit_cast<Words>(b), bit_cast<Words>(a),
                                                             sum, format, format, 0, 0, 0, 0);
    } else {
#pragma unroll
      for (int i = 0; i < 2; ++i) sum = mfma(b.chunks[i], a.chunks[i], sum);
    }
    sums[0] = bit_cast<Run>(sum);
  }

 private:
  __device__ static Sums mfma(Chunk x, Chunk y, Sums sum) {
#define PK_MFMA(name, Operand, x, y) \
  __builtin_amdgcn_mfma_f32_##name(bit_cast<Operand>(x), bit_cast<Operand>(y), sum, 0, 0, 0)
    if constexpr (PK_GFX == 0x950 && std::is_same_v<T, bfloat16>) {
      using Eight = Native<__bf16, 8>;
      return PK_MFMA(16x16x32_bf16, Eight, x, y);
    } else if constexpr (PK_GFX == 0x950 && std::is_same_v<T, half>) {
      using Eight = Native<_Float16, 8>;
      return PK_MFMA(16x16x32_f16, Eight, x, y);
    } else {
      using Shorts = Native<short, 4>;
      using Halves = Native<_Float16, 4>;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const Native<uint32_t, 2> u{x[2 * i], x[2 * i + 1]}, v{y[2 * i], y[2 * i + 1]};
        if constexpr (std::is_same_v<T, bfloat16>) sum = PK_MFMA(16x16x16bf16_1k, Shorts, u, v);
        if constexpr (std::is_same_v<T, half>) sum = PK_MFMA(16x16x16f16, Halves, u, v);
        if constexpr (std::is_same_v<T, fp8_e4m3>) sum = PK_MFMA(16x16x32_fp8_fp8, long, u, v);
        if constexpr (std::is_same_v<T, fp8_e5m2>) sum = PK_MFMA(16x16x32_bf8_bf8, long, u, v);
      }
      return sum;
    }
#undef PK_MFMA
  }
};

}  // namespace pk::kernels::gemm
