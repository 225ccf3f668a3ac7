// NVLS: loads that an NVSwitch sums over all ranks, and stores that it sends to all.
#pragma once

#include <polykern/device.h>

namespace pk::kernels {

/// Asks the compiler of the code that runs, rather than the table of targets.
__device__ inline bool runs_fp8_multimem() {
#if __CUDA_ARCH__ >= 1000 && \
    (defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FAMILY_SPECIFIC__))
  return true;
#else
  return false;
#endif
}

using Packet = Vec<uint32_t, 4>;

/// The instructions that sum `T` in `Acc`. They move a packet at a multicast address.
template <class T, class Acc>
struct Multimem {
  static constexpr bool exists = false;
};

#if PK_SM >= 90
struct MultimemBase {
  static constexpr bool exists = true;

  __device__ static void store(char* address, const Packet& packet) {
    asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address),
                 "r"(packet[0]), "r"(packet[1]), "r"(packet[2]), "r"(packet[3])
                 : "memory");
  }
  /// Orders accesses through a multicast address with those through an ordinary one.
  __device__ static void fence() { asm volatile("fence.proxy.alias;" ::: "memory"); }
};

// The type is part of an instruction's text, which a template cannot supply.
#define PK_MULTIMEM(T, Acc, suffix)                                                              \
  template <>                                                                                    \
  struct Multimem<T, Acc> : MultimemBase {                                                       \
    __device__ static Packet sum(const char* address) {                                          \
      Packet sum;                                                                                \
      asm volatile("multimem.ld_reduce.relaxed.sys.global.add" suffix " {%0, %1, %2, %3}, [%4];" \
                   : "=r"(sum[0]), "=r"(sum[1]), "=r"(sum[2]), "=r"(sum[3])                      \
                   : "l"(address)                                                                \
                   : "memory");                                                                  \
      return sum;                                                                                \
    }                                                                                            \
  }
PK_MULTIMEM(float, float, ".v4.f32");
PK_MULTIMEM(half, half, ".v4.f16x2");
PK_MULTIMEM(half, float, ".acc::f32.v4.f16x2");
PK_MULTIMEM(bfloat16, bfloat16, ".v4.bf16x2");
PK_MULTIMEM(bfloat16, float, ".acc::f32.v4.bf16x2");
#if PK_SM >= 100 && PK_SM_FAMILY_SPECIFIC
PK_MULTIMEM(fp8_e4m3, fp8_e4m3, ".v4.e4m3x4");
PK_MULTIMEM(fp8_e4m3, half, ".acc::f16.v4.e4m3x4");
PK_MULTIMEM(fp8_e5m2, fp8_e5m2, ".v4.e5m2x4");
PK_MULTIMEM(fp8_e5m2, half, ".acc::f16.v4.e5m2x4");
#endif
#undef PK_MULTIMEM
#endif

}  // namespace pk::kernels
