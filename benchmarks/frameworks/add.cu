#include <polykern/kernel.h>

using In = pk::In<float, 1>;

__global__ void add_kernel(const float* x, const float* y, float* out, int64_t n) {
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) out[i] = x[i] + y[i];
}

void add_into(In x, In y, pk::Out<float, 1> out) {
  pk::check(x.size() == out.size() && y.size() == out.size(), "the sizes differ");
  pk::launch<add_kernel>({.block = PK_CPU ? 1 : 32}, x.data(), y.data(), out.data(), out.size());
}
PK_EXPORT(add_into, "x", "y", "out");

pk::New<float, 1> add(In x, In y) {
  auto out = pk::empty_like(x);
  add_into(x, y, out);
  return out;
}
PK_EXPORT(add, "x", "y");
