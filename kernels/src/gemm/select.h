// The tile selector, and each target's table of tiles. Plain C++, so that any slice can run it.
#pragma once

#include <polykern/kernel.h>

#include <algorithm>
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
  bool blockwise = true;    ///< It takes blocks of scales.
  bool large = false;       ///< It is for problems that fill the device with 256x256 tiles.
  int column_multiple = 1;  ///< It is for results whose width is a multiple of this.
};

/// All that the selector knows. `m` and `k` are a group's, on average.
struct Workload {
  int64_t groups, m, n, k;
  int element_bytes;
  bool blockwise;
  bool copyable;  ///< The pipelined engine can read and write its arrays.
  int units;
};

namespace tables {

inline constexpr TileChoice plain{"plain_64x64", Engine::plain, 64, 64};
inline constexpr TileChoice mma{"mma_128x128", Engine::tiled, 128, 128};

inline constexpr TileChoice portable[] = {plain};
inline constexpr TileChoice sm89[] = {mma, plain};
inline constexpr TileChoice gfx9[] = {
    {"mfma_256x256", Engine::tiled, 256, 256, false, true, 256},
    {"mfma_256x128", Engine::tiled, 256, 128, false, true},
    {"mfma_128x128", Engine::tiled, 128, 128},
    plain,
};
inline constexpr TileChoice sm90a[] = {
    {"wgmma_256x256", Engine::pipelined, 256, 256},
    {"wgmma_256x128", Engine::pipelined, 256, 128},
    {"wgmma_176x256", Engine::pipelined, 176, 256},
    {"wgmma_176x128", Engine::pipelined, 176, 128},
    {"wgmma_128x256", Engine::pipelined, 128, 256},
    {"wgmma_128x128", Engine::pipelined, 128, 128},
    {"wgmma_64x256", Engine::pipelined, 64, 256},
    {"wgmma_64x128", Engine::pipelined, 64, 128},
    {"wgmma_32x128", Engine::pipelined, 32, 128},
    {"wgmma_16x128", Engine::pipelined, 16, 128},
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
         need(tile.engine != Engine::pipelined || work.copyable,
              "rows that are not empty and 16-byte aligned, and the nt layout for FP8");
}

/// Clock cycles of the pipelined engine, if the groups are even.
inline double cycles_of(const TileChoice& tile, const Workload& work) {
  const int blocks = tile.columns / 128;
  const int64_t down = std::max<int64_t>(ceil_div(work.m, tile.rows), 1);
  const int64_t rows = 16 * ceil_div(work.m, 16 * down);
  const int64_t tiles = work.groups * down * ceil_div(work.n, tile.columns);
  const int64_t waves = ceil_div(tiles, std::max(work.units / blocks, 1));
  const double step = std::max(4.0 * rows, 3.0 * (128 + rows / blocks));
  return waves * (ceil_div(work.k * work.element_bytes, 128) * step + 6.0 * rows + 500);
}

/// The first tile that can run and suits the problem, unless a later one is clearly faster.
inline const TileChoice& select_tile(std::span<const TileChoice> table, const Workload& work) {
  const int64_t large_tiles = work.groups * ceil_div(work.m, 256) * ceil_div(work.n, 256);
  const bool small = work.groups >= 2 && large_tiles < work.units;
  const TileChoice* best = nullptr;
  for (const TileChoice& tile : table) {
    if (needs_of(tile, work).unmet || (tile.large && small) || work.n % tile.column_multiple) {
      continue;
    }
    if (!best || (tile.engine == Engine::pipelined &&
                  cycles_of(tile, work) < 0.95 * cycles_of(*best, work))) {
      best = &tile;
    }
  }
  return *best;
}

}  // namespace pk::kernels::gemm
