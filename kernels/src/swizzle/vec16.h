// The swizzle for rows of whole 16-byte vectors, which needs no shared memory.
#pragma once

#include "tiles.h"

namespace pk::kernels {

inline constexpr int vec16_across = 4;  ///< Adjacent lanes that take adjacent vectors of a row.
inline constexpr int vec16_pieces = 2;  ///< Matrices that each thread has in flight.

using Words = Vec<uint32_t, 4>;

/// A thread moves 16 columns of the rows r, r + 32, r + 64 and r + 96. As 32-bit words these are a
/// 4x4 matrix, whose transpose is four vectors of the swizzled array.
template <Direction Way>
__global__ void __launch_bounds__(32 * vec16_across, 8)
    vec16_kernel(const SwizzleProblem p, unsigned blocks_per_tile) {
  constexpr bool forward = Way == Direction::swizzle;
  constexpr int across = vec16_across, pieces = vec16_pieces;
  const int index = blockIdx.x / blocks_per_tile;
  const Tile tile = find_tile<32 * across>(p, index);
  if (forward && index >= p.tiles) return;
  const int row = threadIdx.x / across;
  const int first = 16 * (blockIdx.x % blocks_per_tile * across * pieces + threadIdx.x % across);
  const auto plain = [&](int column, int i) {
    const int64_t start = (int64_t{tile.first_row} + row + 32 * i) * p.columns + column;
    return reinterpret_cast<uint32_t*>(p.plain + start);
  };
  const auto tiled = [&](int column, int i) {
    const int64_t start = swizzled_index(row, column, p.columns, int64_t{128} * index) + 512 * i;
    return reinterpret_cast<uint32_t*>(p.tiled + start);
  };

  Words matrix[pieces][4] = {};
#pragma unroll
  for (int piece = 0; piece < pieces; ++piece) {
    const int column = first + 16 * across * piece;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (column < p.columns && tile.stored && (forward ? row + 32 * i : row) < tile.rows) {
        matrix[piece][i] = load<4>(forward ? plain(column, i) : tiled(column, i));
      }
    }
  }
#pragma unroll
  for (int piece = 0; piece < pieces; ++piece) {
    const int column = first + 16 * across * piece;
    const Words* m = matrix[piece];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (column < p.columns && (forward || row + 32 * i < tile.rows)) {
        store(forward ? tiled(column, i) : plain(column, i),
              Words{m[0][i], m[1][i], m[2][i], m[3][i]});
      }
    }
  }
}

template <Direction Way>
void launch_vec16(const SwizzleProblem& p) {
  const int64_t per_tile = std::max(ceil_div(p.columns, 16 * vec16_across * vec16_pieces), 1);
  launch<vec16_kernel<Way>>({.grid = tiles_to_visit<Way>(p) * per_tile, .block = 32 * vec16_across},
                            p, per_tile);
}

}  // namespace pk::kernels
