// hipCUB under CUB's name. Its warp-wide classes default to a wave, and here to a CUDA warp.
#pragma once

#if !__has_include(<hipcub/hipcub.hpp>)
#error "CUB on an AMD target needs hipCUB and rocPRIM: install them, or name their folder with -I"
#endif

namespace rocprim {
inline constexpr int warpSize = PK_WARP_SIZE;
}

#pragma push_macro("PK_WARP_FUNCTION")
#undef PK_WARP_FUNCTION
#define PK_WARP_FUNCTION(name) __##name
#include <hipcub/hipcub.hpp>
#pragma pop_macro("PK_WARP_FUNCTION")

#define CUB_PTX_WARP_THREADS warpSize

namespace cub {

using namespace hipcub;

template <class T, int Lanes = warpSize>
using WarpReduce = hipcub::WarpReduce<T, Lanes>;
template <class T, int Lanes = warpSize>
using WarpScan = hipcub::WarpScan<T, Lanes>;
template <class T, int Items, WarpLoadAlgorithm Algorithm = WARP_LOAD_DIRECT, int Lanes = warpSize>
using WarpLoad = hipcub::WarpLoad<T, Items, Algorithm, Lanes>;
template <class T, int Items, WarpStoreAlgorithm Algorithm = WARP_STORE_DIRECT,
          int Lanes = warpSize>
using WarpStore = hipcub::WarpStore<T, Items, Algorithm, Lanes>;
template <class T, int Items, int Lanes = warpSize>
using WarpExchange = hipcub::WarpExchange<T, Items, Lanes>;
template <class Key, int Items, int Lanes = warpSize, class Value = NullType>
using WarpMergeSort = hipcub::WarpMergeSort<Key, Items, Lanes, Value>;

#if PK_BUILTIN_WARP_SIZE != PK_WARP_SIZE
__device__ inline unsigned LaneId() { return pk::lane() % 32; }
__device__ inline unsigned WarpId() { return pk::thread_rank() / 32; }
__device__ inline unsigned LaneMaskLt() { return (1u << LaneId()) - 1; }
__device__ inline unsigned LaneMaskLe() { return (2u << LaneId()) - 1; }
__device__ inline unsigned LaneMaskGt() { return ~LaneMaskLe(); }
__device__ inline unsigned LaneMaskGe() { return ~LaneMaskLt(); }
__device__ inline int WARP_ANY(int vote, unsigned mask) { return __any_sync(mask, vote); }
__device__ inline int WARP_ALL(int vote, unsigned mask) { return __all_sync(mask, vote); }
__device__ inline unsigned WARP_BALLOT(int vote, unsigned mask) {
  return __ballot_sync(mask, vote);
}

template <int Lanes>
__device__ unsigned WarpMask(unsigned warp) {
  return ~0u >> (32 - Lanes) << warp * Lanes % 32;
}
#endif

}  // namespace cub
