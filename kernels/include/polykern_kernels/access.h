// One spelling for a kernel's wide path and its scalar one. On the wide path a thread has `N`
// adjacent columns of a row. On the other, a run of lanes takes the columns in turn, so that their
// accesses merge whatever the alignment.
#pragma once

#include <polykern/device.h>

namespace pk::kernels {

inline constexpr int run_lanes = 16;

/// The first column of a row's `thread`.
template <int N, bool Wide>
__device__ unsigned first_column(unsigned thread) {
  return Wide ? thread * N : thread / run_lanes * run_lanes * N + thread % run_lanes;
}

/// How many threads cover a row.
template <int N, bool Wide>
constexpr int64_t threads_for(int64_t columns) {
  return Wide ? ceil_div(columns, N) : ceil_div(columns, run_lanes * N) * run_lanes;
}

/// A thread's columns on their way from memory. Nothing waits for them until `values`, which has
/// zeros for those that were not read. The row has `count` columns from the `first` on.
template <class T, int N, bool Wide>
class Columns {
 public:
  __device__ void read(const T* first, int /*count*/) { values_ = load<N>(first); }
  __device__ Vec<T, N> values() const { return values_; }

 private:
  Vec<T, N> values_{};
};

template <class T, int N>
class Columns<T, N, false> {
 public:
  __device__ void read(const T* first, int count) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i * run_lanes < count) loose_[i] = load<1>(first + i * run_lanes).words[0];
    }
  }

  __device__ Vec<T, N> values() const {
    using Bits = typename Vec<T, 1>::Word;
    Vec<T, N> packed;
#pragma unroll
    for (int i = 0; i < N; ++i) packed[i] = bit_cast<T>(static_cast<Bits>(loose_[i]));
    return packed;
  }

 private:
  uint32_t loose_[N] = {};  ///< A register each, as packing them would wait for the loads.
};

template <bool Wide, class T, int N>
__device__ void write(T* first, const Vec<T, N>& values, int count) {
  if constexpr (Wide) {
    store(first, values);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i * run_lanes < count) first[i * run_lanes] = values[i];
    }
  }
}

}  // namespace pk::kernels
