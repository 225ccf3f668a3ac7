// The kernels of combine. The first offers this rank's rows, and the second sums its tokens' rows.
#pragma once

#include <polykern_kernels/quantize.h>
#include <polykern_kernels/reduce.h>

#include <bit>

#include "barrier.h"
#include "grid.h"

namespace pk::kernels {

inline constexpr int combine_threads = 256, combine_width = 8;

struct OfferProblem {
  const int* count;
  int64_t given;      ///< The rows that `y` and `weights` have.
  const bfloat16* y;  ///< Null if the rows are in place already.
  const float* weights;
  void* wire;
  float *wire_scales, *wire_weights;
  unsigned columns, scale_count;
  int top_k;
};

/// Each run of `Block / combine_width` lanes takes a block. Blocks are numbered as scales are.
template <int Block, bool Wide>
__device__ void quantize_rows(const OfferProblem& p, unsigned blocks) {
  constexpr int width = combine_width, pieces = Wide ? 4 : 1;
  constexpr unsigned lanes = Block / width, runs = warp_size / lanes;
  for (unsigned first = grid_warp() * runs * pieces; first < blocks;
       first += grid_warps() * runs * pieces) {
    Columns<bfloat16, width, Wide> inputs[pieces];
    int64_t starts[pieces];
    int counts[pieces];
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      const unsigned block = first + i * runs + lane() / lanes;
      const unsigned column =
          block % p.scale_count * Block + first_column<width, Wide>(lane() % lanes);
      starts[i] = int64_t{block / p.scale_count} * p.columns + column;
      counts[i] = block < blocks ? static_cast<int>(p.columns - column) : 0;
      if (counts[i] > 0) inputs[i].read(p.y + starts[i], counts[i]);
    }
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      const Quantized<width> result = quantize<Block>(inputs[i].values());
      if (counts[i] <= 0) continue;
      write<Wide>(static_cast<fp8_e4m3*>(p.wire) + starts[i], result.values, counts[i]);
      if (lane() % lanes == 0) p.wire_scales[first + i * runs + lane() / lanes] = result.scale;
    }
  }
}

/// Copies or, with a `Block` size, quantises the rows to where the other ranks can read them.
template <int Block, bool Wide>
__global__ void __launch_bounds__(combine_threads, 4)
    offer_kernel(const __grid_constant__ Group group, const OfferProblem p) {
  const int64_t count = *p.count;
  const bool fits = count >= 0 && count <= p.given;
  const int64_t rows = fits ? count : 0;
  if constexpr (Block) {
    quantize_rows<Block, Wide>(p, static_cast<unsigned>(rows * p.scale_count));
  } else if (p.y) {
    Copy{p.y, p.wire, rows * p.columns * int64_t{sizeof(bfloat16)}}.run();
  }
  if (p.weights) Copy{p.weights, p.wire_weights, rows * p.top_k * int64_t{sizeof(float)}}.run();
  if (!finishes_last(group)) return;
  if (fits) return meet(group);
  give_up(group, Fault::too_few_rows, LaneMask{1} << group.rank);
}

struct CombineProblem {
  Spans spans;
  const int* places;
  Peers wire, wire_scales, wire_weights;
  bfloat16* out;
  float* out_weights;
  int64_t tokens;
  unsigned capacity, columns, scale_count;
  int top_k, block_shift;
};

/// The place of this lane's slot of a token.
__device__ inline Place place_of(const CombineProblem& p, int64_t token, int top_k) {
  if (lane() >= top_k) return {-1, -1};
  const int* place = p.places + 2 * (token * top_k + lane());
  return {place[0], place[1]};
}

/// A row for each lane. Shuffling offsets, not pointers, lets compilers see that they are global.
template <class T>
struct LaneRows {
  __device__ const T* own() const { return reinterpret_cast<const T*>(base + offset); }
  __device__ const T* of(int lane) const { return LaneRows{base, shuffle(offset, lane)}.own(); }

  const char* base;
  int64_t offset;
};

/// A token's live slots, of which there is at most one for each rank. Each run of `max_ranks` lanes
/// holds them in their order, one to a lane, which leaves the registers free for loads in flight.
class Slots {
 public:
  __device__ Slots(Place own, unsigned ranks, unsigned capacity) {
    LaneMask rest = ballot(unsigned(own[0]) < ranks && unsigned(own[1]) < capacity);
    count = min(count_lanes(rest), max_ranks);
#pragma unroll
    for (int i = 1; i < max_ranks; ++i) {
      if (i <= held()) rest &= rest - 1;
    }
    packed_ = shuffle(unsigned(own[1]) * max_ranks + own[0], first_lane(rest));
  }

  __device__ static int held() { return lane() % max_ranks; }

  /// The slots' rows, in an array that has `columns` of them.
  template <class T>
  __device__ LaneRows<T> rows(const Peers& array, unsigned columns) const {
    const int64_t start = array.addresses[packed_ % max_ranks] - array.addresses[0];
    return {array.addresses[0],
            start + int64_t{packed_ / max_ranks} * (columns * unsigned{sizeof(T)})};
  }

