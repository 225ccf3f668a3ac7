// One spelling for a kernel's wide path and its scalar one.
#pragma once

#include <polykern/device.h>

namespace pk::kernels {

/// Reads `N` elements at once if `Wide`, and otherwise the first `count` of them one by one.
template <int N, bool Wide, class T>
__device__ Vec<T, N> read(const T* address, int64_t count) {
  if constexpr (Wide) {
    return load<N>(address);
  } else {
    return load_first<N>(address, count);
  }
}

template <bool Wide, class T, int N>
__device__ void write(T* address, const Vec<T, N>& values, int64_t count) {
  if constexpr (Wide) {
    store(address, values);
  } else {
    store_first(address, values, count);
  }
}

}  // namespace pk::kernels
