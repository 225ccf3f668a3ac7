// AMD's conversion instructions. Part of numbers.h, on the device pass only.
#pragma once

namespace pk::detail {

/// A format that the compiler has a type for, and so picks the instructions itself.
template <class Scalar>
struct NativeScalar {
  using Two = Scalar __attribute__((ext_vector_type(2)));
  using Floats = float __attribute__((ext_vector_type(2)));
  static constexpr bool exists = true;

  PK_HOST_DEVICE static uint16_t encode(float value) {
    return bit_cast<uint16_t>(static_cast<Scalar>(value));
  }
  PK_HOST_DEVICE static float decode(uint16_t bits) { return bit_cast<Scalar>(bits); }
  PK_HOST_DEVICE static uint32_t encode_pair(float first, float second) {
    return bit_cast<uint32_t>(__builtin_convertvector(Floats{first, second}, Two));
  }
  PK_HOST_DEVICE static Pair decode_pair(uint32_t bits) {
    const Floats values = __builtin_convertvector(bit_cast<Two>(bits), Floats);
    return {values.x, values.y};
  }
};

template <>
struct Native<F16> : NativeScalar<_Float16> {};

#if defined(__gfx950__)
template <>
struct Native<BF16> : NativeScalar<__bf16> {};
#endif

#if defined(PK_FP8_NATIVE) && PK_FP8_NATIVE
/// The same instructions mean FNUZ on gfx942 and OCP on later GPUs.
template <class Encoding, bool E5>
struct NativeFp8 {
  static constexpr bool exists = true;

  /// The instructions overflow to NaN or infinity, so clamp first, in a way that keeps NaN.
  __attribute__((device)) static float clamp(float value) {
    constexpr float top = Encoding::decode(Encoding::largest);
    return value != value ? value : __builtin_amdgcn_fmed3f(value, top, -top);
  }
  __attribute__((device)) static uint16_t encode_pair(float first, float second) {
    return E5 ? __builtin_amdgcn_cvt_pk_bf8_f32(clamp(first), clamp(second), 0, false)
              : __builtin_amdgcn_cvt_pk_fp8_f32(clamp(first), clamp(second), 0, false);
  }
  __attribute__((device)) static Pair decode_pair(uint16_t bits) {
    const auto values = E5 ? __builtin_amdgcn_cvt_pk_f32_bf8(bits, false)
                           : __builtin_amdgcn_cvt_pk_f32_fp8(bits, false);
    return {values[0], values[1]};
  }
  __attribute__((device)) static uint8_t encode(float value) { return encode_pair(value, value); }
  __attribute__((device)) static float decode(uint8_t bits) {
    return E5 ? __builtin_amdgcn_cvt_f32_bf8(bits, 0) : __builtin_amdgcn_cvt_f32_fp8(bits, 0);
  }
};

#if PK_FP8_FNUZ
template <>
struct Native<E4M3Fnuz> : NativeFp8<E4M3Fnuz, false> {};
template <>
struct Native<E5M2Fnuz> : NativeFp8<E5M2Fnuz, true> {};
#else
template <>
struct Native<E4M3> : NativeFp8<E4M3, false> {};
template <>
struct Native<E5M2> : NativeFp8<E5M2, true> {};
#endif
#endif

}  // namespace pk::detail
