// The kernels of dispatch. Rows arrive sorted by their source's rank, and then by token.
#pragma once

#include "barrier.h"
#include "common/indices.h"
#include "grid.h"

namespace pk::kernels {

struct Routes {
  /// The rank that a slot targets, or -1.
  __device__ int target(int expert, int ranks) const {
    const unsigned rank = static_cast<unsigned>(expert) / experts_per_rank;
    return expert >= 0 && rank < static_cast<unsigned>(ranks) ? static_cast<int>(rank) : -1;
  }

  Indices experts;
  int tokens, top_k;
  unsigned experts_per_rank;
  int* positions;  ///< [rank][token]: how many earlier tokens go to that rank.
  int* starts;     ///< [rank]: how many rows it gets from the ranks before this one.
  int* count;      ///< How many rows this rank gets.
};

inline constexpr int most_plan_threads = 1024;

/// Numbers the tokens for each rank, and learns from the others where these start. One block.
__global__ void __launch_bounds__(most_plan_threads)
    plan_kernel(const __grid_constant__ Group group, const Routes r) {
  __shared__ int of_warp[most_plan_threads / warp_size][max_ranks];
  const int warps = blockDim.x / warp_size;
  int total = 0;  // Lane d counts for rank d.
  for (int64_t first = 0; first < r.tokens; first += blockDim.x) {
    const int64_t token = first + threadIdx.x;
    unsigned targets = 0;
    for (int slot = 0; token < r.tokens && slot < r.top_k; slot += 8) {
      int experts[8];
      r.experts.read(experts, token * r.top_k + slot, r.top_k - slot);
#pragma unroll
      for (const int expert : experts) {
        if (const int rank = r.target(expert, group.size); rank >= 0) targets |= 1u << rank;
      }
    }
    for (int rank = 0; rank < group.size; ++rank) {
      const int count = count_lanes(ballot(targets >> rank & 1));
      if (lane() == 0) of_warp[warp_index()][rank] = count;
    }
    __syncthreads();
    int before = 0;
    for (int warp = 0; lane() < group.size && warp < warps; ++warp) {
      if (warp == warp_index()) before = total;
      total += of_warp[warp][lane()];
    }
    for (int rank = 0; rank < group.size; ++rank) {
      const int lower = count_lanes(ballot(targets >> rank & 1) & lower_lanes());
      const int position = shuffle(before, rank) + lower;
      if (token < r.tokens) r.positions[int64_t{rank} * r.tokens + token] = position;
    }
    __syncthreads();
  }

  if (warp_index() != 0) return;
  if (lane() < group.size) group.own().sent[lane()] = total;
  meet(group);
  if (lane() >= group.size) return;
  const int senders = failed(group) ? 0 : group.size;
  int start = 0, count = 0;
#pragma unroll
  for (int source = 0; source < max_ranks; ++source) {
    const int rows = source < senders ? group.control(source).sent[lane()] : 0;
    start += source < group.rank ? rows : 0;
    count += rows;
  }
  r.starts[lane()] = start;
  if (lane() == group.rank) *r.count = count;
}

struct SendProblem {
  Routes routes;
  Spans spans;  ///< In bytes.
  const uint8_t* x;
  const float *weights, *scales;
  unsigned row_bytes, scale_count;
  int64_t capacity;
  Place* places;
  Peers to_x, to_experts, to_weights, to_scales, to_sources;
};

/// Sends what travels beside a row. Lane j holds the token's expert j.
__device__ inline void send_labels(const SendProblem& p, Place from, int expert, Place to) {
  const int top_k = p.routes.top_k, rank = to[0];
  const int64_t token = from[1], row = to[1];
  if (lane() == 0) p.to_sources.at<Place>(rank)[row] = from;
  if (lane() < top_k) p.to_experts.at<int>(rank)[row * top_k + lane()] = expert;
  if (lane() < top_k && p.weights) {
    p.to_weights.at<float>(rank)[row * top_k + lane()] = p.weights[token * top_k + lane()];
  }
  for (unsigned i = lane(); i < p.scale_count; i += warp_size) {
    p.to_scales.at<float>(rank)[row * p.scale_count + i] = p.scales[token * p.scale_count + i];
  }
}

/// Reads a span once, and writes it to each rank that `rows` has a row of.
template <int Width>
__device__ void send_span(const SendProblem& p, int64_t token, unsigned begin,
                          const int (&rows)[max_ranks]) {
  constexpr int pieces = 4, step = Width * warp_size;
  const unsigned end = min(begin + p.spans.length, p.row_bytes);
  for (unsigned at = begin + Width * lane(); at < end; at += pieces * step) {
    Vec<uint8_t, Width> values[pieces] = {};
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      if (at + i * step < end) values[i] = load<Width>(p.x + token * p.row_bytes + at + i * step);
    }
#pragma unroll
    for (int rank = 0; rank < max_ranks; ++rank) {
      if (rows[rank] < 0) continue;
      uint8_t* to = p.to_x.at<uint8_t>(rank) + int64_t{rows[rank]} * p.row_bytes + at;
#pragma unroll
      for (int i = 0; i < pieces; ++i) {
        if (at + i * step < end) store(to + i * step, values[i]);
      }
    }
  }
}

inline constexpr int send_threads = 256;

/// Each lane moves `Width` bytes at a time. Left to choose for sm_100, nvcc 13 spills.
template <int Width>
__global__ void __launch_bounds__(send_threads, PK_SM >= 100 ? 4 : 0)
    send_kernel(const __grid_constant__ Group group, const __grid_constant__ SendProblem p) {
  const Routes& r = p.routes;
  fill(p.to_experts.at<int>(group.rank), int64_t{*r.count} * r.top_k, p.capacity * r.top_k, -1);
  if (failed(group)) return fill(p.places, 0, int64_t{r.tokens} * r.top_k, Place{-1, -1});

  const int start = lane() < group.size ? r.starts[lane()] : 0;
  for (unsigned span = grid_warp(); span < p.spans.count; span += grid_warps()) {
    const int token = span / p.spans.per_token;
    const unsigned begin = span % p.spans.per_token * p.spans.length;
    const int64_t slot = int64_t{token} * r.top_k + lane();
    const int expert = lane() < r.top_k ? r.experts[slot] : -1;
    const int position = lane() < group.size ? r.positions[int64_t{lane()} * r.tokens + token] : 0;
    const int target = r.target(expert, group.size);

    int rows[max_ranks];
    Place place{-1, -1};
#pragma unroll
    for (int rank = 0; rank < max_ranks; ++rank) {
      rows[rank] = -1;
      if (rank >= group.size) continue;
      const int live = first_lane(ballot(target == rank));
      if (live < 0) continue;
      rows[rank] = shuffle(start + position, rank);
      if (lane() == live) place = {rank, rows[rank]};
    }
    send_span<Width>(p, token, begin, rows);
    if (begin != 0) continue;
    if (lane() < r.top_k) p.places[slot] = place;
    for (LaneMask live = ballot(place[0] >= 0); live; live &= live - 1) {
      send_labels(p, {group.rank, token}, expert, shuffle(place, first_lane(live)));
    }
  }
  finish(group);
}

}  // namespace pk::kernels
