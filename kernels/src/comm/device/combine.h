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

/// The row that a packed slot names, in an array that has `columns` of them.
template <class T>
__device__ const T* row_at(unsigned place, const Peers& array, unsigned columns) {
  return array.at<T>(place % max_ranks) + uint64_t{place / max_ranks} * columns;
}

/// A token's live slots, in their order. There is at most one for each rank.
struct Slots {
  __device__ Slots(const CombineProblem& p, int64_t token, int top_k, unsigned ranks) {
    unsigned own_rank = ranks, own_row = 0;
    if (lane() < top_k) {
      const int* place = p.places + 2 * (token * top_k + lane());
      own_rank = place[0];
      own_row = place[1];
    }
    LaneMask rest = ballot(own_rank < ranks && own_row < p.capacity);
    count = count_lanes(rest);
#pragma unroll
    for (int i = 0; i < max_ranks; ++i, rest &= rest - 1) {
      packed[i] = shuffle(own_row * max_ranks + own_rank, first_lane(rest));
    }
  }

  int count;
  unsigned packed[max_ranks];
};

/// Sums one span of a token that has from `Least` to `Most` live slots. With few 16-bit ones, a
/// lane takes two pieces at once, to keep as many loads in flight.
template <class T, bool Wide, int Least, int Most>
__device__ void sum_span(const CombineProblem& p, const Slots& slots, bfloat16* out, unsigned begin,
                         int block_shift) {
  constexpr int width = combine_width, step = width * warp_size,
                pieces = Wide && sizeof(T) > 1 && Most <= 4 ? 2 : 1;
  const unsigned end = min(begin + p.spans.length, p.columns);
#pragma unroll 1
  for (unsigned first = begin + first_column<width, Wide>(lane()); first < end;
       first += pieces * step) {
    Vec<float, width> sums[pieces] = {};
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      // A piece past the end repeats the first, which spares each load a condition.
      const unsigned column = first + piece * step < end ? first + piece * step : first;
      const auto term_at = [&](int i) {
        // On sm_100 the addresses of eight rows and their scales would not fit in registers. A zero
        // that the compiler cannot foresee makes it work the later ones out again for each column.
        constexpr bool is_tight = PK_SM >= 100 && sizeof(T) == 1 && Most > 6;
        const unsigned place = slots.packed[i] + (is_tight && i >= 3 ? column >> 31 : 0);
        Term<T> term{
            i < Least || i < slots.count, row_at<T>(place, p.wire, p.columns) + column, {}};
        if constexpr (sizeof(T) == 1) {
          term.scale = row_at<float>(place, p.wire_scales, p.scale_count) + (column >> block_shift);
        }
        return term;
      };
      constexpr int batch = Wide ? Most : 2;  // Scalar loads take a register for each element.
#pragma unroll
      for (int done = 0; done < Most; done += batch) {
        if (done > 0 && done >= slots.count) break;
        add_terms<batch, Wide>(sums[piece], end - column, [&](int i) { return term_at(done + i); });
      }
    }
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      const unsigned column = first + piece * step;
      if (column < end) write<Wide>(out + column, convert<bfloat16>(sums[piece]), end - column);
    }
  }
}

// Unless it is told how many blocks will do, nvcc saves registers by loading one row at a time.
template <class T, int TopK, int Block, bool Wide>
__global__ void __launch_bounds__(combine_threads, 3)
    combine_kernel(const __grid_constant__ Group group, const __grid_constant__ CombineProblem p) {
  constexpr int fixed_shift = std::countr_zero(unsigned{Block});
  const int top_k = TopK ? TopK : p.top_k, shift = Block ? fixed_shift : p.block_shift;
  if (failed(group)) {
    if (p.out_weights) poison(p.out_weights, p.tokens * top_k);
    return poison(p.out, p.tokens * p.columns);
  }
  for (unsigned span = grid_warp(); span < p.spans.count; span += grid_warps()) {
    const int64_t token = span / p.spans.per_token;
    const unsigned begin = span % p.spans.per_token * p.spans.length;
    const Slots slots(p, token, top_k, group.size);
    bfloat16* const out = p.out + token * p.columns;
    if (p.out_weights && begin == 0 && lane() < top_k) {
      Vec<float, 1> sum{};
      add_terms<max_ranks, true>(sum, 1, [&](int i) {
        return Term<float>{
            i < slots.count, row_at<float>(slots.packed[i], p.wire_weights, top_k) + lane(), {}};
      });
      p.out_weights[token * top_k + lane()] = sum[0];
    }
    // FP8 takes so many instructions a byte that a slot which is not live must take none.
    if (Wide && slots.count <= 4) {
      sum_span<T, Wide, 0, 4>(p, slots, out, begin, shift);
    } else if constexpr (sizeof(T) > 1 || !Wide) {
      sum_span<T, Wide, 0, max_ranks>(p, slots, out, begin, shift);
    } else if (slots.count == 5) {
      sum_span<T, Wide, 5, 5>(p, slots, out, begin, shift);
    } else if (slots.count == 6) {
      sum_span<T, Wide, 6, 6>(p, slots, out, begin, shift);
    } else {
      sum_span<T, Wide, 7, max_ranks>(p, slots, out, begin, shift);
    }
  }
  finish(group);
}

}  // namespace pk::kernels
