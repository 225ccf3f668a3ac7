// float4, make_int2, dim3 and the other vector types, with CUDA's sizes and alignments.
#pragma once

#define PK_VECTORS(name, T)                                                     \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                         \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

PK_VECTORS(char, signed char)
PK_VECTORS(uchar, unsigned char)
PK_VECTORS(short, short)
PK_VECTORS(ushort, unsigned short)
PK_VECTORS(int, int)
PK_VECTORS(uint, unsigned)
PK_VECTORS(long, long)
PK_VECTORS(ulong, unsigned long)
PK_VECTORS(longlong, long long)
PK_VECTORS(ulonglong, unsigned long long)
PK_VECTORS(float, float)
PK_VECTORS(double, double)
#undef PK_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
