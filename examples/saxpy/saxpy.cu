#include <polykern/kernel.h>

__global__ void saxpy_kernel(float a, const float* x, const float* y, float* out, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}

void saxpy(float a, pk::In<float, 1> x, pk::In<float, 1> y, pk::Out<float, 1> out) {
  pk::check(x.size() == out.size() && y.size() == out.size(), "x, y and out differ in size");
  constexpr int block = 4 * pk::warp_size;  // 128 in the sm_90 slice, 256 in the gfx942 one
  pk::launch<saxpy_kernel>({.grid = pk::ceil_div(out.size(), block), .block = block}, a, x.data(),
                           y.data(), out.data(), out.size());
}
PK_EXPORT(saxpy, "a", "x", "y", "out", pk::doc("out = a * x + y"));
