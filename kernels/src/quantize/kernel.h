// The kernel of quantize_blockwise.
#pragma once

#include <polykern/kernel.h>
#include <polykern_kernels/access.h>
#include <polykern_kernels/quantize.h>

namespace pk::kernels {

struct QuantizeTuning {
  static constexpr int threads = 128;
  static constexpr int width = 8;   ///< Elements per lane and load.
  static constexpr int pieces = 4;  ///< Loads that each lane has in flight.
  static constexpr Cache loads = Cache::normal, stores = Cache::normal;
};

/// Each run of `Block / width` lanes takes `pieces` blocks. Blocks are numbered as their scales
/// are.
template <class T, int Block, bool Wide, class Tuning = QuantizeTuning>
__global__ void __launch_bounds__(Tuning::threads)
    quantize_kernel(const T* x, fp8_e4m3* q, float* scales, int64_t columns, unsigned per_row,
                    unsigned blocks) {
  constexpr int width = Tuning::width, pieces = Tuning::pieces;
  constexpr unsigned lanes = Block / width, runs = Tuning::threads / lanes;
  const unsigned first = blockIdx.x * runs * pieces + threadIdx.x / lanes;
  const unsigned place = threadIdx.x % lanes;

  Vec<T, width> values[pieces];
  int64_t starts[pieces], counts[pieces];
#pragma unroll
  for (int piece = 0; piece < pieces; ++piece) {
    const unsigned block = first + piece * runs;
    const int64_t column = int64_t{block % per_row} * Block + place * width;
    starts[piece] = block / per_row * columns + column;
    counts[piece] = block < blocks ? columns - column : 0;
    values[piece] = {};
    if (counts[piece] > 0) {
      values[piece] = read<width, Wide, Tuning::loads>(x + starts[piece], counts[piece]);
    }
  }
#pragma unroll
  for (int piece = 0; piece < pieces; ++piece) {
    const Quantized<width> result = quantize<Block>(values[piece]);
    if (counts[piece] <= 0) continue;
    write<Wide, Tuning::stores>(q + starts[piece], result.values, counts[piece]);
    if (place == 0) scales[first + piece * runs] = result.scale;
  }
}

template <class T, int Block, bool Wide, class Tuning = QuantizeTuning>
void launch_quantize(const T* x, fp8_e4m3* q, float* scales, int64_t columns, int64_t blocks) {
  constexpr int per_block = Tuning::threads * Tuning::width * Tuning::pieces / Block;
  launch<quantize_kernel<T, Block, Wide, Tuning>>(
      {.grid = ceil_div(blocks, per_block), .block = Tuning::threads}, x, q, scales, columns,
      ceil_div(columns, Block), blocks);
}

}  // namespace pk::kernels
