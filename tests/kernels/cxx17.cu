// An older source, which uses both kinds of borrowed names.
#include <c10/util/Half.h>
#include <cuda_runtime.h>

#if !PK_CPU
static_assert(__cplusplus == 201703L);

// It clashes with the std::lerp of C++20.
__device__ float lerp(float from, float to, float part) { return from + (to - from) * part; }

__global__ void older_kernel(at::Half* values) {
  values[0] += lerp(__shfl_sync(0xffffffff, float{values[1]}, 0), values[2], 0.5f);
}

void check_older(int size) { TORCH_CHECK(size > 0); }
#endif
