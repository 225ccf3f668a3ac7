// Element types: their DLPack codes, their names and their C++ types.
#pragma once

#include <polykern/abi.h>
#include <polykern/numbers.h>

#include <string>
#include <string_view>
#include <type_traits>

constexpr bool operator==(pk_dtype a, pk_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
constexpr bool operator!=(pk_dtype a, pk_dtype b) { return !(a == b); }

namespace pk {

using DType = pk_dtype;

namespace detail {

struct NamedDType {
  std::string_view name;
  DType dtype;
};

inline constexpr NamedDType dtypes[] = {
    {"bool", {6, 8, 1}},
    {"int8", {0, 8, 1}},
    {"int16", {0, 16, 1}},
    {"int32", {0, 32, 1}},
    {"int64", {0, 64, 1}},
    {"uint8", {1, 8, 1}},
    {"uint16", {1, 16, 1}},
    {"uint32", {1, 32, 1}},
    {"uint64", {1, 64, 1}},
    {"float16", {2, 16, 1}},
    {"float32", {2, 32, 1}},
    {"float64", {2, 64, 1}},
    {"bfloat16", {4, 16, 1}},
    {"complex64", {5, 64, 1}},
    {"complex128", {5, 128, 1}},
    {"float8_e4m3fn", {10, 8, 1}},
    {"float8_e4m3fnuz", {11, 8, 1}},
    {"float8_e5m2", {12, 8, 1}},
    {"float8_e5m2fnuz", {13, 8, 1}},
    {"float8_e8m0fnu", {14, 8, 1}},
    {"float4_e2m1fn_x2", {17, 4, 2}},
};

}  // namespace detail

/// The dtype of that name, or one of 0 bits.
constexpr DType dtype_named(std::string_view name) {
  for (const auto& row : detail::dtypes) {
    if (row.name == name) return row.dtype;
  }
  return {};
}

/// The name that NumPy and PyTorch use, or an empty one.
constexpr std::string_view name_of(DType dtype) {
  for (const auto& row : detail::dtypes) {
    if (row.dtype == dtype) return row.name;
  }
  return {};
}

constexpr size_t size_of(DType dtype) { return (size_t{dtype.bits} * dtype.lanes + 7) / 8; }

namespace detail {

template <class T>
constexpr DType builtin_dtype() {
  static_assert(std::is_arithmetic_v<T>, "specialise pk::dtype_of for this element type");
  constexpr uint8_t code = std::is_same_v<T, bool>       ? 6
                           : std::is_floating_point_v<T> ? 2
                           : std::is_signed_v<T>         ? 0
                                                         : 1;
  return {code, 8 * sizeof(T), 1};
}

}  // namespace detail

/// Specialise this to use another type, such as `__half`, as an array's element.
template <class T>
inline constexpr DType dtype_of = detail::builtin_dtype<T>();
template <>
inline constexpr DType dtype_of<half> = dtype_named("float16");
template <>
inline constexpr DType dtype_of<bfloat16> = dtype_named("bfloat16");
template <>
inline constexpr DType dtype_of<float8_e4m3fn> = dtype_named("float8_e4m3fn");
template <>
inline constexpr DType dtype_of<float8_e4m3fnuz> = dtype_named("float8_e4m3fnuz");
template <>
inline constexpr DType dtype_of<float8_e5m2> = dtype_named("float8_e5m2");
template <>
inline constexpr DType dtype_of<float8_e5m2fnuz> = dtype_named("float8_e5m2fnuz");
template <>
inline constexpr DType dtype_of<float8_e8m0fnu> = dtype_named("float8_e8m0fnu");

}  // namespace pk

inline std::string to_string(pk_dtype dtype) {
  if (auto name = pk::name_of(dtype); !name.empty()) return std::string(name);
  return "DLPack type " + std::to_string(dtype.code) + " of " + std::to_string(dtype.bits) +
         " bits";
}
