// The call in progress: its device, its stream and its checks.
#pragma once

#include <polykern/error.h>
#include <polykern/kernel/registry.h>
#include <polykern/target.h>

namespace pk {
namespace detail {

/// Throws what a host function reported.
inline void require(pk_status status) {
  if (status != PK_OK) fail(status, call().message);
}

}  // namespace detail

/// The caller's stream. All of an op's work belongs on it.
inline Stream stream() { return static_cast<Stream>(detail::call().stream); }

/// Facts about the device that the op runs on.
inline const pk_device& device() { return *detail::call().device; }

/// Refuses the arguments unless `condition` holds. The parts are text, numbers, dtypes or shapes.
template <class... Parts>
void check(bool condition, const Parts&... parts) {
  if (!condition) detail::fail(PK_ARGUMENT_ERROR, parts...);
}

#if PK_CUDA
/// Raises the error that a vendor call returned, if any.
inline void check(cudaError_t status, const char* what = "a CUDA call") {
  if (status != cudaSuccess) {
    detail::fail(PK_DRIVER_ERROR, what, " failed: ", cudaGetErrorString(status));
  }
}
#elif PK_HIP
inline void check(hipError_t status, const char* what = "a HIP call") {
  if (status != hipSuccess) {
    detail::fail(PK_DRIVER_ERROR, what, " failed: ", hipGetErrorString(status));
  }
}
#endif

/// `a / b`, rounded up, for `a >= 0` and `b > 0`.
template <class A, class B>
PK_HOST_DEVICE constexpr std::common_type_t<A, B> ceil_div(A a, B b) {
  return a / b + (a % b != 0);
}

/// Whether every pointer is a multiple of `bytes`.
template <class... T>
PK_HOST_DEVICE bool aligned(size_t bytes, const T*... pointers) {
  return ((reinterpret_cast<uintptr_t>(pointers) % bytes == 0) && ...);
}

}  // namespace pk
