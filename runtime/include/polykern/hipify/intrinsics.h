// CUDA's device functions and bfloat16 names that HIP lacks. They are templates, so that a HIP
// which has gained one wins.
#pragma once

#include <hip/hip_bf16.h>
#include <polykern/target.h>

using __nv_bfloat16 = __hip_bfloat16;
using __nv_bfloat162 = __hip_bfloat162;
using __nv_bfloat16_raw = __hip_bfloat16_raw;
using __nv_bfloat162_raw = __hip_bfloat162_raw;
using nv_bfloat16 = __hip_bfloat16;
using nv_bfloat162 = __hip_bfloat162;

template <int = 0>
PK_HOST_DEVICE __hip_bfloat16 __float2bfloat16_rn(float value) {
  return __float2bfloat16(value);
}
template <int = 0>
PK_HOST_DEVICE __hip_bfloat162 __floats2bfloat162_rn(float low, float high) {
  return {__float2bfloat16(low), __float2bfloat16(high)};
}
template <int = 0>
PK_HOST_DEVICE __hip_bfloat162 __float2bfloat162_rn(float value) {
  return __floats2bfloat162_rn(value, value);
}
template <int = 0>
PK_HOST_DEVICE __hip_bfloat162 make_bfloat162(__hip_bfloat16 low, __hip_bfloat16 high) {
  return {low, high};
}

template <int = 0>
[[noreturn]] __device__ void __trap() {
  __builtin_trap();
}

/// CUDA promises no more than a pause of up to twice that long.
template <int = 0>
__device__ void __nanosleep(unsigned nanoseconds) {
  if (nanoseconds >= 64) __builtin_amdgcn_s_sleep(1);
}

template <class Word>
  requires std::is_integral_v<Word>
__device__ Word __dp4a(Word a, Word b, std::type_identity_t<Word> sum) {
  using Byte = std::conditional_t<std::is_signed_v<Word>, int8_t, uint8_t>;
  for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
  return sum;
}

// Cache hints, which a load or store may ignore. __ldcg and __ldcv are left out: sources count on
// them to see other blocks' writes.
#define PK_LOAD(name)                   \
  template <class T>                    \
  __device__ T name(const T* address) { \
    return *address;                    \
  }
#define PK_STORE(name)                                              \
  template <class T>                                                \
  __device__ void name(T* address, std::type_identity_t<T> value) { \
    *address = value;                                               \
  }
PK_LOAD(__ldca)
PK_LOAD(__ldcs)
PK_LOAD(__ldlu)
PK_STORE(__stwb)
PK_STORE(__stcs)
#undef PK_LOAD
#undef PK_STORE
