// Work that is spread over a whole grid, of any size.
#pragma once

#include <polykern/device.h>
#include <polykern/kernel.h>

#include <algorithm>

namespace pk::kernels {

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }
__device__ inline unsigned grid_warp() { return static_cast<unsigned>(grid_thread() / warp_size); }
__device__ inline unsigned grid_warps() { return gridDim.x * (blockDim.x / warp_size); }

template <class T>
__device__ void fill(T* to, int64_t begin, int64_t end, T value) {
#pragma unroll 1
  for (int64_t i = begin + grid_thread(); i < end; i += grid_threads()) to[i] = value;
}

/// The result of a call that failed, so that nobody takes it for a sum.
template <class T>
__device__ void poison(T* to, int64_t count) {
  fill(to, 0, count, T(__builtin_nanf("")));
}

struct Copy {
  static constexpr int pieces = 4;  ///< Loads that each lane has in flight.

  /// How many warps it can keep busy.
  int64_t warps() const { return ceil_div(bytes, 16 * pieces * warp_size); }

  __device__ void run() const {
    const auto* source = static_cast<const uint8_t*>(from);
    auto* target = static_cast<uint8_t*>(to);
    const int64_t wide = aligned(16, from, to) ? bytes / 16 * 16 : 0, step = 16 * grid_threads();
#pragma unroll 1
    for (int64_t first = 16 * grid_thread(); first < wide; first += pieces * step) {
      Vec<uint8_t, 16> values[pieces] = {};
#pragma unroll
      for (int i = 0; i < pieces; ++i) {
        if (first + i * step < wide) values[i] = load<16>(source + first + i * step);
      }
#pragma unroll
      for (int i = 0; i < pieces; ++i) {
        if (first + i * step < wide) store(target + first + i * step, values[i]);
      }
    }
#pragma unroll 1
    for (int64_t i = wide + grid_thread(); i < bytes; i += grid_threads()) target[i] = source[i];
  }

  const void* from;
  void* to;
  int64_t bytes;
};

/// A row of a rank: where a token went, or where a row came from.
using Place = Vec<int32_t, 2>;

/// Cuts each token's row into spans, which are a warp's units of work.
struct Spans {
  /// A warp covers `step` columns at once. Longer spans share the look-up of a token's places.
  Spans(int64_t tokens, int64_t columns, int step) {
    constexpr int64_t most_steps = 4, warps_per_unit = 32;
    const int64_t steps = tokens * ceil_div(columns, step) / (warps_per_unit * device().units);
    length = static_cast<unsigned>(step * std::clamp<int64_t>(steps, 1, most_steps));
    per_token = static_cast<unsigned>(ceil_div(columns, length));
    check(columns < 1 << 30 && tokens * per_token <= INT32_MAX,
          "expected rows of less than 1 GiB, and less than 64 GiB of them");
    count = static_cast<unsigned>(tokens * per_token);
  }

  unsigned length, per_token, count;
};

}  // namespace pk::kernels
