// The swizzle for any width and alignment. It still moves whole vectors, through shared memory.
#pragma once

#include <polykern/device.h>

#include "tiles.h"

namespace pk::kernels {

inline constexpr int generic_threads = 128;
inline constexpr int generic_pieces = 4;  ///< Vectors that each thread has in flight.
/// A block stages four runs of at most this many bytes.
inline constexpr int longest_run = 4 * generic_threads * generic_pieces;

using Bytes16 = Vec<uint8_t, 16>;

/// A quarter of the block's threads copy a run of bytes between two places that are aligned alike.
__device__ inline void copy_run(uint8_t* to, const uint8_t* from, int size) {
  constexpr int team = generic_threads / 4;
  static_assert(team >= 32);
  const int member = threadIdx.x % team;
  const int head = min(size, static_cast<int>(-reinterpret_cast<uintptr_t>(from) % 16));
  const int tail = head + ((size - head) & -16);

  Bytes16 held[generic_pieces] = {};
#pragma unroll
  for (int i = 0; i < generic_pieces; ++i) {
    const int at = head + 16 * (member + i * team);
    if (at < tail) held[i] = load<16>(from + at);
  }
  // The ragged ends take a thread per byte.
  const int byte = member < 16 ? member : tail + member - 16;
  if (byte < (member < 16 ? head : size)) to[byte] = from[byte];
#pragma unroll
  for (int i = 0; i < generic_pieces; ++i) {
    const int at = head + 16 * (member + i * team);
    if (at < tail) store(to + at, held[i]);
  }
}

/// The four bytes from `at` on, of which only `count` are kept.
__device__ inline uint32_t unaligned_word(const uint8_t* aligned, int at, int count) {
  const auto* words = reinterpret_cast<const uint32_t*>(aligned + (at & -4));
  return __funnelshift_r(words[0], words[1], 8 * at) & ~0u >> 8 * max(0, 4 - count);
}

/// Writes at most `count` bytes of each word, in units of `Unit`, to its own quarter of the stage.
template <class Unit, int Pitch>
__device__ void spread(uint8_t (&stage)[4][Pitch], int at, const Bytes16& words, int count) {
  const auto units = bit_cast<Vec<Vec<Unit, 4 / sizeof(Unit)>, 4>>(words);
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
    store_first(reinterpret_cast<Unit*>(stage[quarter] + at), units[quarter], count / sizeof(Unit));
  }
}

/// Each block takes `1 << row_shift` whole rows from each quarter of a tile or, if even one is too
/// long, a part of one row. Either way that is four runs of adjacent bytes in the plain array.
template <Direction Way, bool TiledAligned>
__global__ void __launch_bounds__(generic_threads)
    generic_kernel(const SwizzleProblem p, int row_shift, unsigned blocks_per_tile) {
  constexpr bool forward = Way == Direction::swizzle;
  constexpr int pitch = longest_run + 32;  // With room to align a run, and to read past it.
  __shared__ alignas(16) uint8_t stage[4][pitch];
  const int index = blockIdx.x / blocks_per_tile;
  const Tile tile = find_tile<generic_threads>(p, index);
  if (forward ? index >= p.tiles : tile.rows == 0) return;

  const unsigned part = blockIdx.x % blocks_per_tile << row_shift;
  const int rows = 1 << row_shift, first_row = part % 32, first_column = part / 32 * longest_run;
  const int columns = min(longest_run, p.columns - first_column);
  const int live_rows = forward && !tile.stored ? 0 : tile.rows - first_row;

  const int own = threadIdx.x / (generic_threads / 4);
  const int64_t own_row = int64_t{tile.first_row} + first_row + 32 * own;
  uint8_t* const run = p.plain + own_row * p.columns + first_column;
  const int size = max(0, min(rows, live_rows - 32 * own)) * columns;
  const int skew = reinterpret_cast<uintptr_t>(run) % 16;  // The same for rows that are 32 apart.

  // A vector of the swizzled array holds four columns of one row from each run.
  uint8_t* const tiled =
      p.tiled + swizzled_index(first_row, first_column, p.columns, int64_t{128} * index);
  const auto each_vector = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < generic_pieces; ++i) {
      const int vector = threadIdx.x + i * generic_threads;
      const int row = vector & (rows - 1), column = 4 * (vector >> row_shift);
      if (column < columns) visit(i, row, column, tiled + (128 * column + 16 * row));
    }
  };

  if constexpr (forward) {
    copy_run(stage[own] + skew, run, size);
    __syncthreads();
    each_vector([&](int, int row, int column, uint8_t* address) {
      Vec<uint32_t, 4> words;
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        const int at = skew + row * columns + column;
        const uint32_t word = unaligned_word(stage[quarter], at, columns - column);
        words[quarter] = row + 32 * quarter < live_rows ? word : 0;
      }
      const auto bytes = bit_cast<Bytes16>(words);
      TiledAligned ? store(address, bytes) : store_first(address, bytes, 16);
    });
  } else {
    Bytes16 held[generic_pieces] = {};
    each_vector([&](int i, int, int, const uint8_t* address) {
      if (tile.stored) held[i] = TiledAligned ? load<16>(address) : load_first<16>(address, 16);
    });
    const auto stage_in = [&](auto unit) {
      each_vector([&](int i, int row, int column, uint8_t*) {
        spread<decltype(unit)>(stage, skew + row * columns + column, held[i], columns - column);
      });
    };
    const int misfit = (skew | columns) & 3;
    misfit & 1 ? stage_in(uint8_t{}) : misfit ? stage_in(uint16_t{}) : stage_in(uint32_t{});
    __syncthreads();
    copy_run(run, stage[own] + skew, size);
  }
}

template <Direction Way, bool TiledAligned>
void launch_generic(const SwizzleProblem& p) {
  int row_shift = 5;
  while (row_shift > 0 && swizzled_columns(p.columns) << row_shift > longest_run) --row_shift;
  const int64_t per_tile = (32 >> row_shift) * std::max(ceil_div(p.columns, longest_run), 1);
  launch<generic_kernel<Way, TiledAligned>>(
      {.grid = tiles_to_visit<Way>(p) * per_tile, .block = generic_threads}, p, row_shift,
      per_tile);
}

}  // namespace pk::kernels
