// The kernel of reduce_rows.
#pragma once

#include <polykern_kernels/reduce.h>

#include <bit>

#include "common/indices.h"

namespace pk::kernels {

struct ReduceProblem {
  const void* q;
  const float* scales;
  const float* weights;  ///< Null for weights of 1.
  Indices rows;
  bfloat16* out;
  int64_t tokens;
  unsigned row_count, columns, scales_per_row;
  int slots;
  int block_shift;
};

inline constexpr int threads = 128;

/// A thread sums `Width` columns of one token. Threads run on from one token to the next, so no
/// aligned row leaves lanes idle. Each has `Batch` rows in flight. `Block` is 0 in the generic
/// variant; otherwise it is the block size, and there are exactly `Batch` slots.
template <class T, int Batch, int Width, int Block, bool Wide>
__global__ void __launch_bounds__(threads)
    reduce_kernel(const ReduceProblem p, unsigned threads_per_token) {
  // Short rows leave most of a scalar run idle, so the threads can outnumber 2^32. The runs cannot.
  constexpr unsigned lanes = Wide ? 1 : run_lanes;
  const unsigned run = blockIdx.x * (threads / lanes) + threadIdx.x / lanes;
  const unsigned runs = threads_per_token / lanes;
  const int64_t token = run / runs;
  const unsigned column = first_column<Width, Wide>(run % runs * lanes + threadIdx.x % lanes);
  if (token >= p.tokens || (!Wide && column >= p.columns)) return;

  const int slots = Block ? Batch : p.slots;
  const T* values = static_cast<const T*>(p.q) + column;
  const float* scales =
      p.scales + (column >> (Block ? std::countr_zero(unsigned{Block}) : p.block_shift));
  Vec<float, Width> sum{};
#pragma unroll 1
  for (int first = 0; first < slots; first += Batch) {
    int rows[Batch];
    float weights[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      weights[i] = p.weights && i < slots - first ? p.weights[token * slots + first + i] : 1;
    }
    p.rows.read(rows, token * slots + first, slots - first);
    add_terms<Batch, Wide>(sum, p.columns - column, [&](int i) {
      const unsigned row = rows[i];
      return Term<T>{row < p.row_count, values + uint64_t{row} * p.columns,
                     scales + uint64_t{row} * p.scales_per_row, weights[i]};
    });
  }
  write<Wide>(p.out + token * p.columns + column, convert<bfloat16>(sum), p.columns - column);
}

template <class T, int Batch, int Width, int Block = 0, bool Wide = true>
void launch_reduce(const ReduceProblem& problem) {
  const int64_t per_token = threads_for<Width, Wide>(problem.columns);
  launch<reduce_kernel<T, Batch, Width, Block, Wide>>(
      {.grid = ceil_div(problem.tokens * per_token, threads), .block = threads}, problem,
      per_token);
}

}  // namespace pk::kernels
