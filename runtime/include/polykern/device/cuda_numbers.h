// NVIDIA's conversion instructions. Part of numbers.h, on the device pass only.
#pragma once

namespace pk::detail {

template <>
struct Native<F16> {
  static constexpr bool exists = true;

  __device__ static uint16_t encode(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
  __device__ static float decode(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  __device__ static uint32_t encode_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
    return bits;
#else
    return encode(first) | uint32_t{encode(second)} << 16;
#endif
  }
  __device__ static Pair decode_pair(uint32_t bits) {
    Pair pair;
    asm("{.reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
        : "=f"(pair.first), "=f"(pair.second)
        : "r"(bits));
    return pair;
  }
};

#if __CUDA_ARCH__ >= 800
template <>
struct Native<BF16> {
  static constexpr bool exists = true;

  __device__ static uint32_t encode_pair(float first, float second) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
    return bits;
  }
  __device__ static Pair decode_pair(uint32_t bits) {
    return {bit_cast<float>(bits << 16), bit_cast<float>(bits & 0xffff0000)};
  }
  __device__ static uint16_t encode(float value) { return encode_pair(value, 0); }
  __device__ static float decode(uint16_t bits) { return decode_pair(bits).first; }
};
#endif

#if __CUDA_ARCH__ >= 890
// The format is part of an instruction's text, which a template cannot supply.
#define PK_NATIVE_FP8(Encoding, name)                                                          \
  template <>                                                                                  \
  struct Native<Encoding> {                                                                    \
    static constexpr bool exists = true;                                                       \
    __device__ static uint16_t encode_pair(float first, float second) {                        \
      uint16_t bits;                                                                           \
      asm("cvt.rn.satfinite." name ".f32 %0, %2, %1;" : "=h"(bits) : "f"(first), "f"(second)); \
      return bits;                                                                             \
    }                                                                                          \
    __device__ static Pair decode_pair(uint16_t bits) {                                        \
      uint32_t halves;                                                                         \
      asm("cvt.rn.f16x2." name " %0, %1;" : "=r"(halves) : "h"(bits));                         \
      return Native<F16>::decode_pair(halves);                                                 \
    }                                                                                          \
    __device__ static uint8_t encode(float value) { return encode_pair(value, 0); }            \
    __device__ static float decode(uint8_t bits) { return decode_pair(bits).first; }           \
  }
PK_NATIVE_FP8(E4M3, "e4m3x2");
PK_NATIVE_FP8(E5M2, "e5m2x2");
#undef PK_NATIVE_FP8
#endif

}  // namespace pk::detail
