// Spreads a grid's blocks over OS threads.
#include "launch.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "block.h"
#include "pool.h"

namespace pk::cpu {
namespace {

/// Waking a helper takes tens of microseconds, so shorter launches run on the caller alone.
constexpr double worth_sharing_ns = 40'000;

/// What a kernel's threads cost when this OS thread last launched it.
struct Cost {
  void (*kernel)(void**);
  double ns_per_thread;
};

Cost& last_cost(void (*kernel)(void**)) {
  static constinit thread_local Cost costs[61]{};
  return costs[reinterpret_cast<uintptr_t>(kernel) % std::size(costs)];
}

void check_limit(uint64_t value, uint64_t limit, const char* what) {
  if (value <= limit) return;
  throw std::runtime_error(concat("the cpu target runs at most ", limit, " ", what,
                                  ", but the launch asks for ", value));
}

uint64_t volume(const unsigned (&sizes)[3]) { return uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

}  // namespace

Launch::Launch(const Grid& grid, void (*thread)(void**), void** params)
    : grid(grid),
      thread(thread),
      params(params),
      blocks(volume(grid.grid)),
      threads(volume(grid.block)) {}

void Launch::run() {
  const unsigned workers = grid.cooperative ? blocks : std::min<uint64_t>(blocks, concurrency());
  {
    Crew crew(help, this);
    if (workers == 1) {
      chunk_ = blocks;
      run_some();
    } else if (grid.cooperative) {
      crew.demand(workers - 1);
      help(this);
    } else {
      chunk_ = std::clamp<uint64_t>(blocks / (8 * workers), 1, 8192 / threads);
      Cost& cost = last_cost(thread);
      if (cost.kernel != thread || cost.ns_per_thread * threads * blocks > worth_sharing_ns) {
        crew.invite(workers - 1);
      }
      const auto start = std::chrono::steady_clock::now();
      for (uint64_t done = 0; const uint64_t count = run_some();) {
        const double ns = (std::chrono::steady_clock::now() - start).count();
        cost = {thread, ns / ((done += count) * threads)};
        if (ns > worth_sharing_ns && !crew.posted()) crew.invite(workers - 1);
      }
    }
  }
  if (failed()) throw std::runtime_error(error_);
}

/// Blocks start in rising order, as on a GPU, so a block may wait for an earlier one.
uint64_t Launch::run_some() {
  const uint64_t first = next_.fetch_add(chunk_, std::memory_order_relaxed);
  if (first >= blocks || failed()) return 0;
  const uint64_t end = std::min(first + chunk_, blocks);
  try {
    Block& block = Block::of_this_thread();
    for (uint64_t index = first; index < end && !failed(); ++index) block.run(*this, index);
  } catch (const std::exception& error) {
    fail(error.what());
  }
  if (grid.cooperative) {
    const std::lock_guard lock(mutex_);
    ++ended_;
    changed_.notify_all();
  }
  return end - first;
}

void Launch::help(void* launch) {
  while (static_cast<Launch*>(launch)->run_some()) {
  }
}

void Launch::fail(std::string message) {
  const std::lock_guard lock(mutex_);
  if (!failed_.exchange(true)) error_ = std::move(message);
  changed_.notify_all();
}

bool Launch::meet() {
  std::unique_lock lock(mutex_);
  const uint64_t meeting = meetings_;
  if (++arrived_ == blocks) {
    arrived_ = 0;
    ++meetings_;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return meetings_ != meeting || ended_ > 0 || failed(); });
  return meetings_ != meeting;
}

void run(const Grid& grid, void (*thread)(void**), void** params) {
  if (Block::running()) throw std::runtime_error("a kernel cannot launch another");
  check_limit(volume(grid.block), max_block_threads, "threads per block");
  check_limit(grid.shared_bytes, max_shared_bytes, "bytes of dynamic shared memory");
  if (grid.cooperative) {
    check_limit(volume(grid.grid), max_cooperative_blocks, "blocks in a cooperative launch");
  }
  if (volume(grid.grid) && volume(grid.block)) Launch(grid, thread, params).run();
}

}  // namespace pk::cpu
