// Symmetric buffers: a region of one size on each rank, all mapped by every rank.
#pragma once

#include "platform.h"
#include "rounds.h"

namespace pk::kernels {

struct Buffer {
  uint64_t bytes = 0;
  std::shared_ptr<Region> regions[max_ranks];
  std::unique_ptr<Multicast> multicast;
  char* multicast_data = nullptr;
};

/// Adds the steps that allocate `own` and map the other ranks' regions. The last calls `done`.
/// The buffer has multicast only if all ranks want it and get it.
void plan_buffer(Rounds& rounds, std::shared_ptr<Region> own, uint64_t bytes, bool multicast,
                 std::function<void(Buffer)> done);

}  // namespace pk::kernels
