// Mistakes that hang or kill a GPU, and that the cpu targets report.
#include <polykern/device.h>
#include <polykern/device/grid.h>
#include <polykern/kernel.h>

#undef NDEBUG
#include <assert.h>

enum class Fault {
  divergent_barrier,
  split_barriers,
  mismatched_shuffles,
  lane_outside_mask,
  partial_grid_sync,
  block_skips_grid_sync,
  misaligned_vector,
  failed_assert,
  trap,
  exception,
};
PK_ENUM(Fault, divergent_barrier, split_barriers, mismatched_shuffles, lane_outside_mask,
        partial_grid_sync, block_skips_grid_sync, misaligned_vector, failed_assert, trap,
        exception);

__global__ void fault_kernel(Fault fault) {
  __shared__ alignas(16) float values[8];
  const bool culprit = blockIdx.x == 2 && threadIdx.x == 5;
  switch (fault) {
    case Fault::divergent_barrier:
      return culprit ? __syncthreads() : pk::sync_warp();
    case Fault::split_barriers:
      if (culprit) {
        __syncthreads();
      } else {
        __syncthreads();
      }
      return;
    case Fault::mismatched_shuffles:
      culprit ? pk::ballot(true) : pk::shuffle(1, 0);
      return;
    case Fault::lane_outside_mask:
      return __syncwarp(culprit ? 1 : pk::all_lanes);
    case Fault::partial_grid_sync:
      return culprit ? __syncthreads() : pk::grid_sync();
    case Fault::block_skips_grid_sync:
      if (blockIdx.x != 2) pk::grid_sync();
      return;
    case Fault::misaligned_vector:
      return pk::store(values + culprit, pk::Vec<float, 4>{});
    case Fault::failed_assert:
      assert(!culprit);
      return;
    case Fault::trap:
      if (culprit) __trap();
      return __syncthreads();
    case Fault::exception:
      if (culprit) throw std::runtime_error("thrown in a kernel");
  }
}

void commit(Fault fault) {
  pk::launch<fault_kernel>({.grid = 4, .block = 128, .cooperative = true}, fault);
}
PK_EXPORT(commit, "fault");

void barrier_in_host_code() { __syncthreads(); }
PK_EXPORT(barrier_in_host_code);
