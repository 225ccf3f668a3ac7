// The math and bit intrinsics that the C library lacks.
#pragma once

#include <math.h>

#include <cstdint>
#include <type_traits>

template <class A, class B>
  requires std::is_arithmetic_v<decltype(A() + B())>
constexpr auto min(A a, B b) {
  using T = decltype(a + b);
  return T(b) < T(a) || T(a) != T(a) ? T(b) : T(a);
}

template <class A, class B>
  requires std::is_arithmetic_v<decltype(A() + B())>
constexpr auto max(A a, B b) {
  using T = decltype(a + b);
  return T(b) > T(a) || T(a) != T(a) ? T(b) : T(a);
}

// Templates, so that a C library that has these functions wins.
#define PK_FALLBACK(name, expression) \
  template <class = void>             \
  double name(double x) {             \
    return expression;                \
  }                                   \
  template <class T>                  \
    requires std::is_same_v<T, float> \
  float name(T x) {                   \
    return name(double{x});           \
  }                                   \
  template <class = void>             \
  float name##f(float x) {            \
    return name(double{x});           \
  }
PK_FALLBACK(rsqrt, 1 / sqrt(x))
PK_FALLBACK(rcbrt, 1 / cbrt(x))
PK_FALLBACK(sinpi,
            sin(M_PI*(remainder(x, 1.0))) * (remainder(x, 2.0) == remainder(x, 1.0) ? 1 : -1))
PK_FALLBACK(cospi, sinpi(0.5 - fabs(remainder(x, 2.0))))
PK_FALLBACK(normcdf, erfc(-x* M_SQRT1_2) / 2)
#undef PK_FALLBACK

// Macros, as glibc declares these names for itself and does not export them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

namespace pk::cpu {

/// Keeps the compiler from fusing the operation that gave `value` with the next one.
template <class T>
T rounded(T value) {
  const volatile T stored = value;
  return stored;
}

/// A GPU's conversion of a whole number: it saturates, and NaN gives 0.
template <class Int>
Int saturate(double whole) {
  constexpr Int lowest = std::is_signed_v<Int> ? Int(Int{1} << (8 * sizeof(Int) - 1)) : 0;
  constexpr Int highest = ~lowest;
  return whole != whole             ? 0
         : whole <= double(lowest)  ? lowest
         : whole >= double(highest) ? highest
                                    : Int(whole);
}

}  // namespace pk::cpu

inline float __fadd_rn(float a, float b) { return pk::cpu::rounded(a + b); }
inline float __fsub_rn(float a, float b) { return pk::cpu::rounded(a - b); }
inline float __fmul_rn(float a, float b) { return pk::cpu::rounded(a * b); }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? min(x, 1.0f) : 0; }
inline double __dadd_rn(double a, double b) { return pk::cpu::rounded(a + b); }
inline double __dsub_rn(double a, double b) { return pk::cpu::rounded(a - b); }
inline double __dmul_rn(double a, double b) { return pk::cpu::rounded(a * b); }
inline double __ddiv_rn(double a, double b) { return a / b; }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline double __drcp_rn(double x) { return 1 / x; }
inline double __dsqrt_rn(double x) { return sqrt(x); }

#define PK_CONVERSIONS(Real, name, Int)                                                  \
  inline Int __##Real##2##name##_rn(Real x) { return pk::cpu::saturate<Int>(rint(x)); }  \
  inline Int __##Real##2##name##_rz(Real x) { return pk::cpu::saturate<Int>(trunc(x)); } \
  inline Int __##Real##2##name##_rd(Real x) { return pk::cpu::saturate<Int>(floor(x)); } \
  inline Int __##Real##2##name##_ru(Real x) { return pk::cpu::saturate<Int>(ceil(x)); }  \
  inline Real __##name##2##Real##_rn(Int x) { return static_cast<Real>(x); }
PK_CONVERSIONS(float, int, int)
PK_CONVERSIONS(float, uint, unsigned)
PK_CONVERSIONS(float, ll, long long)
PK_CONVERSIONS(float, ull, unsigned long long)
PK_CONVERSIONS(double, int, int)
PK_CONVERSIONS(double, uint, unsigned)
PK_CONVERSIONS(double, ll, long long)
PK_CONVERSIONS(double, ull, unsigned long long)
#undef PK_CONVERSIONS
inline float __double2float_rn(double x) { return static_cast<float>(x); }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __double2hiint(double x) { return static_cast<int>(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return static_cast<int>(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}
