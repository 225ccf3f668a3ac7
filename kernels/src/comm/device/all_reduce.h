// The sums of all_reduce, and its kernels for inputs that the other ranks can read.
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
  const char* multicast_input = nullptr;
  char* multicast_output = nullptr;
  int64_t begin = 0, end, total;  ///< In elements: this rank's part, and the whole.
};

/// Sums the 16 bytes at each `terms_of(rank)`, and rounds each partial sum to `Acc`.
template <class T, class Acc, class TermsOf>
__device__ Vec<T, 16 / sizeof(T)> sum_in_rank_order(int ranks, TermsOf terms_of) {
  constexpr int width = 16 / sizeof(T);
  Vec<T, width> parts[max_ranks] = {};
#pragma unroll
  for (int rank = 0; rank < max_ranks; ++rank) {
    if (rank < ranks) parts[rank] = load<width>(terms_of(rank));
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
  return convert<T>(sum);
}

/// Has the switch sum the packets at `first`, `first + step` and so on, and send them to all.
template <class T, class Acc, class Offset>
__device__ void sum_packets(const char* terms, char* sums, Offset first, Offset end, Offset step) {
  using Switch = Multimem<T, Acc>;
  constexpr int pieces = 4;
  Switch::fence();
  for (Offset at = first; at < end; at += pieces * step) {
    Packet packets[pieces] = {};
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      if (at + i * step < end) packets[i] = Switch::sum(terms + at + i * step);
    }
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      if (at + i * step < end) Switch::store(sums + at + i * step, packets[i]);
    }
  }
  Switch::fence();
}

template <class T, class Acc>
__device__ void sum_from_peers(const SumProblem& p, int ranks, int64_t begin) {
  constexpr int width = 16 / sizeof(T);
  const bool is_aligned = aligned(16, p.own_output);
  for (int64_t at = begin + width * grid_thread(); at < p.end; at += width * grid_threads()) {
    const Vec<T, width> result =
        sum_in_rank_order<T, Acc>(ranks, [&](int rank) { return p.inputs.at<T>(rank) + at; });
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
  constexpr int size = sizeof(T);
  const int64_t begin = p.begin * size, end = begin + (p.end - p.begin) * size / 16 * 16;
  sum_packets<T, Acc>(p.multicast_input, p.multicast_output, begin + 16 * grid_thread(), end,
                      16 * grid_threads());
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

inline constexpr int copy_threads = 256;

/// Puts this rank's input where the others can read it, and waits for theirs.
__global__ void enter_kernel(const __grid_constant__ Group group, const Copy staging) {
  staging.run();
  finish(group);
}

__global__ void probe_kernel(int* has_fp8) { *has_fp8 = runs_fp8_multimem(); }

}  // namespace pk::kernels
