// The barrier of a whole grid. device.h leaves it out, as it is slow to compile for CUDA.
#pragma once

#include <polykern/target.h>

#if PK_CUDA
#include <cooperative_groups.h>
#endif

namespace pk {

#if PK_HIP
extern "C" __device__ __attribute__((convergent)) void __ockl_grid_sync();
#endif

/// A barrier for every thread of a launch with `.cooperative = true`.
__device__ inline void grid_sync() {
#if PK_CUDA
  cooperative_groups::this_grid().sync();
#elif PK_HIP
  __ockl_grid_sync();
#else
  cpu::sync_grid();
#endif
}

}  // namespace pk
