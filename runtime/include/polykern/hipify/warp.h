// CUDA's warp functions. A 64-lane wave runs two CUDA warps, one in each half, so a 32-bit mask
// means what it does on NVIDIA. What could mean either a warp or a wave does not compile.
#pragma once

#include <polykern/device/warp.h>

namespace pk::hipify {

/// The first lane of this thread's 32, within the wave.
__device__ inline int first() { return lane() & 32; }

/// A CUDA mask, as lanes of the wave.
struct Lanes {
  template <class Mask>
  __device__ Lanes(Mask mask) : bits(LaneMask{static_cast<unsigned>(mask)} << first()) {
    static_assert(sizeof(Mask) <= 4 || warp_size == 32,
                  "HIPIFY gives a warp 32 lanes, and this mask has 64 bits. If the source knows "
                  "64-lane waves, define PK_HIPIFY_NATIVE_WARPS");
  }

  LaneMask bits;
};

// A wave's lanes run in step, so AMD needs no mask to bring them together.
#if PK_HIP
#define PK_WAVE(function, lanes, ...) function(__VA_ARGS__)
#else
#define PK_WAVE(function, lanes, ...) function##_sync(lanes.bits, __VA_ARGS__)
#endif

__device__ inline unsigned ballot(Lanes lanes, bool vote) {
  return static_cast<unsigned>((PK_WAVE(__ballot, lanes, vote) & lanes.bits) >> first());
}

/// Only a source that counts on 64 lanes reaches past 32, and it would get the wrong lane.
__device__ inline void stay_in_warp(unsigned distance, int width) {
  if (warp_size == 64 && (distance >= 32 || width > 32)) __trap();
}

/// A shuffle returns what arithmetic would make of its value, as CUDA's overloads do.
template <class T>
using Promoted = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int, T>;

}  // namespace pk::hipify

#define PK_REQUIRE_CLEAR(Allowed)                                                                 \
  static_assert(Allowed || pk::warp_size == 32,                                                   \
                "HIPIFY gives a warp 32 lanes, but this function covers 64. Use its _sync form, " \
                "or if the source knows 64-lane waves, define PK_HIPIFY_NATIVE_WARPS")

#define PK_SHUFFLE(name, distance, allowed)                                                        \
  template <class T, class Word = pk::hipify::Promoted<T>>                                         \
  __device__ Word pk_##name##_sync([[maybe_unused]] pk::hipify::Lanes lanes, T value, int operand, \
                                   int width = 32) {                                               \
    pk::hipify::stay_in_warp(distance, width);                                                     \
    return pk::detail::shuffle_words<32, Word>(                                                    \
        value, [=](int word) { return PK_WAVE(__##name, lanes, word, operand, width); });          \
  }                                                                                                \
  template <class T>                                                                               \
  __device__ T pk_##name(T value, int operand, int width) {                                        \
    return __##name(value, operand, width);                                                        \
  }                                                                                                \
  template <class T, bool Allowed = allowed>                                                       \
  __device__ T pk_##name(T value, int operand) {                                                   \
    PK_REQUIRE_CLEAR(Allowed);                                                                     \
    return __##name(value, operand, pk::warp_size);                                                \
  }
PK_SHUFFLE(shfl, 0, false)
PK_SHUFFLE(shfl_up, operand, false)
PK_SHUFFLE(shfl_down, operand, false)
PK_SHUFFLE(shfl_xor, operand, true)  // Its lane is the same whatever the width.
#undef PK_SHUFFLE
#undef PK_WAVE

#define PK_MASKLESS(name)               \
  template <bool Allowed = false>       \
  __device__ auto pk_##name(int vote) { \
    PK_REQUIRE_CLEAR(Allowed);          \
    return __##name(vote);              \
  }
PK_MASKLESS(ballot)
PK_MASKLESS(any)
PK_MASKLESS(all)
#undef PK_MASKLESS
#undef PK_REQUIRE_CLEAR

__device__ inline unsigned pk_ballot_sync(pk::hipify::Lanes lanes, int vote) {
  return pk::hipify::ballot(lanes, vote);
}
__device__ inline int pk_any_sync(pk::hipify::Lanes lanes, int vote) {
  return pk::hipify::ballot(lanes, vote) != 0;
}
__device__ inline int pk_all_sync(pk::hipify::Lanes lanes, int vote) {
  return pk::hipify::ballot(lanes, !vote) == 0;
}

