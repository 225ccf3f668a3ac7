// Its kernel uses a function and a variable that another source defines.
#include <polykern/kernel.h>

extern __device__ int offset;
__device__ int scaled(int value);

namespace {
__global__ void fill_kernel(int* out) { out[threadIdx.x] = scaled(threadIdx.x) + offset; }
}  // namespace

void fill(pk::Out<int32_t, 1> out) { pk::launch<fill_kernel>({.block = out.size()}, out.data()); }
PK_EXPORT(fill, "out");
