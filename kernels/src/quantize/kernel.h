// The kernel of quantize_blockwise.
#pragma once

#include <polykern/kernel.h>
#include <polykern_kernels/access.h>
#include <polykern_kernels/quantize.h>

namespace pk::kernels {

inline constexpr int threads = 128;
inline constexpr int width = 8;   ///< Elements per lane and load.
inline constexpr int pieces = 4;  ///< Loads that each lane has in flight.

/// Each run of `Block / width` lanes takes `pieces` blocks. Blocks are numbered as their scales
/// are.
template <class T, int Block, bool Wide>
__global__ void __launch_bounds__(threads)
    quantize_kernel(const T* x, fp8_e4m3* q, float* scales, int64_t columns, unsigned per_row,
                    unsigned blocks) {
  constexpr unsigned lanes = Block / width, runs = threads / lanes;
  const unsigned first = blockIdx.x * runs * pieces + threadIdx.x / lanes;
  const unsigned place = threadIdx.x % lanes;

  Columns<T, width, Wide> inputs[pieces];
  int64_t starts[pieces];
  int counts[pieces];
#pragma unroll
  for (int piece = 0; piece < pieces; ++piece) {
    const unsigned block = first + piece * runs;
    const int64_t column = int64_t{block % per_row} * Block + first_column<width, Wide>(place);
    starts[piece] = block / per_row * columns + column;
    counts[piece] = block < blocks ? static_cast<int>(min(columns - column, int64_t{Block})) : 0;
    if (counts[piece] > 0) inputs[piece].read(x + starts[piece], counts[piece]);
  }
#pragma unroll
  for (int piece = 0; piece < pieces; ++piece) {
    const Quantized<width> result = quantize<Block>(inputs[piece].values());
    if (counts[piece] <= 0) continue;
    write<Wide>(q + starts[piece], result.values, counts[piece]);
    if (place == 0) scales[first + piece * runs] = result.scale;
  }
}

template <class T, int Block, bool Wide>
void launch_quantize(const T* x, fp8_e4m3* q, float* scales, int64_t columns, int64_t blocks) {
  constexpr int per_block = threads * width * pieces / Block;
  launch<quantize_kernel<T, Block, Wide>>({.grid = ceil_div(blocks, per_block), .block = threads},
                                          x, q, scales, columns, ceil_div(columns, Block), blocks);
}

}  // namespace pk::kernels
