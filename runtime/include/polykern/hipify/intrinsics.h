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

template <class Word, class = std::enable_if_t<std::is_integral_v<Word>>>
__device__ Word __dp4a(Word a, Word b, std::remove_cv_t<Word> sum) {
  using Byte = std::conditional_t<std::is_signed_v<Word>, int8_t, uint8_t>;
  for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
  return sum;
}

/// Sources count on it to see other blocks' writes, so it must pass the compute unit's cache.
template <class T>
__device__ T __ldcg(const T* address) {
  using Word = std::conditional_t<alignof(T) % 4 == 0, uint32_t, uint8_t>;
  Word words[sizeof(T) / sizeof(Word)];
  const Word* from = reinterpret_cast<const Word*>(address);
  for (Word& word : words)
    word = __hip_atomic_load(from++, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  T value;
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

// The other cache hints may be ignored.
#define PK_LOAD(name)                   \
  template <class T>                    \
  __device__ T name(const T* address) { \
    return *address;                    \
  }
#define PK_STORE(name)                                          \
  template <class T>                                            \
  __device__ void name(T* address, std::remove_cv_t<T> value) { \
    *address = value;                                           \
  }
PK_LOAD(__ldca)
PK_LOAD(__ldcs)
PK_LOAD(__ldlu)
PK_STORE(__stwb)
PK_STORE(__stcg)
PK_STORE(__stcs)
#undef PK_LOAD
#undef PK_STORE
