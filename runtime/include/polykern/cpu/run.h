// Runs a kernel on the host's cores. pk::launch calls this on the cpu targets.
#pragma once

#include <cstddef>

namespace pk::cpu {

inline constexpr unsigned max_block_threads = 1024;
inline constexpr unsigned max_cooperative_blocks = 1024;

struct Grid {
  unsigned grid[3], block[3], cluster[3];
  std::size_t shared_bytes;
  bool cooperative;
  int warp_size;
};

/// Calls `thread(params)` once per GPU thread and returns when all are done.
/// Throws std::runtime_error for a deadlock, a trap or a failed assert.
void run(const Grid& grid, void (*thread)(void** params), void** params);

}  // namespace pk::cpu
