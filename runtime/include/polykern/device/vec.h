// Short vectors: wide loads and stores, and conversions that do two elements per instruction.
#pragma once

#include <polykern/target.h>

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace pk {
namespace detail {

#if PK_HIP
using Word8 = uint32_t __attribute__((ext_vector_type(2)));
using Word16 = uint32_t __attribute__((ext_vector_type(4)));
#else
using Word8 = uint2;
using Word16 = uint4;
#endif

/// The type that one instruction moves.
template <int Bytes>
using Word = std::conditional_t<
    Bytes <= 2, std::conditional_t<Bytes == 1, uint8_t, uint16_t>,
    std::conditional_t<Bytes == 4, uint32_t, std::conditional_t<Bytes == 8, Word8, Word16>>>;

}  // namespace detail

/// `N` elements in registers; `Vec<T, N>{}` is all zeros.
/// In memory it is aligned to its size, or to 16 bytes if it is larger.
template <class T, int N>
struct Vec {
  static_assert(N > 0 && (N * sizeof(T) & (N * sizeof(T) - 1)) == 0,
                "a vector's size in bytes is a power of two");
  static constexpr int size = N;
  static constexpr int alignment = N * sizeof(T) < 16 ? N * sizeof(T) : 16;
  using Word = detail::Word<alignment>;
  static constexpr int word_count = N * sizeof(T) / alignment;

  // Without `words`, nvcc spreads narrow elements over a register each.
  union {
    T items[N];
    Word words[word_count];
  };

  Vec() = default;
  template <std::convertible_to<T>... Item>
    requires(sizeof...(Item) == N)
  PK_HOST_DEVICE constexpr Vec(Item... given) : items{given...} {}

  PK_HOST_DEVICE constexpr T& operator[](int index) { return items[index]; }
  PK_HOST_DEVICE constexpr const T& operator[](int index) const { return items[index]; }
};

using detail::bit_cast;

/// A hint for the caches. Any but `normal` needs an address in global memory.
enum class Cache {
  normal,
  streaming,  ///< The data will not be used again soon.
  read_only,  ///< Loads only: it is read once, and nobody writes it while the kernel runs.
};

namespace detail {

/// A GPU faults on a misaligned access, so the cpu targets do too.
template <class W>
__device__ void require_aligned([[maybe_unused]] const void* address) {
#if PK_CPU
  if (reinterpret_cast<uintptr_t>(address) % sizeof(W)) cpu::misaligned(address, sizeof(W));
#endif
}

template <Cache Hint, class W>
__device__ W load_word(const W* address) {
#if PK_CUDA
  if constexpr (Hint == Cache::streaming) return __ldcs(address);
  if constexpr (Hint == Cache::read_only) return __ldg(address);
#elif PK_HIP
  if constexpr (Hint != Cache::normal) return __builtin_nontemporal_load(address);
#endif
  return *address;
}

template <Cache Hint, class W>
__device__ void store_word(W* address, W word) {
  static_assert(Hint != Cache::read_only, "Cache::read_only is for loads");
#if PK_CUDA
  if constexpr (Hint == Cache::streaming) return __stcs(address, word);
#elif PK_HIP
  if constexpr (Hint == Cache::streaming) return __builtin_nontemporal_store(word, address);
#endif
  *address = word;
}

template <class T>
struct Pairs : Native<T> {};
template <class Encoding>
struct Pairs<Float<Encoding>> : Native<Encoding> {};

}  // namespace detail

/// Reads `N` elements from an address that is a multiple of `Vec<T, N>::alignment`.
template <int N, Cache Hint = Cache::normal, class T>
__device__ Vec<T, N> load(const T* address) {
  using Word = typename Vec<T, N>::Word;
  detail::require_aligned<Word>(address);
  Vec<T, N> values;
#pragma unroll
  for (int i = 0; i < values.word_count; ++i) {
    values.words[i] = detail::load_word<Hint>(reinterpret_cast<const Word*>(address) + i);
  }
  return values;
}

/// Writes to an address that is a multiple of `Vec<T, N>::alignment`.
template <Cache Hint = Cache::normal, class T, int N>
__device__ void store(T* address, const Vec<T, N>& values) {
  using Word = typename Vec<T, N>::Word;
  detail::require_aligned<Word>(address);
#pragma unroll
  for (int i = 0; i < values.word_count; ++i) {
    detail::store_word<Hint>(reinterpret_cast<Word*>(address) + i, values.words[i]);
  }
}

/// For tails and unaligned data: reads at most `count` elements one by one. The rest are zero.
template <int N, class T>
__device__ Vec<T, N> load_first(const T* address, int64_t count) {
  Vec<T, N> values{};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) values[i] = address[i];
  }
  return values;
}

/// Writes at most `count` elements one by one.
template <class T, int N>
__device__ void store_first(T* address, const Vec<T, N>& values, int64_t count) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) address[i] = values[i];
  }
}

/// Converts each element as a cast would. To or from a narrow float, that is by way of `float`.
template <class To, class From, int N>
__device__ Vec<To, N> convert(const Vec<From, N>& values) {
  if constexpr (std::is_same_v<To, From>) {
    return values;
  } else if constexpr (N > 1 && std::is_same_v<To, float> && detail::Pairs<From>::exists) {
    const auto pairs = bit_cast<Vec<detail::Word<2 * sizeof(From)>, N / 2>>(values);
    Vec<float, N> wide;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const detail::Pair pair = detail::Pairs<From>::decode_pair(pairs[i]);
      wide[2 * i] = pair.first;
      wide[2 * i + 1] = pair.second;
    }
    return wide;
  } else if constexpr (N > 1 && detail::Pairs<To>::exists) {
    const Vec<float, N> wide = convert<float>(values);
    Vec<detail::Word<2 * sizeof(To)>, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      pairs[i] = detail::Pairs<To>::encode_pair(wide[2 * i], wide[2 * i + 1]);
    }
    return bit_cast<Vec<To, N>>(pairs);
  } else {
    Vec<To, N> converted;
#pragma unroll
    for (int i = 0; i < N; ++i) converted[i] = static_cast<To>(values[i]);
    return converted;
  }
}

}  // namespace pk
