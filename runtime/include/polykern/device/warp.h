// Shuffles and votes. Every lane of the warp that has not exited must make the same call.
#pragma once

#include <polykern/target.h>

#include <cstdint>
#include <type_traits>

namespace pk {

/// One bit per lane.
using LaneMask = std::conditional_t<warp_size == 64, uint64_t, uint32_t>;
inline constexpr LaneMask all_lanes = ~LaneMask{0};

/// This thread's position in its block, with x running fastest.
__device__ inline int thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
/// This warp's position in its block.
__device__ inline int warp_index() { return static_cast<unsigned>(thread_rank()) / warp_size; }

/// This thread's position in its warp.
__device__ inline int lane() {
#if PK_CUDA
  int index;
  asm("mov.u32 %0, %%laneid;" : "=r"(index));
  return index;
#else
  return __lane_id();
#endif
}

/// Waits for the warp, and makes its lanes' earlier writes visible to each other.
__device__ inline void sync_warp() {
#if PK_HIP
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#else
  __syncwarp(all_lanes);
#endif
}

/// The lanes whose `vote` is true.
__device__ inline LaneMask ballot(bool vote) {
#if PK_HIP
  return static_cast<LaneMask>(__ballot(vote));
#else
  return __ballot_sync(all_lanes, vote);
#endif
}
__device__ inline bool warp_any(bool vote) { return ballot(vote) != 0; }
__device__ inline bool warp_all(bool vote) { return ballot(!vote) == 0; }

__device__ inline int count_lanes(LaneMask lanes) {
  return warp_size == 64 ? __popcll(lanes) : __popc(static_cast<unsigned>(lanes));
}
/// The lowest lane in the mask, or -1 if it is empty.
__device__ inline int first_lane(LaneMask lanes) {
  if constexpr (warp_size == 64) return __ffsll(static_cast<long long>(lanes)) - 1;
  return __ffs(static_cast<int>(lanes)) - 1;
}
/// The lanes before this one.
__device__ inline LaneMask lower_lanes() { return (LaneMask{1} << lane()) - 1; }

namespace detail {

/// The hardware moves 32 bits at a time.
template <int Width, class T, class Move>
__device__ T shuffle_words(const T& value, Move move) {
  static_assert(Width > 0 && Width <= warp_size && (Width & (Width - 1)) == 0,
                "a segment's width is a power of two, and at most pk::warp_size");
  static_assert(std::is_trivially_copyable_v<T>);
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int& word : words) word = move(word);
  T moved = value;
  __builtin_memcpy(static_cast<void*>(&moved), words, sizeof(T));
  return moved;
}

}  // namespace detail

// The warp splits into segments of `Width` lanes, and each shuffle stays inside the caller's.
#if PK_HIP
#define PK_SHUFFLE(name, operand) \
  detail::shuffle_words<Width>(value, [=](int word) { return name(word, operand, Width); })
#else
#define PK_SHUFFLE(name, operand) \
  detail::shuffle_words<Width>(   \
      value, [=](int word) { return name##_sync(all_lanes, word, operand, Width); })
#endif

/// The value of lane `source % Width`.
template <int Width = warp_size, class T>
__device__ T shuffle(const T& value, int source) {
  return PK_SHUFFLE(__shfl, source & (Width - 1));
}

/// The value of the lane `delta < Width` below, or the caller's own if there is none.
template <int Width = warp_size, class T>
__device__ T shuffle_up(const T& value, unsigned delta) {
  return PK_SHUFFLE(__shfl_up, delta);
}

/// The value of the lane `delta < Width` above, or the caller's own if there is none.
template <int Width = warp_size, class T>
__device__ T shuffle_down(const T& value, unsigned delta) {
  return PK_SHUFFLE(__shfl_down, delta);
}

/// The value of lane `lane() ^ bits`, for `bits < Width`.
template <int Width = warp_size, class T>
__device__ T shuffle_xor(const T& value, int bits) {
  return PK_SHUFFLE(__shfl_xor, bits);
}

#undef PK_SHUFFLE

}  // namespace pk
