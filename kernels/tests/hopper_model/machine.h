// The modelled GPU's state: each block's shared memory, and its barriers.
#pragma once

#include <polykern/device.h>

#include <chrono>
#include <mutex>
#include <thread>

extern __shared__ char model_shared[];

namespace model {

inline constexpr int units = 4, threads = 384;
/// Shared addresses start here, as on the GPU.
inline constexpr uint32_t reserved = 1024;

struct Counter {
  int arrived = 0, rounds = 0;
};

inline struct State {
  int cluster;
  uint32_t shared_end;
  std::chrono::steady_clock::time_point deadline;
  char* shared[units];  ///< Null until the block starts.
  Counter clusters[units], warpgroups[units][2];
  int stores_in_flight;
} state;
inline std::mutex mutex;

inline void begin_launch(int cluster, int shared_bytes) {
  state = {};
  state.cluster = cluster;
  state.shared_end = reserved + shared_bytes;
  state.deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
}

inline void end_launch() { pk::check(!state.stores_in_flight, "a block left a store unfinished"); }

inline char* shared(uint32_t address, unsigned block = blockIdx.x) {
  assert(address >= reserved && address < state.shared_end && state.shared[block]);
  return state.shared[block] + (address - reserved);
}

/// In the 128-byte swizzle, bits 7 to 9 of an address flip bits 4 to 6.
inline uint32_t swizzled(uint32_t address) { return address ^ (address >> 3 & 0x70); }

inline unsigned block_of_rank(int rank) {
  return blockIdx.x / state.cluster * state.cluster + rank;
}

template <class Condition>
void wait_until(Condition condition) {
  while (!(std::lock_guard(mutex), condition())) {
    pk::cpu::poll();
    if (threadIdx.x == 0) assert(std::chrono::steady_clock::now() < state.deadline);
  }
}

inline void meet(Counter& counter, int members) {
  std::unique_lock lock(mutex);
  const int round = counter.rounds;
  if (++counter.arrived == members) counter = {0, round + 1};
  lock.unlock();
  wait_until([&] { return counter.rounds > round; });
}

struct MemoryBarrier {
  int32_t bytes;
  uint8_t pending, arrivals, parity;

  void update(int arrived, int announced) {
    assert(pending >= arrived);
    const std::lock_guard lock(mutex);
    pending -= arrived;
    bytes += announced;
    if (pending == 0 && bytes == 0) *this = {0, arrivals, arrivals, uint8_t(!parity)};
  }
};

inline MemoryBarrier& barrier(uint32_t address, unsigned block = blockIdx.x) {
  return *reinterpret_cast<MemoryBarrier*>(shared(address, block));
}

}  // namespace model
