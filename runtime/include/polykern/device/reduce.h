// Reductions and scans over whole warps and blocks. Each has a fixed order, so results repeat.
#pragma once

#include <polykern/device/warp.h>

namespace pk {

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return static_cast<T>(a + b);
  }
};

/// Like fmax, it passes over NaN.
struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
  template <class T>
  __device__ T operator()(T a, T b) const {
    return b > a || a != a ? b : a;
  }
};

/// Like fmin, it passes over NaN.
struct Min {
  __device__ float operator()(float a, float b) const { return fminf(a, b); }
  template <class T>
  __device__ T operator()(T a, T b) const {
    return b < a || a != a ? b : a;
  }
};

/// Gives every lane the result for its segment of `Width` lanes. `op` must be commutative.
template <int Width = warp_size, class T, class Op>
__device__ T warp_reduce(T value, Op op) {
#pragma unroll
  for (int bit = Width / 2; bit > 0; bit /= 2) value = op(value, shuffle_xor<Width>(value, bit));
  return value;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
// One instruction does these.
#define PK_REDUX(T, Op, name)                                      \
  template <>                                                      \
  __device__ inline T warp_reduce<warp_size, T, Op>(T value, Op) { \
    return __reduce_##name##_sync(all_lanes, value);               \
  }
PK_REDUX(int, Sum, add)
PK_REDUX(int, Max, max)
PK_REDUX(int, Min, min)
PK_REDUX(unsigned, Sum, add)
PK_REDUX(unsigned, Max, max)
PK_REDUX(unsigned, Min, min)
#undef PK_REDUX
#endif

template <int Width = warp_size, class T>
__device__ T warp_sum(T value) {
  return warp_reduce<Width>(value, Sum{});
}
template <int Width = warp_size, class T>
__device__ T warp_max(T value) {
  return warp_reduce<Width>(value, Max{});
}
template <int Width = warp_size, class T>
__device__ T warp_min(T value) {
  return warp_reduce<Width>(value, Min{});
}

/// Combines the values of this lane and of those before it in its segment, in order.
template <int Width = warp_size, class T, class Op = Sum>
__device__ T warp_scan(T value, Op op = {}) {
#pragma unroll
  for (int delta = 1; delta < Width; delta *= 2) {
    const T before = shuffle_up<Width>(value, delta);
    if ((lane() & (Width - 1)) >= delta) value = op(before, value);
  }
  return value;
}

/// Gives every thread the result for its block, which has `Threads` threads, in whole warps.
template <int Threads, class T, class Op = Sum>
__device__ T block_reduce(T value, Op op = {}) {
  static_assert(Threads % warp_size == 0, "the block must consist of whole warps");
  __shared__ T of_warp[Threads / warp_size];
  value = warp_reduce(value, op);
  if (lane() == 0) of_warp[warp_index()] = value;
  __syncthreads();
  value = of_warp[0];
#pragma unroll
  for (int warp = 1; warp < Threads / warp_size; ++warp) value = op(value, of_warp[warp]);
  __syncthreads();  // The next call writes to the same place.
  return value;
}

template <class T>
struct Scan {
  T before;  ///< The initial value, combined with those of the threads before this one.
  T total;   ///< The same, with those of all threads.
};

/// An exclusive scan over a block of `Threads` threads. All give the same `initial`.
template <int Threads, class T, class Op = Sum>
__device__ Scan<T> block_scan(T value, std::type_identity_t<T> initial = {}, Op op = {}) {
  static_assert(Threads % warp_size == 0, "the block must consist of whole warps");
  __shared__ T of_warp[Threads / warp_size];
  value = warp_scan(value, op);
  if (lane() == warp_size - 1) of_warp[warp_index()] = value;
  const T in_warp = shuffle_up(value, 1);
  __syncthreads();
  Scan<T> scan{initial, initial};
#pragma unroll
  for (int warp = 0; warp < Threads / warp_size; ++warp) {
    if (warp == warp_index()) scan.before = scan.total;
    scan.total = op(scan.total, of_warp[warp]);
  }
  if (lane() > 0) scan.before = op(scan.before, in_warp);
  __syncthreads();  // The next call writes to the same place.
  return scan;
}

}  // namespace pk
