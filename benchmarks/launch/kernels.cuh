// The kernels that every launcher in the benchmark starts.
#pragma once

#include <cstdint>

constexpr int block = 128;

inline unsigned grid_for(int64_t n) { return static_cast<unsigned>((n + block - 1) / block); }

__global__ void add_kernel(const float* x, const float* y, float* out, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * block + threadIdx.x;
  if (i < n) out[i] = x[i] + y[i];
}

__global__ void mix_kernel(const float* a, const float* b, const float* c, const float* d,
                           const float* e, float* out, float scale, float shift, int64_t repeat,
                           bool negate, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * block + threadIdx.x;
  if (i >= n) return;
  const float sum = (a[i] + b[i] + c[i] + d[i] + e[i]) * scale * repeat + shift;
  out[i] = negate ? -sum : sum;
}
