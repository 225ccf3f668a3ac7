// Written for CUDA alone. Each thread records what every warp function gives it.
#include <cuda_runtime.h>
#include <polykern/kernel.h>

constexpr int columns = 20;

__global__ void warps_kernel(const int* values, int* table) {
  constexpr unsigned full = 0xffffffff;
  const int lane = threadIdx.x % warpSize, value = values[threadIdx.x];
  int* row = table + threadIdx.x * columns;

  int sum = value;
  for (int offset = warpSize / 2; offset; offset /= 2) sum += __shfl_xor_sync(full, sum, offset);
  *row++ = sum;
  *row++ = __shfl_sync(full, value, 35);
  *row++ = __shfl_sync(-1, value, 1, 8);
  *row++ = __shfl_up_sync(~0, value, 3);
  *row++ = static_cast<int>(__shfl_down_sync(full, static_cast<double>(value), 5));
  *row++ = __ballot_sync(full, value & 1);
  *row++ = __any_sync(full, threadIdx.x == 40);
  *row++ = __all_sync(full, threadIdx.x != 7);
  *row++ = __match_any_sync(full, value % 3);
  int same;
  *row++ = __match_all_sync(full, threadIdx.x / 32 == 1 ? 0 : value, &same);
  *row++ = same;
  *row++ = __reduce_add_sync(full, value);
  *row++ = __reduce_min_sync(full, value - 50);

  // Each warp has a mask of its own.
  const unsigned chosen = __ballot_sync(full, value > 40);
  if (value > 40) {
    *row++ = __reduce_max_sync(chosen, value);
    *row++ = __reduce_xor_sync(chosen, static_cast<unsigned>(value));
    *row++ = __shfl_sync(chosen, value, __ffs(chosen) - 1);
    *row++ = __ballot_sync(chosen, value & 2);
  } else {
    row += 4;
  }

  __shared__ int shared[128];
  shared[threadIdx.x] = value;
  __syncwarp();
  *row++ = shared[threadIdx.x ^ 31];
  *row++ = __activemask();
  *row++ = lane;
}

void warps(pk::In<int32_t, 1> values, pk::Out<int32_t, 2> table) {
  pk::launch<warps_kernel>({.block = values.size()}, values.data(), table.data());
}
PK_EXPORT(warps, "values", "table");

// A source that counts on 64 lanes, but kept CUDA's mask.
__global__ void wave_kernel(int* out, int distance) {
  out[threadIdx.x] = __shfl_xor_sync(0xffffffff, threadIdx.x, distance);
}

void wave(pk::Out<int32_t, 1> out, int distance) {
  pk::launch<wave_kernel>({.block = out.size()}, out.data(), distance);
}
PK_EXPORT(wave, "out", "distance");
