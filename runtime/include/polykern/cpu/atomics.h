// Atomics and fences. One that changes nothing may be a spin loop's, so it lets others run.
#pragma once

#include <cstring>
#include <type_traits>

#include "thread.h"

namespace pk::cpu {

template <class T>
using Same = std::type_identity_t<T>;

template <class T>
bool same_bits(const T& a, const T& b) {
  return std::memcmp(&a, &b, sizeof(T)) == 0;
}

/// Replaces `*address` with `change(*address)` and returns the old value.
template <class T>
T update(T* address, auto change) {
  T old, next;
  __atomic_load(address, &old, __ATOMIC_ACQUIRE);
  do {
    next = static_cast<T>(change(old));
    if (same_bits(old, next)) return poll(), old;
  } while (
      !__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE));
  return old;
}

template <class T>
T add(T* address, T value) {
  if constexpr (std::is_integral_v<T>) {
    if (value != 0) return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
  }
  return update(address, [=](T old) { return old + value; });
}

}  // namespace pk::cpu

// All scopes are the whole machine here.
#define PK_ATOMIC_IN(name, result)             \
  template <class T>                           \
  T name(T* address, pk::cpu::Same<T> value) { \
    return result;                             \
  }
#define PK_ATOMIC(name, result) \
  PK_ATOMIC_IN(name, result) PK_ATOMIC_IN(name##_block, result) PK_ATOMIC_IN(name##_system, result)
#define PK_UPDATE(name, next) \
  PK_ATOMIC(name, pk::cpu::update(address, [=]([[maybe_unused]] T old) { return next; }))

PK_ATOMIC(atomicAdd, pk::cpu::add(address, value))
PK_ATOMIC(atomicSub, pk::cpu::add(address, T(0 - value)))
PK_UPDATE(atomicExch, value)
PK_UPDATE(atomicMin, value < old ? value : old)
PK_UPDATE(atomicMax, value > old ? value : old)
PK_UPDATE(atomicAnd, (old & value))
PK_UPDATE(atomicOr, old | value)
PK_UPDATE(atomicXor, old ^ value)
PK_UPDATE(atomicInc, old >= value ? 0 : old + 1)
PK_UPDATE(atomicDec, old == 0 || old > value ? value : old - 1)
#undef PK_UPDATE
#undef PK_ATOMIC
#undef PK_ATOMIC_IN

template <class T>
T atomicCAS(T* address, pk::cpu::Same<T> expected, pk::cpu::Same<T> value) {
  return pk::cpu::update(address,
                         [=](T old) { return pk::cpu::same_bits(old, expected) ? value : old; });
}
#define atomicCAS_block atomicCAS
#define atomicCAS_system atomicCAS

inline void __threadfence_block() { pk::cpu::poll(); }
inline void __threadfence() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  pk::cpu::poll();
}
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { pk::cpu::poll(); }
