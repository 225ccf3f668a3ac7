// The language of CUDA and HIP kernels, for a plain C++ compiler.
#pragma once

#include "vectors.h"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block runs on one OS thread from start to end.
#define __shared__ thread_local

inline constexpr int warpSize = PK_WARP_SIZE;
