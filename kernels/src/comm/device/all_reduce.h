// The kernels of all_reduce.
#pragma once

#include "barrier.h"
#include "grid.h"
#include "multimem.h"

namespace pk::kernels {

struct SumProblem {
  Peers inputs;  ///< Aligned, and readable up to a multiple of 16 bytes.
  Peers outputs;
  int output_count;  ///< 1 where a rank keeps its sums to itself.
  void* own_output;
  const char* multicast_input;
  char* multicast_output;
  int64_t begin, end, total;  ///< In elements: this rank's part, and the whole.
};

/// Sums in rank order, and rounds each partial sum to `Acc`.
template <class T, class Acc>
__device__ void sum_from_peers(const SumProblem& p, int ranks, int64_t begin) {
  constexpr int width = 16 / sizeof(T);
  const bool is_aligned = aligned(16, p.own_output);
  for (int64_t at = begin + width * grid_thread(); at < p.end; at += width * grid_threads()) {
    Vec<T, width> parts[max_ranks] = {};
#pragma unroll
    for (int rank = 0; rank < max_ranks; ++rank) {
      if (rank < ranks) parts[rank] = load<width>(p.inputs.at<T>(rank) + at);
    }
    Vec<float, width> sum = convert<float>(parts[0]);
#pragma unroll
    for (int rank = 1; rank < max_ranks; ++rank) {
      if (rank >= ranks) break;
      const Vec<float, width> part = convert<float>(parts[rank]);
#pragma unroll
      for (int i = 0; i < width; ++i) sum[i] += part[i];
      sum = convert<float>(convert<Acc>(sum));
    }
    const Vec<T, width> result = convert<T>(sum);
    if (is_aligned && at + width <= p.end) {
#pragma unroll
      for (int i = 0; i < max_ranks; ++i) {
        if (i < p.output_count) store(p.outputs.at<T>(i) + at, result);
      }
    } else {
#pragma unroll 1
      for (int i = 0; i < p.output_count; ++i) {
        store_first(p.outputs.at<T>(i) + at, result, p.end - at);
      }
    }
  }
}

/// Returns where the tail starts that is too short for the switch.
template <class T, class Acc>
__device__ int64_t sum_in_switch(const SumProblem& p) {
  using Switch = Multimem<T, Acc>;
  constexpr int pieces = 4, size = sizeof(T);
  const int64_t end = p.begin * size + (p.end - p.begin) * size / 16 * 16;
  const int64_t step = 16 * grid_threads();
  Switch::fence();
  for (int64_t at = p.begin * size + 16 * grid_thread(); at < end; at += pieces * step) {
    Packet sums[pieces] = {};
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      if (at + i * step < end) sums[i] = Switch::sum(p.multicast_input + at + i * step);
    }
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      if (at + i * step < end) Switch::store(p.multicast_output + at + i * step, sums[i]);
    }
  }
  Switch::fence();
  return end / size;
}

inline constexpr int most_sum_threads = 1024;

/// If it `enters`, it is one block, and does the work of enter_kernel first to save a launch.
template <class T, class Acc, bool Nvls>
__global__ void __launch_bounds__(most_sum_threads, 1)
    all_reduce_kernel(const __grid_constant__ Group group, const __grid_constant__ SumProblem p,
                      bool enters, const Copy staging) {
  if (!Nvls && enters) {
    staging.run();
    finish(group);
    __syncthreads();
  }
  if (failed(group)) return poison(static_cast<T*>(p.own_output), p.total);
  int64_t begin = p.begin;
  if constexpr (Nvls) begin = sum_in_switch<T, Acc>(p);
  sum_from_peers<T, Acc>(p, group.size, begin);
  finish(group);
}

/// Puts this rank's input where the others can read it, and waits for theirs.
__global__ void enter_kernel(const __grid_constant__ Group group, const Copy staging) {
  staging.run();
  finish(group);
}

struct GatherProblem {
  Peers sources;  ///< Where each slice is to be found.
  uint8_t* out;
  int64_t slice, bytes;
  uint8_t nan;  ///< A byte that, repeated, makes NaNs.
};

inline constexpr int copy_threads = 256;

/// Ends a two-shot whose output the other ranks cannot write.
__global__ void __launch_bounds__(copy_threads, 4)
    gather_kernel(const __grid_constant__ Group group, const __grid_constant__ GatherProblem p) {
  if (failed(group)) return fill(p.out, 0, p.bytes, p.nan);
  const int64_t wide = aligned(16, p.out) ? p.bytes / 16 * 16 : 0;
  for (int64_t at = 16 * grid_thread(); at < p.slice; at += 16 * grid_threads()) {
    Vec<uint8_t, 16> parts[max_ranks] = {};
#pragma unroll
    for (int rank = 0; rank < max_ranks; ++rank) {
      const int64_t from = rank * p.slice + at;
      if (from < wide) parts[rank] = load<16>(p.sources.at<uint8_t>(rank) + from);
    }
#pragma unroll
    for (int rank = 0; rank < max_ranks; ++rank) {
      if (rank * p.slice + at < wide) store(p.out + rank * p.slice + at, parts[rank]);
    }
  }
#pragma unroll 1
  for (int64_t at = wide + grid_thread(); at < p.bytes; at += grid_threads()) {
    p.out[at] = p.sources.at<uint8_t>(static_cast<int>(at / p.slice))[at];
  }
  finish(group);
}

__global__ void probe_kernel(int* has_fp8) { *has_fp8 = runs_fp8_multimem(); }

}  // namespace pk::kernels
