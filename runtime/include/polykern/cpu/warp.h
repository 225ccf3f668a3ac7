// Warp-wide built-ins: CUDA's, which take a mask, and HIP's, which take whichever lanes are there.
#pragma once

#include <cstring>
#include <type_traits>

#include "thread.h"

namespace pk::cpu {

using Mask = std::conditional_t<PK_WARP_SIZE == 64, unsigned long long, unsigned>;

inline int lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % PK_WARP_SIZE;
}

template <class T>
uint64_t to_word(T value) {
  static_assert(sizeof(T) <= 8, "warp built-ins move at most 8 bytes; pk::shuffle has no limit");
  uint64_t word = 0;
  std::memcpy(&word, &value, sizeof value);
  return word;
}

template <class T>
T from_word(uint64_t word) {
  T value;
  std::memcpy(static_cast<void*>(&value), &word, sizeof value);
  return value;
}

inline void meet(Lane*, uint64_t) {}

inline void gather(Lane* lanes, uint64_t group) {
  for (const int i : Lanes{group}) {
    lanes[i].result = group >> lanes[i].source & 1 ? lanes[lanes[i].source].value : 0;
  }
}

inline void ballot(Lane* lanes, uint64_t group) {
  uint64_t votes = 0;
  for (const int i : Lanes{group}) votes |= uint64_t{lanes[i].value != 0} << i;
  for (const int i : Lanes{group}) lanes[i].result = votes;
}

inline void match(Lane* lanes, uint64_t group) {
  for (const int i : Lanes{group}) {
    for (const int j : Lanes{group})
      lanes[i].result |= uint64_t{lanes[i].value == lanes[j].value} << j;
  }
}

inline void unanimous(Lane* lanes, uint64_t group) {
  bool same = true;
  for (const int i : Lanes{group}) same &= lanes[i].value == lanes[*Lanes{group}].value;
  for (const int i : Lanes{group}) lanes[i].result = same ? group : 0;
}

template <class T, class Op>
T reduce(uint64_t mask, T value, Op) {
  const Combine fold = [](Lane* lanes, uint64_t group) {
    T total = from_word<T>(lanes[*Lanes{group}].value);
    for (const int i : Lanes{group & (group - 1)})
      total = Op{}(total, from_word<T>(lanes[i].value));
    for (const int i : Lanes{group}) lanes[i].result = to_word(total);
  };
  return from_word<T>(exchange(mask, fold, to_word(value)));
}

// The lane that each kind of shuffle reads, within segments of `width` lanes.
inline int source_at(int self, int index, int width) {
  return (self & -width) | (index & (width - 1));
}
inline int source_up(int self, unsigned delta, int width) {
  return delta > unsigned(self & (width - 1)) ? self : self - delta;
}
inline int source_down(int self, unsigned delta, int width) {
  return delta > unsigned(~self & (width - 1)) ? self : self + delta;
}
inline int source_xor(int self, unsigned bits, int width) {
  return (self ^ bits) > unsigned(self | (width - 1)) ? self : self ^ bits;
}

template <class T>
T shuffle(auto who, T value, int source) {
  return from_word<T>(exchange(who, gather, to_word(value), source % PK_WARP_SIZE));
}

}  // namespace pk::cpu

#define PK_SITE pk::cpu::Site site = pk::cpu::Site::current()
#define PK_SHUFFLE(name, source)                                                   \
  template <class T>                                                               \
  T name##_sync(uint64_t mask, T value, int operand, int width = PK_WARP_SIZE) {   \
    return pk::cpu::shuffle(mask, value, source(pk::cpu::lane(), operand, width)); \
  }                                                                                \
  template <class T>                                                               \
  T name(T value, int operand, int width = PK_WARP_SIZE, PK_SITE) {                \
    return pk::cpu::shuffle(site, value, source(pk::cpu::lane(), operand, width)); \
  }
PK_SHUFFLE(__shfl, pk::cpu::source_at)
PK_SHUFFLE(__shfl_up, pk::cpu::source_up)
PK_SHUFFLE(__shfl_down, pk::cpu::source_down)
PK_SHUFFLE(__shfl_xor, pk::cpu::source_xor)
#undef PK_SHUFFLE

inline void __syncwarp(uint64_t mask = ~uint64_t{0}) { pk::cpu::exchange(mask, pk::cpu::meet); }
inline pk::cpu::Mask __activemask(PK_SITE) { return pk::cpu::exchange(site, pk::cpu::active_mask); }
inline unsigned __lane_id() { return pk::cpu::lane(); }

inline pk::cpu::Mask __ballot_sync(uint64_t mask, int vote) {
  return pk::cpu::exchange(mask, pk::cpu::ballot, vote != 0);
}
inline int __any_sync(uint64_t mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(uint64_t mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

inline unsigned long long __ballot(int vote, PK_SITE) {
  return pk::cpu::exchange(site, pk::cpu::ballot, vote != 0);
}
inline int __any(int vote, PK_SITE) { return __ballot(vote, site) != 0; }
inline int __all(int vote, PK_SITE) { return __ballot(!vote, site) == 0; }

template <class T>
pk::cpu::Mask __match_any_sync(uint64_t mask, T value) {
  return pk::cpu::exchange(mask, pk::cpu::match, pk::cpu::to_word(value));
}
template <class T>
pk::cpu::Mask __match_all_sync(uint64_t mask, T value, int* same) {
  const pk::cpu::Mask lanes = pk::cpu::exchange(mask, pk::cpu::unanimous, pk::cpu::to_word(value));
  *same = lanes != 0;
  return lanes;
}
#undef PK_SITE

#define PK_REDUCE(name, expression)                                           \
  template <class T>                                                          \
  T __reduce_##name##_sync(uint64_t mask, T value) {                          \
    return pk::cpu::reduce(mask, value, [](T a, T b) { return expression; }); \
  }
PK_REDUCE(add, a + b)
PK_REDUCE(min, b < a ? b : a)
PK_REDUCE(max, b > a ? b : a)
PK_REDUCE(and, (a & b))
PK_REDUCE(or, a | b)
PK_REDUCE(xor, a ^ b)
#undef PK_REDUCE
