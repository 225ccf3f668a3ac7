// The 16-bit and 8-bit floating-point types, the same for host and device code of every vendor.
#pragma once

#include <cstdint>

#if defined(__CUDACC__) || defined(__HIP__)
#define PK_HOST_DEVICE __attribute__((host)) __attribute__((device))
#else
#define PK_HOST_DEVICE
#endif

namespace pk {
namespace detail {

template <class To, class From>
PK_HOST_DEVICE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

/// What a format does with its top exponent and its negative zero.
enum class Specials {
  ieee,  ///< infinities and NaNs
  fn,    ///< no infinity; all ones is NaN
  fnuz,  ///< no infinity; the pattern of -0 is NaN
};

/// Portable conversions for a format of a sign, an exponent and `Mantissa` bits.
template <class Word, int Mantissa, int Bias, Specials Kind>
struct Format {
  using Bits = Word;
  static constexpr int width = 8 * sizeof(Word), dropped = 23 - Mantissa;
  static constexpr uint32_t sign = 1u << (width - 1);
  static constexpr uint32_t infinity = sign - (1u << Mantissa);
  static constexpr uint32_t nan = Kind == Specials::fnuz ? sign : sign - 1;
  static constexpr uint32_t largest = (Kind == Specials::ieee ? infinity : nan) - 1;
  static constexpr uint32_t rebias = uint32_t{127 - Bias} << 23;

  PK_HOST_DEVICE static constexpr Bits encode(float value) {
    const uint32_t word = bit_cast<uint32_t>(value), size = word & 0x7fffffff;
    if (size > 0x7f800000) return static_cast<Bits>(nan);
    uint32_t code = (size - rebias + (1u << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
    if (Bias != 127 && size < rebias + (1u << 23)) {
      // Adding a float whose last place is one subnormal step lets the adder do the rounding.
      constexpr uint32_t anchor = rebias + ((dropped + 1u) << 23);
      code = bit_cast<uint32_t>(bit_cast<float>(size) + bit_cast<float>(anchor)) - anchor;
    }
    constexpr uint32_t overflow = width == 8 ? largest : infinity;
    code = code < overflow ? code : overflow;
    if (Kind == Specials::fnuz && code == 0) return 0;
    return static_cast<Bits>(code | (word >> (32 - width) & sign));
  }

  PK_HOST_DEVICE static constexpr float decode(Bits bits) {
    const uint32_t code = bits & (sign - 1), negative = (bits & sign) << (32 - width);
    if (Bias == 127) return bit_cast<float>(negative | code << dropped);
    if (Kind == Specials::fnuz && bits == nan) return bit_cast<float>(0x7fc00000u);
    uint32_t size = (code << dropped) + rebias;
    if (code > largest) {
      size = Kind == Specials::ieee && code == infinity ? 0x7f800000 : 0x7fc00000;
    } else if (code < 1u << Mantissa) {
      const float smallest_normal = bit_cast<float>(rebias + (1u << 23));
      size = bit_cast<uint32_t>(bit_cast<float>(size + (1u << 23)) - smallest_normal);
    }
    return bit_cast<float>(negative | size);
  }
};

struct F16 : Format<uint16_t, 10, 15, Specials::ieee> {};
struct BF16 : Format<uint16_t, 7, 127, Specials::ieee> {};
struct E4M3 : Format<uint8_t, 3, 7, Specials::fn> {};
struct E5M2 : Format<uint8_t, 2, 15, Specials::ieee> {};
struct E4M3Fnuz : Format<uint8_t, 3, 8, Specials::fnuz> {};
struct E5M2Fnuz : Format<uint8_t, 2, 16, Specials::fnuz> {};

/// A bare exponent: the powers of two from 2^-127 to 2^127, and NaN.
struct E8M0 {
  using Bits = uint8_t;
  static constexpr uint32_t nan = 0xff, largest = 0xfe;

  PK_HOST_DEVICE static constexpr Bits encode(float value) {
    const uint32_t word = bit_cast<uint32_t>(value), size = word & 0x7fffffff;
    if (size > 0x7f800000 || word > 0x80000000) return nan;
    if (size < 0x600000) return 0;  // nearer to 2^-127, a subnormal float, than to 2^-126
    const uint32_t code = (size + 0x400000) >> 23;
    return static_cast<Bits>(code < largest ? code : largest);
  }

  PK_HOST_DEVICE static constexpr float decode(Bits bits) {
    return bit_cast<float>(bits == nan ? 0x7fc00000 : bits ? uint32_t{bits} << 23 : 0x400000);
  }
};

/// Two conversions at once; the first value of a pair sits in the low bits.
struct Pair {
  float first, second;
};

/// Specialised, on the device pass, for each format that the GPU converts itself.
template <class Encoding>
struct Native {
  static constexpr bool exists = false;
};

}  // namespace detail
}  // namespace pk

#if defined(__CUDA_ARCH__)
#include "device/cuda_numbers.h"
#elif defined(__HIP_DEVICE_COMPILE__)
#include "device/hip_numbers.h"
#endif

namespace pk {

/// A narrow float. It widens to `float` implicitly, so arithmetic happens in `float`.
/// Narrowing is explicit and rounds to nearest even; 8-bit types saturate, 16-bit ones overflow
/// to infinity, and NaN stays NaN.
template <class Encoding>
struct Float {
  using Bits = typename Encoding::Bits;
  Bits bits;

  Float() = default;
  PK_HOST_DEVICE constexpr explicit Float(float value) : bits(encode(value)) {}

  PK_HOST_DEVICE constexpr operator float() const {
    if constexpr (detail::Native<Encoding>::exists) {
      if (!__builtin_is_constant_evaluated()) return detail::Native<Encoding>::decode(bits);
    }
    return Encoding::decode(bits);
  }

  PK_HOST_DEVICE static constexpr Float from_bits(Bits bits) {
    Float number{};
    number.bits = bits;
    return number;
  }

  /// The largest finite value.
  PK_HOST_DEVICE static constexpr float max() { return Encoding::decode(Encoding::largest); }

 private:
  PK_HOST_DEVICE static constexpr Bits encode(float value) {
    if constexpr (detail::Native<Encoding>::exists) {
      if (!__builtin_is_constant_evaluated()) return detail::Native<Encoding>::encode(value);
    }
    return Encoding::encode(value);
  }
};

using half = Float<detail::F16>;
using bfloat16 = Float<detail::BF16>;
using float8_e4m3fn = Float<detail::E4M3>;
using float8_e5m2 = Float<detail::E5M2>;
using float8_e4m3fnuz = Float<detail::E4M3Fnuz>;
using float8_e5m2fnuz = Float<detail::E5M2Fnuz>;
using float8_e8m0fnu = Float<detail::E8M0>;

}  // namespace pk
