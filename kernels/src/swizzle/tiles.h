// Finds the rows that a tile of the swizzled array stands for, from offsets on the device.
#pragma once

#include <polykern_kernels/swizzle.h>

#include "common/indices.h"

namespace pk::kernels {

enum class Direction { swizzle, unswizzle };

struct SwizzleProblem {
  uint8_t* plain;
  uint8_t* tiled;
  Indices offsets;
  int32_t* tiled_offsets;  ///< Written unless null.
  int groups, rows, columns;
  int tiles;  ///< That `tiled` has room for.
};

struct Tile {
  int first_row, rows;  ///< In the plain array.
  bool stored;          ///< If not, the rows belong to no group, or `tiled` ends before the tile.
};

__device__ inline int tiles_of(int rows) { return (rows + 127u) / 128; }

/// The tiles after the last group's stand for the rows before the first group and after the last.
__device__ inline Tile spare_tile(int index, int begin, int end, int rows) {
  const int head = tiles_of(begin);
  if (index < head) return {128 * index, min(128, begin - 128 * index), false};
  if (index - head >= tiles_of(rows - end)) return {0, 0, false};
  const int first = end + 128 * (index - head);
  return {first, min(128, rows - first), false};
}

/// The whole block calls this once, and takes a group per thread until it has the tile. A kernel
/// that made one table for all blocks would cost more than a small swizzle does.
template <int Threads>
__device__ Tile find_tile(const SwizzleProblem& p, int index) {
  __shared__ Tile found;
  const bool record = blockIdx.x == 0 && p.tiled_offsets;
  if (record && threadIdx.x == 0) p.tiled_offsets[0] = 0;
  // The offsets are clamped to the array and never fall, so no two groups share a row.
  int group = threadIdx.x;
  int offset = p.offsets[min(group + 1, p.groups)];
  const int begin = max(0, min(p.offsets[0], p.rows));
  int end = begin, tiles = 0;  // Of the groups so far.
  while (true) {
    offset = min(offset, p.rows);
    const Scan<int> ends = block_scan<Threads>(offset, end, Max{});
    const int rows = max(offset, ends.before) - ends.before;
    const Scan<int> starts = block_scan<Threads>(tiles_of(rows), tiles);
    const int next = starts.before + tiles_of(rows);
    if (starts.before <= index && index < next) {
      const int skipped = 128 * (index - starts.before);
      found = {ends.before + skipped, min(128, rows - skipped), index < p.tiles};
    }
    if (record && group < p.groups) p.tiled_offsets[group + 1] = 128 * next;
    end = ends.total;
    tiles = starts.total;
    group += Threads;
    if (group - int(threadIdx.x) >= p.groups || (index < tiles && !record)) break;
    offset = p.offsets[min(group + 1, p.groups)];
  }
  __syncthreads();
  return index < tiles ? found : spare_tile(index - tiles, begin, end, p.rows);
}

/// The grid's tiles. There is always one, as the first block records the offsets.
template <Direction Way>
int64_t tiles_to_visit(const SwizzleProblem& p) {
  if (Way == Direction::swizzle) return std::max(p.tiles, 1);
  return swizzled_rows(p.rows, p.groups + 2) / 128;
}

}  // namespace pk::kernels
