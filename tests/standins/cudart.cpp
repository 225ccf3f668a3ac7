// Takes the place of the static CUDA runtime in a slice. The real one reaches the driver through
// private tables, which a stand-in cannot offer.
#if PK_CUDA
#include <dlfcn.h>

namespace {

template <class Result, class... Argument>
Result driver(const char* name, Argument... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
  return reinterpret_cast<Result (*)(Argument...)>(function)(arguments...);
}

thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaLaunchConfig_t pushed;

}  // namespace

extern "C" {

const void* __cudaRegisterFatBinary(const void* wrapper) {
  return driver<const void*>("standin_register_code", wrapper);
}
void __cudaRegisterFunction(const void* image, const void* entry, char*, const char* name) {
  driver<void>("standin_register_kernel", image, entry, name);
}
void __cudaRegisterVar() {}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
char __cudaInitModule() { return 1; }

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* entry) {
  return driver<cudaError_t>("standin_function", function, entry);
}

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorString(cudaError_t) { return "the stand-in refuses"; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed = {grid, block, shared, stream, nullptr, 0};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  *grid = pushed.gridDim;
  *block = pushed.blockDim;
  *shared = pushed.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = pushed.stream;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* entry, dim3 grid, dim3 block, void** params, size_t shared,
                             cudaStream_t stream) {
  cudaFunction_t function = nullptr;
  cudaError_t status = cudaGetFuncBySymbol(&function, entry);
  if (status == cudaSuccess) {
    status = driver<cudaError_t>("cuLaunchKernel", function, grid.x, grid.y, grid.z, block.x,
                                 block.y, block.z, unsigned(shared), stream, params, nullptr);
  }
  return status == cudaSuccess ? status : last_error = status;
}

// From CUDA 13 on, `<<<…>>>` goes through these two.
cudaError_t __cudaGetKernel(const void** kernel, const void* entry) {
  *kernel = entry;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** params,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, params, shared, stream);
}

}  // extern "C"
#endif
