// The language of CUDA and HIP kernels, for a plain C++ compiler.
#pragma once

// Kernels may use these without including them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "atomics.h"
#include "bits.h"
#include "math.h"
#include "thread.h"
#include "vectors.h"
#include "warp.h"

// A failed assert ends the launch, as on a GPU, and not the process. <assert.h> defines `assert`
// anew each time it is included, so the function behind it is what has to change.
#define __assert_fail pk_cpu_assert_fail
#include <assert.h>

#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __forceinline__ inline __attribute__((always_inline))
// Empty, because the standard library writes __attribute__((__noinline__)).
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block runs on one OS thread from start to end.
#define __shared__ thread_local

// Kernels write `__shared__ alignas(16) float tile[64]`. C++ allows no alignas after thread_local,
// but it does allow the attribute that means the same.
namespace pk::cpu {
template <class... T>
constexpr size_t alignment() {
  union Strictest {
    alignas(T...) char byte;
  };
  return alignof(Strictest);
}
template <size_t Bytes>
constexpr size_t alignment() {
  return Bytes ? Bytes : 1;
}
}  // namespace pk::cpu
#define alignas(...) __attribute__((aligned(::pk::cpu::alignment<__VA_ARGS__>())))

inline constexpr int warpSize = PK_BUILTIN_WARP_SIZE;

#define PK_SITE pk::cpu::Site site = pk::cpu::Site::current()
inline int __syncthreads_count(int vote, PK_SITE) { return pk::cpu::sync_block(site, vote); }
inline int __syncthreads_or(int vote, PK_SITE) { return __syncthreads_count(vote, site) != 0; }
inline int __syncthreads_and(int vote, PK_SITE) { return __syncthreads_count(!vote, site) == 0; }
inline void __syncthreads(PK_SITE) { __syncthreads_count(false, site); }
#undef PK_SITE

[[noreturn]] inline void __trap() { pk::cpu::trap(); }

/// Counts nanoseconds. Loops wait on it, so it lets other threads run.
inline long long clock64() {
  pk::cpu::poll();
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ll + now.tv_nsec;
}

// Cache hints mean nothing here.
#define PK_LOAD(name)        \
  template <class T>         \
  T name(const T* address) { \
    return *address;         \
  }
#define PK_STORE(name)                                   \
  template <class T>                                     \
  void name(T* address, std::type_identity_t<T> value) { \
    *address = value;                                    \
  }
PK_LOAD(__ldg)
PK_LOAD(__ldca)
PK_LOAD(__ldcg)
PK_LOAD(__ldcs)
PK_LOAD(__ldlu)
PK_STORE(__stwb)
PK_STORE(__stcg)
PK_STORE(__stcs)
PK_STORE(__stwt)
#undef PK_LOAD
#undef PK_STORE
