// The same ops for tvm-ffi, with the checks that polykern makes.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include "kernels.cuh"

using tvm::ffi::Tensor;
using tvm::ffi::TensorView;

static float* checked(const TensorView& array, const TensorView& out) {
  const DLDataType dtype = array.dtype();
  TVM_FFI_ICHECK(dtype.code == kDLFloat && dtype.bits == 32 && array.ndim() == 1 &&
                 array.IsContiguous() && array.size(0) == out.size(0) &&
                 array.device().device_type == kDLCUDA &&
                 array.device().device_id == out.device().device_id);
  return static_cast<float*>(array.data_ptr());
}

static cudaStream_t stream_of(const TensorView& array) {
  return static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, array.device().device_id));
}

static void add(TensorView x, TensorView y, TensorView out) {
  add_kernel<<<grid_for(out.size(0)), block, 0, stream_of(out)>>>(checked(x, out), checked(y, out),
                                                                  checked(out, out), out.size(0));
  TVM_FFI_ICHECK(cudaGetLastError() == cudaSuccess);
}

static Tensor add_new(TensorView x, TensorView y) {
  Tensor out = Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, x.shape(), x.dtype(), x.device());
  add(x, y, out);
  return out;
}

static void mix(TensorView a, TensorView b, TensorView c, TensorView d, TensorView e,
                TensorView out, double scale, double shift, int64_t repeat, bool negate) {
  mix_kernel<<<grid_for(out.size(0)), block, 0, stream_of(out)>>>(
      checked(a, out), checked(b, out), checked(c, out), checked(d, out), checked(e, out),
      checked(out, out), scale, shift, repeat, negate, out.size(0));
  TVM_FFI_ICHECK(cudaGetLastError() == cudaSuccess);
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(add, add);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(add_new, add_new);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(mix, mix);
