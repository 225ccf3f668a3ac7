#include <cuda.h>
#include <polykern/kernel.h>

#include "kernels.cuh"

using In = pk::In<float, 1>;
using Out = pk::Out<float, 1>;

void add(In x, In y, Out out) {
  pk::check(x.size() == out.size() && y.size() == out.size(), "the sizes differ");
  pk::launch<add_kernel>({.grid = grid_for(out.size()), .block = block}, x.data(), y.data(),
                         out.data(), out.size());
}
PK_EXPORT(add, "x", "y", "out");

pk::New<float, 1> add_new(In x, In y) {
  auto out = pk::empty_like(x);
  add(x, y, out);
  return out;
}
PK_EXPORT(add_new, "x", "y");

void mix(In a, In b, In c, In d, In e, Out out, float scale, float shift, int64_t repeat,
         bool negate) {
  for (const In& input : {a, b, c, d, e}) pk::check(input.size() == out.size(), "the sizes differ");
  pk::launch<mix_kernel>({.grid = grid_for(out.size()), .block = block}, a.data(), b.data(),
                         c.data(), d.data(), e.data(), out.data(), scale, shift, repeat, negate,
                         out.size());
}
PK_EXPORT(mix, "a", "b", "c", "d", "e", "out", "scale", "shift", "repeat", "negate");

// The floors: nothing but the driver's call, in a C loop.
template <class Kernel, class... Argument>
void launch_bare(Kernel kernel, int calls, int64_t n, Argument... arguments) {
  cudaFunction_t function = nullptr;
  pk::check(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(kernel)));
  void* params[] = {&arguments..., &n};
  const cudaStream_t stream = pk::stream();
  for (int i = 0; i < calls; ++i) {
    const CUresult status =
        cuLaunchKernel(function, grid_for(n), 1, 1, block, 1, 1, 0, stream, params, nullptr);
    pk::check(status == CUDA_SUCCESS, "cuLaunchKernel failed");
  }
}

void add_floor(In x, Out out, int calls) {
  launch_bare(add_kernel, calls, out.size(), x.data(), x.data(), out.data());
}
PK_EXPORT(add_floor, "x", "out", "calls");

void mix_floor(In x, Out out, int calls) {
  const float* in = x.data();
  launch_bare(mix_kernel, calls, out.size(), in, in, in, in, in, out.data(), 1.f, 0.f, int64_t{1},
              false);
}
PK_EXPORT(mix_floor, "x", "out", "calls");
