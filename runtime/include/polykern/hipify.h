// CUDA's names, for AMD and cpu targets. HIPIFY includes this before each source.
#pragma once

#if !defined(PK_HIPIFY_NATIVE_WARPS)
#define PK_BUILTIN_WARP_SIZE 32
#endif

// These use HIP's own warp functions, so they come before those get CUDA's meaning.
#include <polykern/target.h>
#if __cplusplus >= 202002L
#include <polykern/device.h>
#endif
#if PK_HIP && defined(__HIP__)
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#endif

// Sources test these to choose between current and long-removed functions.
#define CUDA_VERSION 12000
#define CUDART_VERSION 12000

#if PK_HIP
#include "hipify/runtime.h"
#endif
#if PK_HIP && defined(__HIP__)
#include "hipify/intrinsics.h"
#endif
#if (PK_CPU || defined(__HIP__)) && !defined(PK_HIPIFY_NATIVE_WARPS)
#include "hipify/warp.h"
#endif
