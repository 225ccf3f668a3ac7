// Index arrays of either width: JAX makes int32, and PyTorch int64.
#pragma once

#include <polykern/device.h>
#include <polykern/kernel.h>

namespace pk::kernels {

using Index = OneOf<int32_t, int64_t>;

struct Indices {
  template <int Rank>
  Indices(const In<Index, Rank>& view) : data(view.data()), wide(view.dtype().bits == 64) {}

  /// Reads the first `count` of `N` entries from `first` on, and gives -1 for the rest.
  /// Entries are clamped to the range from -1 to INT32_MAX.
  template <int N>
  __device__ void read(int (&entries)[N], int64_t first, int count) const {
    // One branch around all the loads, so that none waits for the one before it.
    if (wide) {
      read(static_cast<const int64_t*>(data) + first, entries, count);
    } else {
      read(static_cast<const int32_t*>(data) + first, entries, count);
    }
  }

  __device__ int operator[](int64_t index) const {
    int entry[1];
    read(entry, index, 1);
    return entry[0];
  }

  const void* data;
  bool wide;

 private:
  template <class T, int N>
  __device__ static void read(const T* from, int (&entries)[N], int count) {
    T raw[N];
#pragma unroll
    for (int i = 0; i < N; ++i) raw[i] = i < count ? from[i] : -1;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      entries[i] = static_cast<int>(raw[i] < 0 ? -1 : raw[i] > INT32_MAX ? INT32_MAX : raw[i]);
    }
  }
};

}  // namespace pk::kernels
