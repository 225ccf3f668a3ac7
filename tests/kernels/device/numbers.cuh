// Conversions between float and the narrow types, one at a time and as vectors.
#pragma once

#include <polykern/device.h>
#include <polykern/kernel.h>

static_assert(pk::float8_e4m3fn::max() == 448 && pk::float8_e4m3fnuz::max() == 240);
static_assert(pk::float8_e5m2::max() == 57344 && pk::half::max() == 65504);
static_assert(pk::bfloat16(1.5f).bits == 0x3fc0 && pk::half::from_bits(0xc000) == -2);

template <int N, class To, class From>
__global__ void convert_kernel(const From* from, To* to, int64_t size) {
  const int64_t at = (blockIdx.x * blockDim.x + threadIdx.x) * N;
  if (at < size) pk::store(to + at, pk::convert<To>(pk::load<N>(from + at)));
}

/// A `width` of 0 converts in host code, which then needs host arrays.
template <class To, class From>
void convert_as(const From* from, To* to, int64_t size, int width) {
  const pk::Launch config{.grid = pk::ceil_div(size, 256 * std::max(width, 1)), .block = 256};
  if (width == 1) return pk::launch<convert_kernel<1, To, From>>(config, from, to, size);
  if (width == 8) return pk::launch<convert_kernel<8, To, From>>(config, from, to, size);
  for (int64_t i = 0; i < size; ++i) to[i] = static_cast<To>(from[i]);
}

using Narrow = pk::OneOf<pk::half, pk::bfloat16, pk::float8_e4m3fn, pk::float8_e5m2,
                         pk::float8_e4m3fnuz, pk::float8_e5m2fnuz, pk::float8_e8m0fnu>;

void narrow(pk::In<float, 1> from, pk::Out<Narrow, 1> to, int width) {
  pk::dispatch(to, [&]<class T>() {
    convert_as(from.data(), static_cast<T*>(to.data()), from.size(), width);
  });
}
PK_EXPORT(narrow, "source", "out", "width");

void widen(pk::In<Narrow, 1> from, pk::Out<float, 1> to, int width) {
  pk::dispatch(from, [&]<class T>() {
    convert_as(static_cast<const T*>(from.data()), to.data(), from.size(), width);
  });
}
PK_EXPORT(widen, "source", "out", "width");

void requantize(pk::In<pk::bfloat16, 1> from, pk::Out<pk::fp8_e4m3, 1> to) {
  convert_as(from.data(), to.data(), from.size(), 8);
}
PK_EXPORT(requantize, "source", "out");

template <class T, int N, pk::Cache Loads, pk::Cache Stores>
__global__ void copy_kernel(const uint8_t* from, uint8_t* to) {
  const int at = threadIdx.x * N;
  pk::store<Stores>(reinterpret_cast<T*>(to) + at,
                    pk::load<N, Loads>(reinterpret_cast<const T*>(from) + at));
}

/// Copies with vectors of `bytes` bytes, and a different cache hint for each size.
void copy_vectors(pk::In<uint8_t, 1> from, pk::Out<uint8_t, 1> to, int bytes) {
  using enum pk::Cache;
  const pk::Launch config{.block = from.size() / bytes};
  const auto copy = [&]<class T, int N, pk::Cache Loads, pk::Cache Stores>() {
    if (bytes != N * sizeof(T)) return;
    pk::launch<copy_kernel<T, N, Loads, Stores>>(config, from.data(), to.data());
  };
  copy.operator()<uint8_t, 1, read_only, streaming>();
  copy.operator()<pk::fp8_e5m2, 2, streaming, streaming>();
  copy.operator()<pk::half, 2, read_only, normal>();
  copy.operator()<uint8_t, 8, read_only, streaming>();
  copy.operator()<float, 4, streaming, streaming>();
  copy.operator()<double, 4, normal, normal>();
}
PK_EXPORT(copy_vectors, "source", "out", "bytes");

__global__ void tail_kernel(const int16_t* from, int16_t* to, int loaded, int stored) {
  pk::store_first(to, pk::load_first<8>(from + 1, loaded), stored);
}

void copy_tail(pk::In<int16_t, 1> from, pk::InOut<int16_t, 1> to, int loaded, int stored) {
  pk::launch<tail_kernel>({}, from.data(), to.data(), loaded, stored);
}
PK_EXPORT(copy_tail, "source", "out", "loaded", "stored");

__global__ void math_kernel(pk::In<float, 1> in, pk::Out<float, 2> reals, pk::Out<int, 2> wholes) {
  const int t = threadIdx.x;
  const float x = in(t);
  reals(t, 0) = rsqrtf(x);
  reals(t, 1) = rcbrtf(x);
  reals(t, 2) = sinpif(x);
  reals(t, 3) = cospif(x);
  reals(t, 4) = normcdff(x);
  reals(t, 5) = __saturatef(x);
  reals(t, 6) = min(x, 2.0f);
  reals(t, 7) = max(2.0f, x);
  wholes(t, 0) = __float2int_rn(x);
  wholes(t, 1) = __float2int_rz(x);
  wholes(t, 2) = __float2int_rd(x);
  wholes(t, 3) = __float2int_ru(x);
}

void real_math(pk::In<float, 1> x, pk::Out<float, 2> reals, pk::Out<int, 2> wholes) {
  pk::launch<math_kernel>({.block = x.size()}, x, reals, wholes);
}
PK_EXPORT(real_math, "x", "reals", "wholes");
