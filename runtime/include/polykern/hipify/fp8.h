// <cuda_fp8.h>'s scalar types. They keep NVIDIA's encoding on every target, also where the hardware
// has the FNUZ one, so that bytes mean the same everywhere.
#pragma once

#include <polykern/dtype.h>

namespace pk::hipify {

template <class Number>
struct Fp8 {
  Fp8() = default;
  template <class T>
  PK_HOST_DEVICE explicit Fp8(T value) : __x(Number(static_cast<float>(value)).bits) {}

  template <class T>
  PK_HOST_DEVICE explicit operator T() const {
    return static_cast<T>(static_cast<float>(Number::from_bits(__x)));
  }

  unsigned char __x;
};

}  // namespace pk::hipify

template <class Number>
inline constexpr pk::DType pk::dtype_of<pk::hipify::Fp8<Number>> = pk::dtype_of<Number>;

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8_e4m3 = pk::hipify::Fp8<pk::float8_e4m3fn>;
using __nv_fp8_e5m2 = pk::hipify::Fp8<pk::float8_e5m2>;
