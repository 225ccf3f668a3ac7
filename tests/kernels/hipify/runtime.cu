// Written for CUDA alone: the runtime, the narrow floats, intrinsics and cooperative groups.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <math_constants.h>
#include <nvtx3/nvToolsExt.h>
#include <polykern/vendor_numbers.h>

using namespace cooperative_groups;

static_assert(pk::dtype_of<half> == pk::dtype_named("float16"));
static_assert(pk::dtype_of<nv_bfloat16> == pk::dtype_named("bfloat16"));
static_assert(pk::dtype_of<__nv_fp8_e4m3> == pk::dtype_named("float8_e4m3fn"));

__constant__ float scale;

template <class T>
__global__ void convert_kernel(const T* in, __nv_bfloat162* pairs, __nv_fp8_e4m3* narrow, int* n) {
  const auto tile = tiled_partition<32>(this_thread_block());
  const T other = __shfl_xor_sync(0xffffffff, in[threadIdx.x], warpSize / 2);
  const float value = tile.shfl_down(fminf(static_cast<float>(other), CUDART_INF_F), 1) * scale;
  pairs[threadIdx.x] = __floats2bfloat162_rn(value, static_cast<float>(narrow[0]));
  narrow[threadIdx.x] = __nv_fp8_e4m3(__float2bfloat16_rn(value));
  __stcs(n, __dp4a(__ldcs(n), __ldcg(reinterpret_cast<int4*>(n)).y, narrow[1].__x));
  __nanosleep(100);
  if (*n < 0) __trap();
}

cudaError_t convert(const half* in, nv_bfloat162* pairs, __nv_fp8_e4m3* out, cudaStream_t stream) {
  nvtxMarkA("convert");
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  int units, *counts;
  cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, 0);
  cudaMallocAsync(&counts, 16, stream);
  cudaMemsetAsync(counts, 0, 16, stream);
  const float one = 1;
  cudaMemcpyToSymbolAsync(scale, &one, sizeof one, 0, cudaMemcpyHostToDevice, stream);
  cudaFuncSetAttribute(convert_kernel<half>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
  convert_kernel<<<units, properties.warpSize, 0, stream>>>(in, pairs, out, counts);
  convert_kernel<<<1, warpSize, 0, stream>>>(&pairs->x, pairs, out, counts);
  cudaFreeAsync(counts, stream);
  return cudaGetLastError();
}
