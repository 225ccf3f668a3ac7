#include <polykern/kernel.h>

__global__ void scale_kernel(int* values) { values[threadIdx.x] *= warpSize; }

void scale(pk::InOut<int32_t, 1> values) {
  pk::launch<scale_kernel>({.block = values.size()}, values.data());
}
PK_EXPORT(scale, "values");
