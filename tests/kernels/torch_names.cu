// Written as a PyTorch extension's kernel source is, down to the op.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <polykern/kernel.h>

template <class T>
__global__ void mix_kernel(const T* a, const T* b, T* out) {
  T value = a[threadIdx.x] * b[threadIdx.x] + a[threadIdx.x];  // Rounded after each step.
  value -= b[threadIdx.x];
  out[threadIdx.x] = -value * 0.5f;
#if !PK_CPU
  const __half vendors = at::Half(1.0f);
  out[threadIdx.x] *= static_cast<float>(at::Half(vendors));
#endif
}

using Narrow = pk::OneOf<at::Half, at::BFloat16>;

auto mix(pk::In<Narrow, 1> a, pk::In<Narrow, 1> b) {
  TORCH_CHECK(a.size() == b.size(), "sizes ", a.size(), " and ", b.size(), " differ");
  TORCH_CHECK(at::cuda::getCurrentCUDAStream() == pk::stream());
  const auto out = pk::empty_like(a);
  pk::dispatch(a, [&]<class T>() {
    pk::launch<mix_kernel<T>>({.block = a.size()}, a.as<T>().data(), b.as<T>().data(),
                              out.as<T>().data());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  });
  return out;
}
PK_EXPORT(mix, "a", "b");

std::vector<float> limits(pk::DType dtype) {
  std::vector<float> found;
  pk::dispatch<at::Half, at::BFloat16>(dtype, [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    found = {Limits::lowest(), Limits::max(), Limits::min(), Limits::epsilon(), Limits::infinity()};
  });
  return found;
}
PK_EXPORT(limits, "dtype");
