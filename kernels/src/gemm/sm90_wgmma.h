// Hopper's warpgroup tensor instruction, wgmma, for every width that is a multiple of 16.
//
// A step takes four instructions, each over 32 bytes of the sum. They multiply 64 lines of the left
// operand by `N` of the right one, into `N / 2` registers of each thread.
#pragma once

#include "gemm/sm90_ptx.h"

namespace pk::kernels::gemm {

// An instruction's text lists each of its registers, which a template cannot do.
#define PK_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define PK_NAMES_32 PK_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define PK_NAMES_48 PK_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define PK_NAMES_64 PK_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define PK_NAMES_80 PK_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define PK_NAMES_96 PK_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define PK_NAMES_112 PK_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define PK_NAMES_128 PK_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define PK_NAMES_144 PK_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define PK_NAMES_160 PK_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define PK_NAMES_176 PK_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define PK_NAMES_192 PK_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define PK_NAMES_208 PK_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define PK_NAMES_224 PK_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define PK_NAMES_240 PK_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define PK_NAMES_256 PK_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define PK_EIGHT(i)                                                                           \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
      "+f"(d[i + 6]), "+f"(d[i + 7])
#define PK_SUMS_16 PK_EIGHT(0)
#define PK_SUMS_32 PK_SUMS_16, PK_EIGHT(8)
#define PK_SUMS_48 PK_SUMS_32, PK_EIGHT(16)
#define PK_SUMS_64 PK_SUMS_48, PK_EIGHT(24)
#define PK_SUMS_80 PK_SUMS_64, PK_EIGHT(32)
#define PK_SUMS_96 PK_SUMS_80, PK_EIGHT(40)
#define PK_SUMS_112 PK_SUMS_96, PK_EIGHT(48)
#define PK_SUMS_128 PK_SUMS_112, PK_EIGHT(56)
#define PK_SUMS_144 PK_SUMS_128, PK_EIGHT(64)
#define PK_SUMS_160 PK_SUMS_144, PK_EIGHT(72)
#define PK_SUMS_176 PK_SUMS_160, PK_EIGHT(80)
#define PK_SUMS_192 PK_SUMS_176, PK_EIGHT(88)
#define PK_SUMS_208 PK_SUMS_192, PK_EIGHT(96)
#define PK_SUMS_224 PK_SUMS_208, PK_EIGHT(104)
#define PK_SUMS_240 PK_SUMS_224, PK_EIGHT(112)
#define PK_SUMS_256 PK_SUMS_240, PK_EIGHT(120)

// The high half says that 8 lines take 1024 bytes, and are swizzled as TMA leaves them.
#define PK_BEGIN(left, right)                                                     \
  "{.reg .b32 l, r; .reg .b64 dl, dr; mov.b32 l, %" #left "; mov.b32 r, %" #right \
  "; wgmma.fence.sync.aligned;"
#define PK_WGMMA(n, types, flags)                             \
  "mov.b64 dl, {l, 0x40000040}; mov.b64 dr, {r, 0x40000040};" \
  "wgmma.mma_async.sync.aligned.m64n" #n types " {" PK_NAMES_##n "}, dl, dr, " flags ";"
// The next 32 bytes of each line are 2 units on, and if it is transposed, the next 16 lines 128.
#define PK_NEXT(left_transposed, right_transposed) \
  "mad.lo.u32 l, " left_transposed                 \
  ", 126, l; add.u32 l, l, 2;"                     \
  "mad.lo.u32 r, " right_transposed ", 126, r; add.u32 r, r, 2;"
#define PK_THRICE(text) text text text
#define PK_END(pending) \
  "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned " #pending ";}"

#define PK_ADD_AS(Type, types, n, left, right, lt, rt)                                             \
  if constexpr (N == n && std::is_same_v<T, Type>)                                                 \
  asm volatile(PK_BEGIN(left, right) PK_WGMMA(n, types, "1, 1, 1, " lt ", " rt)                    \
                   PK_THRICE(PK_NEXT(lt, rt) PK_WGMMA(n, types, "1, 1, 1, " lt ", " rt)) PK_END(1) \
               : PK_SUMS_##n                                                                       \
               : "r"(l), "r"(r), "n"(int{LeftTransposed}), "n"(int{RightTransposed})               \
               : "memory")
#define PK_ADD(n, left, right, lt, rt)                                        \
  PK_ADD_AS(bfloat16, "k16.f32.bf16.bf16", n, left, right, "%" #lt, "%" #rt); \
  PK_ADD_AS(half, "k16.f32.f16.f16", n, left, right, "%" #lt, "%" #rt)

/// Starts to add a step of a 16-bit type to `d`, and waits for the step before it.
template <class T, int N, bool LeftTransposed, bool RightTransposed>
__device__ void start_step(float* d, uint32_t l, uint32_t r) {
  PK_ADD(16, 8, 9, 10, 11);
  PK_ADD(32, 16, 17, 18, 19);
  PK_ADD(48, 24, 25, 26, 27);
  PK_ADD(64, 32, 33, 34, 35);
  PK_ADD(80, 40, 41, 42, 43);
  PK_ADD(96, 48, 49, 50, 51);
  PK_ADD(112, 56, 57, 58, 59);
  PK_ADD(128, 64, 65, 66, 67);
  PK_ADD(144, 72, 73, 74, 75);
  PK_ADD(160, 80, 81, 82, 83);
  PK_ADD(176, 88, 89, 90, 91);
  PK_ADD(192, 96, 97, 98, 99);
  PK_ADD(208, 104, 105, 106, 107);
  PK_ADD(224, 112, 113, 114, 115);
  PK_ADD(240, 120, 121, 122, 123);
  PK_ADD(256, 128, 129, 130, 131);
}

/// Keeps the compiler from moving arithmetic on `d` across this point.
template <int N>
__device__ void pin(float* d) {
#pragma unroll
  for (int i = 0; i < N / 2; i += 8) asm volatile("" : PK_EIGHT(i));
}

template <int N>
__device__ void finish_steps(float* d) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin<N>(d);
}

// The first instruction ignores `d`. If the assembler could see that, it would move each part to
// other registers, and spill.
#define PK_SET_AS(Type, types, n, left, right)                                              \
  if constexpr (N == n && std::is_same_v<T, Type>)                                          \
  asm volatile(PK_BEGIN(left, right) ".reg .pred never; setp.eq.u32 never, l, r;" PK_WGMMA( \
                   n, types, "never, 1, 1")                                                 \
                   PK_THRICE(PK_NEXT("0", "0") PK_WGMMA(n, types, "1, 1, 1")) PK_END(0)     \
               : PK_SUMS_##n                                                                \
               : "r"(l), "r"(r)                                                             \
               : "memory")
#define PK_SET(n, left, right)                              \
  PK_SET_AS(fp8_e4m3, "k32.f32.e4m3.e4m3", n, left, right); \
  PK_SET_AS(fp8_e5m2, "k32.f32.e5m2.e5m2", n, left, right)

/// Sets `d` to one step of an FP8 type.
template <class T, int N>
__device__ void whole_step(float* d, uint32_t l, uint32_t r) {
  PK_SET(16, 8, 9);
  PK_SET(32, 16, 17);
  PK_SET(48, 24, 25);
  PK_SET(64, 32, 33);
  PK_SET(80, 40, 41);
  PK_SET(96, 48, 49);
  PK_SET(112, 56, 57);
  PK_SET(128, 64, 65);
}

}  // namespace pk::kernels::gemm
