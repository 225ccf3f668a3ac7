// The target that this source is being compiled for. Every source of a slice includes it first.
#pragma once

#if !defined(PK_TARGET)
#error "This header is for sources built by polykern_add_library or `polykern build`"
#endif

// What `warpSize` reads as. HIPIFY sets it to 32, since CUDA sources assume that.
#if !defined(PK_BUILTIN_WARP_SIZE)
#define PK_BUILTIN_WARP_SIZE PK_WARP_SIZE
#endif

#if PK_CUDA
#include <cuda_runtime.h>
#if !defined(__CUDACC__)
extern "C" inline constexpr int warpSize = PK_WARP_SIZE;
#elif !defined(__CUDA_ARCH__)
// nvcc turns `warpSize` in host code into this symbol, and leaves it undefined.
__attribute__((weak, visibility("hidden"))) extern const int pk_host_warp_size __asm__(
    "__device_builtin_variable_warpSize") = PK_WARP_SIZE;
#endif

#elif PK_HIP
#if !defined(__HIP_PLATFORM_AMD__)
#define __HIP_PLATFORM_AMD__
#endif
#if !defined(HIP_ENABLE_WARP_SYNC_BUILTINS)
#define HIP_ENABLE_WARP_SYNC_BUILTINS  // HIP 6 hides __shfl_sync and its kin without this
#endif
// HIP's own warpSize is wrong or unusable in host code, so it gets another name. The API header
// comes first so that hipDeviceProp_t keeps its field.
#include <hip/hip_runtime_api.h>
#if defined(__HIP__)
#define warpSize pk_hip_warp_size
#include <hip/hip_runtime.h>
#undef warpSize
#endif
inline constexpr int warpSize = PK_BUILTIN_WARP_SIZE;
#if !defined(__grid_constant__)
#define __grid_constant__
#endif

#else
#include "cpu/builtins.h"
#endif

#include <cassert>  // Only CUDA's header lacks it.
#include <cstddef>
#include <type_traits>

#include "numbers.h"

namespace pk {

inline constexpr char target[] = PK_TARGET;
inline constexpr int warp_size = PK_WARP_SIZE;
/// The most shared memory that one block can have.
inline constexpr std::size_t shared_bytes = PK_SHARED_BYTES;

/// The FP8 family of the target's hardware: FNUZ on gfx942, OCP elsewhere.
using fp8_e4m3 = std::conditional_t<PK_FP8_FNUZ, float8_e4m3fnuz, float8_e4m3fn>;
using fp8_e5m2 = std::conditional_t<PK_FP8_FNUZ, float8_e5m2fnuz, float8_e5m2>;

#if PK_CUDA
using Stream = cudaStream_t;
#elif PK_HIP
using Stream = hipStream_t;
#else
using Stream = void*;
#endif

}  // namespace pk

// Host code trusts the table of targets, so the device pass checks it against the compiler.
#if defined(__CUDA_ARCH__)
static_assert(__CUDA_ARCH__ == PK_SM * 10, "nvcc is compiling for another GPU than " PK_TARGET);
static_assert(PK_WARP_SIZE == 32, "the target table gives " PK_TARGET " the wrong warp size");
static_assert(PK_FP8_NATIVE == (__CUDA_ARCH__ >= 890) && !PK_FP8_FNUZ,
              "the target table gives " PK_TARGET " the wrong FP8 support");
#elif defined(__HIP_DEVICE_COMPILE__)
// __GFX9__ is ours as well, and clang has no other macro for the wave size.
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
static_assert(PK_WARP_SIZE == 32, "the target table gives " PK_TARGET " the wrong warp size");
#elif defined(__GFX9__)
static_assert(PK_WARP_SIZE == 64, "the target table gives " PK_TARGET " the wrong warp size");
#endif
#if defined(__gfx942__)
static_assert(PK_FP8_FNUZ, "the target table gives " PK_TARGET " the wrong FP8 family");
#else
static_assert(!PK_FP8_FNUZ, "the target table gives " PK_TARGET " the wrong FP8 family");
#endif
#endif
