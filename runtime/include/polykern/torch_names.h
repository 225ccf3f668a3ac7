// The part of PyTorch's C++ that kernel sources use beside tensors: its narrow floats, its checks
// and its current stream. TORCH_NAMES puts this behind PyTorch's header names, and links nothing.
#pragma once

#include <polykern/dtype.h>
#include <polykern/kernel/call.h>

#include <algorithm>
#include <limits>
#include <sstream>
#if !PK_CPU
#include <polykern/vendor_numbers.h>
#endif

namespace pk::torch_names {

#if PK_CUDA
using VendorHalf = __half;
using VendorBFloat16 = __nv_bfloat16;
#elif PK_HIP
using VendorHalf = __half;
using VendorBFloat16 = __hip_bfloat16;
#else
using VendorHalf = half;
using VendorBFloat16 = bfloat16;
#endif

template <class T, class Number>
using IfVendorForm = std::enable_if_t<std::is_same_v<
    T, std::conditional_t<std::is_same_v<Number, half>, VendorHalf, VendorBFloat16>>>;

/// Unlike polykern's own, it narrows implicitly, and arithmetic on two of them stays narrow.
template <class Number>
struct Narrow {
  struct from_bits_t {};
  PK_HOST_DEVICE static constexpr from_bits_t from_bits() { return {}; }

  Narrow() = default;
  PK_HOST_DEVICE constexpr Narrow(float value) : x(Number(value).bits) {}
  PK_HOST_DEVICE constexpr Narrow(uint16_t bits, from_bits_t) : x(bits) {}
  PK_HOST_DEVICE constexpr operator float() const { return Number::from_bits(x); }

  template <class T, class = IfVendorForm<T, Number>>
  PK_HOST_DEVICE Narrow(const T& value) {
    __builtin_memcpy(&x, &value, sizeof x);
  }
  template <class T, class = IfVendorForm<T, Number>>
  PK_HOST_DEVICE operator T() const {
    T value;
    __builtin_memcpy(static_cast<void*>(&value), &x, sizeof x);
    return value;
  }

  PK_HOST_DEVICE constexpr Narrow operator-() const { return -float(*this); }

  uint16_t x;
};

#define PK_OPERATOR(op, assign)                                                                  \
  template <class Number>                                                                        \
  PK_HOST_DEVICE constexpr Narrow<Number> operator op(Narrow<Number> a, Narrow<Number> b) {      \
    return float(a) op float(b);                                                                 \
  }                                                                                              \
  template <class Number>                                                                        \
  PK_HOST_DEVICE constexpr Narrow<Number>& operator assign(Narrow<Number>& a,                    \
                                                           std::remove_cv_t<Narrow<Number>> b) { \
    return a = a op b;                                                                           \
  }
PK_OPERATOR(+, +=)
PK_OPERATOR(-, -=)
PK_OPERATOR(*, *=)
PK_OPERATOR(/, /=)
#undef PK_OPERATOR

template <class... Parts>
[[noreturn]] void refuse(const char* condition, const Parts&... parts) {
  std::ostringstream message;
  if constexpr (sizeof...(parts) == 0) message << "expected " << condition;
  ((message << parts), ...);
  detail::fail(PK_ARGUMENT_ERROR, message.str());
}

struct CurrentStream {
  operator Stream() const { return stream(); }
  Stream stream() const { return pk::stream(); }
};

}  // namespace pk::torch_names

template <class Number>
inline constexpr pk::DType pk::dtype_of<pk::torch_names::Narrow<Number>> = pk::dtype_of<Number>;

template <class Encoding>
struct std::numeric_limits<pk::torch_names::Narrow<pk::Float<Encoding>>> {
  using T = pk::torch_names::Narrow<pk::Float<Encoding>>;

  static constexpr bool is_specialized = true, is_signed = true, is_integer = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int digits = 24 - Encoding::dropped;

  static constexpr T min() { return {1 << (digits - 1), T::from_bits()}; }
  static constexpr T max() { return {Encoding::largest, T::from_bits()}; }
  static constexpr T lowest() { return -max(); }
  static constexpr T epsilon() { return 1.0f / (1 << (digits - 1)); }
  static constexpr T infinity() { return {Encoding::infinity, T::from_bits()}; }
  static constexpr T quiet_NaN() { return {Encoding::nan, T::from_bits()}; }
};

namespace c10 {
using Half = pk::torch_names::Narrow<pk::half>;
using BFloat16 = pk::torch_names::Narrow<pk::bfloat16>;

namespace cuda {
inline pk::torch_names::CurrentStream getCurrentCUDAStream() { return {}; }
}  // namespace cuda
}  // namespace c10

namespace at {
using namespace c10;
}

#define TORCH_CHECK(condition, ...) \
  ((condition) ? void() : ::pk::torch_names::refuse(#condition __VA_OPT__(, ) __VA_ARGS__))
#define C10_CUDA_CHECK(call) ::pk::check(call, #call)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#if PK_HIP
#define C10_CUDA_KERNEL_LAUNCH_CHECK() ::pk::check(hipGetLastError(), "a launch")
#elif PK_CUDA
#define C10_CUDA_KERNEL_LAUNCH_CHECK() ::pk::check(cudaGetLastError(), "a launch")
#else
#define C10_CUDA_KERNEL_LAUNCH_CHECK() void()
#endif
