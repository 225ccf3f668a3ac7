// The same ops as a PyTorch C++ extension, with the checks that polykern makes.
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/utils/pybind.h>

#include "kernels.cuh"

using Tensor = const at::Tensor&;

static float* checked(Tensor array, Tensor out) {
  TORCH_CHECK(array.dim() == 1 && array.is_contiguous() && array.numel() == out.numel() &&
              array.is_cuda() && array.device() == out.device());
  return array.data_ptr<float>();
}

static void add(Tensor x, Tensor y, Tensor out) {
  const c10::cuda::CUDAGuard guard(out.device());
  add_kernel<<<grid_for(out.numel()), block, 0, c10::cuda::getCurrentCUDAStream()>>>(
      checked(x, out), checked(y, out), checked(out, out), out.numel());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

static at::Tensor add_new(Tensor x, Tensor y) {
  at::Tensor out = at::empty_like(x);
  add(x, y, out);
  return out;
}

static void mix(Tensor a, Tensor b, Tensor c, Tensor d, Tensor e, Tensor out, double scale,
                double shift, int64_t repeat, bool negate) {
  const c10::cuda::CUDAGuard guard(out.device());
  mix_kernel<<<grid_for(out.numel()), block, 0, c10::cuda::getCurrentCUDAStream()>>>(
      checked(a, out), checked(b, out), checked(c, out), checked(d, out), checked(e, out),
      checked(out, out), scale, shift, repeat, negate, out.numel());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("add", add).def("add_new", add_new).def("mix", mix);
}
