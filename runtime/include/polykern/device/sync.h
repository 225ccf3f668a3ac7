// Ordering between blocks, between kernels and between devices.
#pragma once

#include <polykern/target.h>

#include <cstdint>
#include <type_traits>

namespace pk {

/// Who takes part in an exchange: this device's threads, or also other devices and the host.
enum class Scope { device, system };

namespace detail {
template <class T>
concept Flag = std::is_integral_v<T> && (sizeof(T) == 4 || sizeof(T) == 8);
}

/// Reads a flag. What was written before the `store_release` that set it is then visible.
/// A loop may spin on it, on the cpu targets too.
template <Scope Among = Scope::device, detail::Flag T>
__device__ T load_acquire(const T* flag) {
#if PK_CUDA
  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> value;
  if constexpr (sizeof(T) == 4 && Among == Scope::device) {
    asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("ld.acquire.sys.b32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  } else if constexpr (Among == Scope::device) {
    asm volatile("ld.acquire.gpu.b64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  } else {
    asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  }
  return static_cast<T>(value);
#elif PK_HIP
  constexpr int scope =
      Among == Scope::device ? __HIP_MEMORY_SCOPE_AGENT : __HIP_MEMORY_SCOPE_SYSTEM;
  return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, scope);
#else
  cpu::poll();
  return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
#endif
}

/// Sets a flag, after this thread's earlier writes and those that a barrier has shown to it.
template <Scope Among = Scope::device, detail::Flag T>
__device__ void store_release(T* flag, std::type_identity_t<T> value) {
#if PK_CUDA
  if constexpr (sizeof(T) == 4 && Among == Scope::device) {
    asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("st.release.sys.b32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
  } else if constexpr (Among == Scope::device) {
    asm volatile("st.release.gpu.b64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
  } else {
    asm volatile("st.release.sys.b64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
  }
#elif PK_HIP
  constexpr int scope =
      Among == Scope::device ? __HIP_MEMORY_SCOPE_AGENT : __HIP_MEMORY_SCOPE_SYSTEM;
  __hip_atomic_store(flag, value, __ATOMIC_RELEASE, scope);
#else
  __atomic_store_n(flag, value, __ATOMIC_RELEASE);
#endif
}

/// A kernel launched with `.dependent = true` calls this before it touches the memory that earlier
/// kernels use. Targets that never overlap two launches have nothing to wait for.
__device__ inline void wait_for_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets a dependent launch start once every block of this one has called this or ended.
__device__ inline void allow_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace pk
