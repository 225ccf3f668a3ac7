// Kernels without ops, as another project would build them.

struct Pair {
  int first, second, third;
};

extern "C" __global__ void __launch_bounds__(256)
    axpy(float a, const float* x, float* y, long long n) {
  const long long i = blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

namespace library {

template <class T>
__global__ void reverse(const T* x, T* y, Pair pair, unsigned seed, double scale) {
  __shared__ T tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = tile[63 - threadIdx.x] * scale + pair.third + seed % 7;
}

template __global__ void reverse<float>(const float*, float*, Pair, unsigned, double);

}  // namespace library
