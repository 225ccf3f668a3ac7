// The tile selector, and each target's table of tiles. Plain C++, so that any slice can run it.
#pragma once

#include <polykern/kernel.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

namespace pk::kernels::gemm {

enum class Engine {
  pipelined,  ///< Persistent, and fed by the tensor memory accelerator.
  tiled,      ///< Matrix instructions on any layout and alignment.
  plain,
};

struct TileChoice {
  const char* name;
  Engine engine;
  int rows, columns;
  int blocks = 1;           ///< That share the tile, as a cluster.
  bool blockwise = true;    ///< It takes blocks of scales.
  bool large = false;       ///< It is for problems that fill the device with 256x256 tiles.
  int column_multiple = 1;  ///< It is for results whose width is a multiple of this.
};

/// The pipelined engine shares the rows of its last tiles among idle blocks, down to this many.
inline constexpr int least_shared_rows = 64;
/// In its tiles of 256 columns for one block, fewer rows cost as much as this many.
inline constexpr int least_wide_rows = 144;

/// All that the selector knows. `m` and `k` are a group's, on average.
struct Workload {
  int64_t groups, m, n, k;
  int element_bytes;
  bool variable_k, blockwise;
  bool copyable;  ///< The pipelined engine can read and write its arrays.
  int units;
};

namespace tables {

inline constexpr TileChoice plain{"plain_64x64", Engine::plain, 64, 64};
inline constexpr TileChoice mma{"mma_128x128", Engine::tiled, 128, 128};

inline constexpr TileChoice portable[] = {plain};
inline constexpr TileChoice sm89[] = {mma, plain};
inline constexpr TileChoice gfx9[] = {
    {"mfma_256x256", Engine::tiled, 256, 256, 1, false, true, 256},
    {"mfma_256x128", Engine::tiled, 256, 128, 1, false, true},
    {"mfma_128x128", Engine::tiled, 128, 128},
    plain,
};
inline constexpr TileChoice sm90a[] = {
    {"wgmma_256x256", Engine::pipelined, 256, 256, 2},
    {"wgmma_256x128", Engine::pipelined, 256, 128},
    {"wgmma_176x128", Engine::pipelined, 176, 128},
    {"wgmma_128x128", Engine::pipelined, 128, 128},
    {"wgmma_64x128", Engine::pipelined, 64, 128},
    {"wgmma_192x256", Engine::pipelined, 192, 256},
    mma,
    plain,
};

}  // namespace tables

/// The tiles of a target, best first.
constexpr std::span<const TileChoice> table_of(std::string_view target) {
  target = target.substr(0, target.find(':'));
  if (target == "gfx942" || target == "gfx950") return tables::gfx9;
  if (target == "sm_90a") return tables::sm90a;
  int sm = 0;
  if (target.starts_with("sm_") || target.starts_with("compute_")) {
    for (char digit : target) sm = digit >= '0' && digit <= '9' ? 10 * sm + (digit - '0') : sm;
  }
  if (sm >= 89) return tables::sm89;
  return tables::portable;
}

/// What a tile needs in order to give the right result.
inline Need needs_of(const TileChoice& tile, const Workload& work) {
  return need(tile.blockwise || !work.blockwise, "scales that are not blockwise") &&
         need(tile.engine != Engine::pipelined || tile.columns / tile.blocks == 128 ||
                  work.element_bytes == 2,
              "a 16-bit type") &&
         need(tile.engine != Engine::pipelined || work.copyable,
              "rows that are not empty and 16-byte aligned, and the nt layout for FP8");
}

/// An estimate of the pipelined engine's clock cycles, if equally many groups have each of these
/// multiples of the mean size.
inline double cycles_of(const TileChoice& tile, const Workload& work,
                        std::initializer_list<double> shares) {
  const double strips = tile.columns / tile.blocks / 64;
  const double stages = std::floor(1536 / (64 * strips + tile.rows));
  const double steps = ceil_div(work.k * work.element_bytes, 128);
  double tiles = 0, total = 0, longest = 0;
  for (double share : shares) {
    const double m = std::max(share * work.m, 1.0), down = std::ceil(m / tile.rows);
    const double rows =
        std::max<double>(16 * std::ceil(m / down / 16), strips > 2 ? least_wide_rows : 0);
    // The slowest of the tensor cores, shared memory, L2, and a stage's round trip.
    const double step = std::max({2 * strips * rows, 1.1 * (128 * strips + (strips + 1) * rows),
                                  3 * (64 * strips + rows / tile.blocks), 3000 / stages});
    const double each = steps * step + 8 * strips * rows + 1500;
    const double count = down * ceil_div(work.n, tile.columns) * work.groups / shares.size();
    tiles += count;
    total += count * each;
    longest = std::max(longest, each);
  }
  const double places = std::max(work.units / tile.blocks, 1);
  // Equal tiles run in waves, and unequal ones end raggedly.
  return std::max(longest, shares.size() == 1 ? std::ceil(tiles / places) * longest
                                              : total / places + longest / 4);
}

/// Only the device knows the sizes of the groups, so a tile must suit uneven ones too.
inline double cost_of(const TileChoice& tile, const Workload& work) {
  const double even = cycles_of(tile, work, {1});
  if (work.groups == 1 || work.variable_k) return even;
  return 2 * even + (work.groups < 4 ? cycles_of(tile, work, {0.4, 1.6})
                                     : cycles_of(tile, work, {0.15, 0.45, 1, 2.4}));
}

/// The first tile that can run and suits the problem, unless a later one is clearly faster.
inline const TileChoice& select_tile(std::span<const TileChoice> table, const Workload& work) {
  const int64_t large_tiles = work.groups * ceil_div(work.m, 256) * ceil_div(work.n, 256);
  const bool small = work.groups >= 2 && large_tiles < work.units;
  const TileChoice* best = nullptr;
  double least = 0;
  for (const TileChoice& tile : table) {
    if (needs_of(tile, work).unmet || (tile.large && small) || work.n % tile.column_multiple) {
      continue;
    }
    if (tile.engine != Engine::pipelined) return best ? *best : tile;
    if (const double cost = cost_of(tile, work); !best || cost < 0.96 * least) {
      best = &tile;
      least = cost;
    }
  }
  return *best;
}

}  // namespace pk::kernels::gemm