  int count;

 private:
  unsigned packed_;
};

/// Sums one span of a token that has at least `Least` live slots. A lane loads `Pieces` pieces of
/// `Batch` slots at once. On the wide path that must be all the slots.
template <class T, bool Wide, int Least, int Batch, int Pieces>
__device__ void sum_span(const CombineProblem& p, const Slots& slots, bfloat16* out, unsigned begin,
                         int block_shift) {
  constexpr unsigned width = combine_width, step = width * warp_size, run_columns = 128;
  static_assert(Pieces * step <= warp_size / max_ranks * run_columns);
  const unsigned end = min(begin + p.spans.length, p.columns);
  const auto rows = slots.rows<T>(p.wire, p.columns);
  const float* const scales = slots.rows<float>(p.wire_scales, p.scale_count).own();
#pragma unroll 1
  for (; begin < end; begin += Pieces * step) {
    // One load brings all the scales: each run of lanes takes those of the next `run_columns`.
    float scale = absent_factor;
    if (sizeof(T) == 1 && Slots::held() < slots.count) {
      scale = scales[min(begin + lane() / max_ranks * run_columns, end - 1) >> block_shift];
    }
    const unsigned first = first_column<width, Wide>(lane());
    Vec<float, width> sums[Pieces] = {};
#pragma unroll 1
    for (int done = 0; done < (Wide ? 1 : slots.count); done += Batch) {
      Columns<T, width, Wide> terms[Pieces][Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const T* const row = rows.of(done + i);
        if (i >= Least && done + i >= slots.count) continue;
#pragma unroll
        for (int piece = 0; piece < Pieces; ++piece) {
          // A piece past the end repeats the last, which spares each load a condition.
          const unsigned column = begin + piece * step + first;
          terms[piece][i].read(row + (Wide ? min(column, end - width) : column), end - column);
        }
      }
#pragma unroll
      for (int piece = 0; piece < Pieces; ++piece) {
        const int run = (piece * step + first) / run_columns * max_ranks;
#pragma unroll
        for (int i = 0; i < Batch; ++i) {
          add_row(sums[piece], terms[piece][i], sizeof(T) > 1 ? 1 : shuffle(scale, run + done + i));
        }
      }
    }
#pragma unroll
    for (int piece = 0; piece < Pieces; ++piece) {
      const unsigned column = begin + piece * step + first;
      const auto result = convert<bfloat16>(sums[piece]);
      if (column < end) write<Wide>(out + column, result, end - column);
    }
  }
}

__device__ inline void sum_weights(const CombineProblem& p, const Slots& slots, int64_t token,
                                   int top_k) {
  const auto rows = slots.rows<float>(p.wire_weights, top_k);
  Vec<float, 1> sum{};
  add_terms<max_ranks, true>(sum, 1, [&](int i) {
    return Term<float>{i < slots.count && lane() < top_k, rows.of(i) + lane(), {}};
  });
  if (lane() < top_k) p.out_weights[token * top_k + lane()] = sum[0];
}

// Unless it is told how many blocks will do, nvcc saves registers by loading one row at a time.
template <class T, int TopK, int Block, bool Wide>
__global__ void __launch_bounds__(combine_threads, Wide && PK_CUDA && PK_SM < 100 ? 4 : 3)
    combine_kernel(const __grid_constant__ Group group, const __grid_constant__ CombineProblem p) {
  constexpr int fixed_shift = std::countr_zero(unsigned{Block});
  const int top_k = TopK ? TopK : p.top_k, shift = Block ? fixed_shift : p.block_shift;
  if (failed(group)) {
    if (p.out_weights) poison(p.out_weights, p.tokens * top_k);
    return poison(p.out, p.tokens * p.columns);
  }
  for (unsigned span = grid_warp(); span < p.spans.count; span += grid_warps()) {
    const int64_t token = span / p.spans.per_token;
    const Slots slots(place_of(p, token, top_k), group.size, p.capacity);
    const unsigned begin = span % p.spans.per_token * p.spans.length;
    bfloat16* const out = p.out + token * p.columns;
    if (p.out_weights && begin == 0) sum_weights(p, slots, token, top_k);
    // FP8 takes so many instructions a byte that a slot which is not live must take none.
    if constexpr (!Wide) {
      sum_span<T, Wide, 1, 4, 1>(p, slots, out, begin, shift);
    } else if (slots.count <= 4) {
      sum_span<T, Wide, 0, 4, 2>(p, slots, out, begin, shift);
    } else if constexpr (sizeof(T) > 1) {
      sum_span<T, Wide, 5, max_ranks, 1>(p, slots, out, begin, shift);
    } else if (slots.count == 5) {
      sum_span<T, Wide, 5, 5, 2>(p, slots, out, begin, shift);
    } else if (slots.count == 6) {
      sum_span<T, Wide, 6, 6, 2>(p, slots, out, begin, shift);
    } else {
      sum_span<T, Wide, 7, max_ranks, 1>(p, slots, out, begin, shift);
    }
  }
  finish(group);
}

}  // namespace pk::kernels