#if PK_HIP
__device__ inline unsigned pk_activemask() { return pk::hipify::ballot(~0u, true); }
__device__ inline void pk_syncwarp(pk::hipify::Lanes = ~0u) { pk::sync_warp(); }
#else
inline unsigned pk_activemask(pk::cpu::Site site = pk::cpu::Site::current()) {
  return static_cast<unsigned>(__activemask(site) >> pk::hipify::first());
}
inline void pk_syncwarp(pk::hipify::Lanes lanes = ~0u) { __syncwarp(lanes.bits); }
#endif

namespace pk::hipify {

/// Calls `visit(lane, its value)` for each of the lanes that has not exited.
template <class T, class Visit>
__device__ void each_lane(Lanes lanes, T value, Visit visit) {
  for (unsigned left = ballot(lanes, true); left; left &= left - 1) {
    const int source = __builtin_ctz(left);
    visit(source, pk_shfl_sync(lanes, value, source));
  }
}

template <class T, class Combine>
__device__ T reduce(Lanes lanes, T value, Combine combine) {
  T total = value;
  if (ballot(lanes, true) == ~0u) {
    for (int bits = 16; bits; bits /= 2) {
      total = combine(total, pk_shfl_xor_sync(lanes, total, bits));
    }
  } else {
    each_lane(lanes, value, [&](int source, T other) {
      if (source != lane() % 32) total = combine(total, other);
    });
  }
  return total;
}

}  // namespace pk::hipify

template <class T>
__device__ unsigned pk_match_any_sync(pk::hipify::Lanes lanes, T value) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const auto bits = pk::detail::bit_cast<Bits>(+value);
  unsigned same = 0;
  pk::hipify::each_lane(lanes, bits,
                        [&](int source, Bits other) { same |= unsigned{other == bits} << source; });
  return same;
}

template <class T>
__device__ unsigned pk_match_all_sync(pk::hipify::Lanes lanes, T value, int* all_same) {
  const unsigned present = pk::hipify::ballot(lanes, true);
  *all_same = pk_match_any_sync(lanes, value) == present;
  return *all_same ? static_cast<unsigned>(lanes.bits >> pk::hipify::first()) : 0;
}

#define PK_REDUCE(name, expression)                                                     \
  template <class T, class Word = pk::hipify::Promoted<T>>                              \
  __device__ Word pk_reduce_##name##_sync(pk::hipify::Lanes lanes, T value) {           \
    return pk::hipify::reduce<Word>(lanes, value,                                       \
                                    [](Word a, Word b) -> Word { return expression; }); \
  }
PK_REDUCE(add, static_cast<unsigned>(a) + b)
PK_REDUCE(min, b < a ? b : a)
PK_REDUCE(max, b > a ? b : a)
PK_REDUCE(and, (a & b))
PK_REDUCE(or, a | b)
PK_REDUCE(xor, a ^ b)
#undef PK_REDUCE

// A header that needs HIP's own functions redefines this one macro as `__##name` meanwhile.
#define PK_WARP_FUNCTION(name) pk_##name
#define __activemask PK_WARP_FUNCTION(activemask)
#define __all PK_WARP_FUNCTION(all)
#define __all_sync PK_WARP_FUNCTION(all_sync)
#define __any PK_WARP_FUNCTION(any)
#define __any_sync PK_WARP_FUNCTION(any_sync)
#define __ballot PK_WARP_FUNCTION(ballot)
#define __ballot_sync PK_WARP_FUNCTION(ballot_sync)
#define __match_all_sync PK_WARP_FUNCTION(match_all_sync)
#define __match_any_sync PK_WARP_FUNCTION(match_any_sync)
#define __reduce_add_sync PK_WARP_FUNCTION(reduce_add_sync)
#define __reduce_and_sync PK_WARP_FUNCTION(reduce_and_sync)
#define __reduce_max_sync PK_WARP_FUNCTION(reduce_max_sync)
#define __reduce_min_sync PK_WARP_FUNCTION(reduce_min_sync)
#define __reduce_or_sync PK_WARP_FUNCTION(reduce_or_sync)
#define __reduce_xor_sync PK_WARP_FUNCTION(reduce_xor_sync)
#define __shfl PK_WARP_FUNCTION(shfl)
#define __shfl_down PK_WARP_FUNCTION(shfl_down)
#define __shfl_down_sync PK_WARP_FUNCTION(shfl_down_sync)
#define __shfl_sync PK_WARP_FUNCTION(shfl_sync)
#define __shfl_up PK_WARP_FUNCTION(shfl_up)
#define __shfl_up_sync PK_WARP_FUNCTION(shfl_up_sync)
#define __shfl_xor PK_WARP_FUNCTION(shfl_xor)
#define __shfl_xor_sync PK_WARP_FUNCTION(shfl_xor_sync)
#define __syncwarp PK_WARP_FUNCTION(syncwarp)
