// A model of src/gemm/sm90_ptx.h, from the PTX manual.
//
// Loads land as early as they may and stores read as late, so a buffer that is reused too soon
// gives a wrong result.
#pragma once

#include <cstring>
#include <deque>

#include "machine.h"
#include "tensor_map.h"

namespace pk::kernels::gemm {

inline uint32_t shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - model_shared + model::reserved;
}

inline bool elect() {
  sync_warp();
  return lane() == 0;
}

template <int Count>
void shrink_registers() {}
template <int Count>
void grow_registers() {}

struct Barrier {
  uint32_t address;

  void init(int arrivals) const {
    model::state.shared[blockIdx.x] = model_shared;
    model::barrier(address) = {0, uint8_t(arrivals), uint8_t(arrivals), 0};
  }
  void arrive_expecting(int bytes) const { model::barrier(address).update(1, bytes); }
  void arrive_in(int blocks) const {
    if (lane() < blocks) model::barrier(address, model::block_of_rank(lane())).update(1, 0);
  }
  /// A warp's lanes look at the barrier together.
  void wait(int parity) const {
    const auto& barrier = model::barrier(address);
    if (lane() == 0) model::wait_until([&] { return barrier.parity != parity; });
    sync_warp();
  }
};

inline void publish_barriers() {}
inline void sync_cluster(int blocks) {
  model::meet(model::state.clusters[model::block_of_rank(0)], blocks * model::threads);
}

inline void sync_warpgroup(int index) {
  model::meet(model::state.warpgroups[blockIdx.x][index], 128);
}

struct Corner {
  int x, y, z;
};

/// Calls `move(shared, global)` for each element of a box. `global` is null outside the map.
template <class Move>
void for_box(uint32_t address, unsigned block, const CUtensorMap& map, Corner at, Move move) {
  assert(address % 1024 == 0 && at.x * map.element_bytes % 16 == 0);
  for (int line = 0; line < map.lines; ++line) {
    for (int byte = 0; byte < 128; byte += map.element_bytes) {
      move(model::shared(model::swizzled(address + 128 * line + byte), block),
           map.at(at.x + byte / map.element_bytes, at.y + line, at.z));
    }
  }
}

inline void prefetch(const CUtensorMap&) {}
inline void prefetch_box(const CUtensorMap&, Corner) {}

inline void load_box(uint32_t to, const CUtensorMap& map, Corner at, Barrier done,
                     unsigned block = blockIdx.x) {
  for_box(to, block, map, at, [&](char* shared, const char* global) {
    std::memcpy(shared, global ? global : "\0", map.element_bytes);
  });
  model::barrier(done.address, block).update(0, -128 * map.lines);
}

inline void load_box_for_pair(uint32_t to, const CUtensorMap& map, Corner at, Barrier done) {
  assert(model::state.cluster == 2);
  for (int rank : {0, 1}) load_box(to, map, at, done, model::block_of_rank(rank));
}

struct Store {
  const CUtensorMap* map;
  Corner at;
  uint32_t from;
};
inline thread_local std::deque<Store> stores[model::threads];

inline void publish_box() {}

inline void store_box(const CUtensorMap& map, Corner at, uint32_t from) {
  assert(at.x >= 0 && at.y >= 0 && at.z >= 0);
  stores[threadIdx.x].push_back({&map, at, from});
  atomicAdd(&model::state.stores_in_flight, 1);
}

template <int Pending>
void wait_for_stores() {
  for (auto& own = stores[threadIdx.x]; own.size() > Pending; own.pop_front()) {
    const auto [map, at, from] = own.front();
    for_box(from, blockIdx.x, *map, at, [&](const char* shared, char* global) {
      if (global) std::memcpy(global, shared, map->element_bytes);
    });
    atomicAdd(&model::state.stores_in_flight, -1);
  }
}

/// A lane holds the elements `2 * (lane % 4)` and the next of row `lane / 4` of each matrix.
template <bool Transposed>
void store_matrices(uint32_t to, const Vec<uint32_t, 4>& matrices) {
  const auto values = bit_cast<Vec<uint16_t, 8>>(matrices);
  for (int i = 0; i < 8; ++i) {
    int row = lane() / 4, column = lane() % 4 * 2 + i % 2;
    if (Transposed) std::swap(row, column);
    std::memcpy(model::shared(shuffle(to, 8 * (i / 2) + row) + 2 * column), &values[i], 2);
  }
}

}  // namespace pk::kernels::gemm
