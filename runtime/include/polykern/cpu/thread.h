// What the cpu engine offers to a running GPU thread. The built-ins are written with this.
#pragma once

#include <cstdint>
#include <source_location>

#include "vectors.h"

#pragma GCC visibility push(hidden)

extern constinit thread_local uint3 threadIdx, blockIdx;
extern constinit thread_local dim3 blockDim, gridDim;

/// Ends the launch with an error; in host code it is the C library's own failure.
extern "C" [[noreturn]] void pk_cpu_assert_fail(const char* condition, const char* file,
                                                unsigned line, const char* function) noexcept;

namespace pk::cpu {

using Site = std::source_location;

/// Waits for every thread of the block that has not exited, and counts their votes.
unsigned sync_block(Site site, bool vote);
void sync_grid();

/// A lane's part in a warp-wide call.
struct Lane {
  uint64_t value;
  int source;
  uint64_t result;
};

/// The set bits of a mask, lowest first, for a range `for`.
struct Lanes {
  uint64_t rest;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  int operator*() const { return __builtin_ctzll(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes&) const = default;
};

/// Fills in the result of each lane in `group`, once all have given their values.
using Combine = void (*)(Lane* lanes, uint64_t group);

/// Waits for the lanes of `mask` that have not exited, and returns this lane's result.
uint64_t exchange(uint64_t mask, Combine combine, uint64_t value = 0, int source = 0);
/// The same among the lanes that reach `site` together.
uint64_t exchange(Site site, Combine combine, uint64_t value = 0, int source = 0);

void active_mask(Lane* lanes, uint64_t group);

/// Says that the caller may be spinning on memory, so that other threads get a turn.
void poll();

[[noreturn]] void trap();
[[noreturn]] void misaligned(const void* address, unsigned bytes);

}  // namespace pk::cpu

#pragma GCC visibility pop
