// A checked grouped GEMM, as every kernel sees it.
#pragma once

#include "common/indices.h"

namespace pk::kernels::gemm {

/// Whether A, then B, is transposed. With `tn`, the groups divide the sum instead of the rows.
enum class Layout { nn, nt, tn };
PK_ENUM(Layout, nn, nt, tn);

/// Every kernel advances along the sum by this much of each row, which is one FP8 scale block.
inline constexpr int step_bytes = 128;
inline constexpr int scale_block = 128;

/// An operand's multipliers. The strides express every mode; a scalar has none.
struct Scales {
  const float* data = nullptr;
  int64_t group_stride = 0, index_stride = 0, block_stride = 0;
  int index_shift = 0;

  /// `index` is a row of the result for A, and a column for B. `block` counts along the sum.
  __device__ float at(int group, int index, int block = 0) const {
    return data[group * group_stride + (index >> index_shift) * index_stride +
                block * block_stride];
  }
};

struct Problem {
  const void* a;
  const void* b;
  uint16_t* out;
  Indices offsets;
  Layout layout;
  DType dtype;
  int groups;
  int a_rows, a_columns;
  int columns;    ///< Of the result.
  bool half_out;  ///< float16 rather than bfloat16.
  bool blockwise = false;
  int scale_blocks = 0;  ///< Along the sum, if the scales are blockwise.
  Scales a_scales = {}, b_scales = {};

  PK_HOST_DEVICE bool variable_k() const { return layout == Layout::tn; }
  PK_HOST_DEVICE int out_rows() const { return variable_k() ? groups * a_columns : a_rows; }
  PK_HOST_DEVICE int b_columns() const { return layout == Layout::nt ? a_columns : columns; }
  __device__ int offset(int index) const { return min(max(offsets[index], 0), a_rows); }
};

/// Rounds results to the output's type.
template <int N>
__device__ Vec<uint16_t, N> round_results(const Problem& p, const Vec<float, N>& values) {
  return p.half_out ? bit_cast<Vec<uint16_t, N>>(convert<half>(values))
                    : bit_cast<Vec<uint16_t, N>>(convert<bfloat16>(values));
}

/// Zeroes the rows that no group holds. The first `threads` threads of every block call it.
__device__ inline void zero_spare_rows(const Problem& p, int thread, int threads) {
  if (p.variable_k()) return;
  const int64_t start = int64_t{blockIdx.x} * threads + thread;
  const int64_t stride = int64_t{gridDim.x} * threads;
  const bool wide = p.columns % 8 == 0 && aligned(16, p.out);
  const auto zero = [&](int first, int last) {
    uint16_t* out = p.out + int64_t{first} * p.columns;
    const int64_t count = int64_t{last - first} * p.columns;
#pragma unroll 1
    for (int64_t i = start; i < (wide ? count / 8 : count); i += stride) {
      if (wide) {
        store(out + 8 * i, Vec<uint16_t, 8>{});
      } else {
        out[i] = 0;
      }
    }
  };
  const int first = p.offset(0), last = p.offset(p.groups);
  zero(0, first);
  zero(last, p.a_rows);
}

}  // namespace pk::kernels::gemm
