// One block at a time on one OS thread. Its GPU threads run one after another on a single fibre
// until one has to wait; that one keeps the fibre, and the rest go on with a new one.
#pragma once

#include <polykern/cpu/thread.h>
#include <polykern/error.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "fibre.h"
#include "launch.h"

namespace pk::cpu {

inline constexpr std::size_t max_shared_bytes = 256 << 10;

using detail::concat;

inline std::string text(Site site) { return concat(site.file_name(), ":", site.line()); }
inline uint64_t position(Site site) { return uint64_t{site.line()} << 32 | site.column(); }

struct Fibre {
  explicit Fibre(unsigned number) : stack(number) {}

  void* context = nullptr;
  unsigned rank = 0;  // of its thread in the block
  Stack stack;
};

class FibreQueue {
 public:
  bool empty() const { return head_ == tail_; }
  void clear() { head_ = tail_ = 0; }
  void push(Fibre* fibre) { ring_[tail_++ % max_block_threads] = fibre; }
  Fibre* pop() { return ring_[head_++ % max_block_threads]; }

 private:
  unsigned head_ = 0, tail_ = 0;
  Fibre* ring_[max_block_threads];
};

struct Warp {
  /// What a lane waits for: the lanes of `mask`, or else those that reach `site`.
  struct Wait {
    Fibre* fibre;
    Combine combine;
    uint64_t mask;
    Site site, previous;
  };

  uint64_t alive;
  uint64_t masked, unmasked, at_barrier;  // who waits where
  uint64_t has_site;                      // whose `site` is from this block
  Site barrier;                           // of the lanes in `at_barrier`
  Lane lanes[64];
  Wait waits[64];
};

class Block {
 public:
  static Block& of_this_thread();
  /// The block whose kernel is calling, or null in host code.
  static Block* running() { return running_; }

  void run(Launch& launch, uint64_t index);

  // What the running GPU thread can ask for; see polykern/cpu/thread.h.
  unsigned sync(Site site, bool vote);
  void sync_grid();
  uint64_t exchange(uint64_t mask, Combine combine, uint64_t value, int source);
  uint64_t exchange(Site site, Combine combine, uint64_t value, int source);
  void poll();
  [[noreturn]] void fail(std::string what);

 private:
  using Clock = std::chrono::steady_clock;

  [[noreturn]] static void work();
  void reshape(dim3 shape);
  void exit_thread(unsigned rank);
  void suspend();
  Fibre* next_fibre();
  void wait_at_barrier(Warp& warp);
  void open_barrier();
  void check_progress();

  // warp.cpp
  Warp& warp_of(unsigned rank) { return warps_[rank >> warp_shift_]; }
  int lane_of(unsigned rank) const { return rank & ((1u << warp_shift_) - 1); }
  bool release_masked(Warp& warp, int lane);
  void release_unmasked(Warp& warp);
  void release(Warp& warp, uint64_t group, Combine combine);
  void release_active_masks(Warp& warp);
  [[noreturn]] void report_deadlock();

  static constinit thread_local Block* running_;

  uint3* const thread_index_ = &threadIdx;  // saves a thread-local look-up per switch
  Launch* launch_ = nullptr;
  uint64_t index_ = 0;
  Fibre* current_ = nullptr;
  void* host_context_ = nullptr;
  unsigned warp_shift_ = 0, started_ = 0, alive_ = 0;
  uint3 indices_[max_block_threads]{};  // threadIdx by rank

  unsigned at_barrier_ = 0, votes_ = 0, for_grid_ = 0;
  unsigned tally_ = 0;  // the votes at the last barrier

  unsigned polls_ = 0, alive_when_checked_ = 0;
  Clock::time_point stalled_since_;

  std::vector<std::unique_ptr<Fibre>> fibres_;
  std::vector<Fibre*> idle_;
  unsigned fibres_used_ = 0;
  FibreQueue ready_, polling_, barrier_;
  Warp warps_[max_block_threads / 32];
};

}  // namespace pk::cpu
