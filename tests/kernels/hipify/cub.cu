// Written for CUDA alone.
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <type_traits>

static_assert(std::is_same_v<cub::WarpReduce<int>, cub::WarpReduce<int, 32>>);

__global__ void sums_kernel(int* values) {
  __shared__ cub::WarpReduce<int>::TempStorage warp_memory[4];
  __shared__ cub::BlockReduce<int, 128>::TempStorage block_memory;
  const int sum = cub::WarpReduce<int>(warp_memory[threadIdx.x / 32]).Sum(values[threadIdx.x]);
  values[threadIdx.x] = cub::BlockReduce<int, 128>(block_memory).Sum(sum) + cub::LaneId();
}
