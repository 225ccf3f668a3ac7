#include "pool.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace pk::cpu {

struct Pool {
  const pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable posted, left;
  std::vector<Crew*> open;  // crews that want more helpers, oldest first
  unsigned threads = 0;
  int spare = 0;  // idle threads, less the places that are on offer

  /// Never destroyed, as its threads outlive main. A forked child has none of those threads, and
  /// perhaps a locked mutex, so it starts afresh.
  static Pool& get() {
    static constinit std::atomic<Pool*> current{nullptr};
    Pool* pool = current;
    if (pool && pool->process == getpid()) return *pool;
    Pool* fresh = new Pool;
    if (current.compare_exchange_strong(pool, fresh)) return *fresh;
    delete fresh;
    return *pool;
  }

  void serve() {
    std::unique_lock lock(mutex);
    // An idle thread leaves, and so frees its stacks.
    while (posted.wait_for(lock, std::chrono::seconds(5), [&] { return !open.empty(); })) {
      Crew& crew = *open.front();
      ++crew.working_;
      if (--crew.wanted_ == 0) open.erase(open.begin());
      lock.unlock();
      crew.work_(crew.job_);
      lock.lock();
      ++spare;
      if (--crew.working_ == 0) left.notify_all();
    }
    --threads;
    --spare;
  }
};

void Crew::post(unsigned count, bool exactly) {
  pool_ = &Pool::get();
  std::unique_lock lock(pool_->mutex);
  while (pool_->spare < int(count) && (exactly || pool_->threads + 1 < concurrency())) {
    try {
      std::thread(&Pool::serve, pool_).detach();
    } catch (const std::system_error& error) {
      if (!exactly) break;
      throw std::system_error(error.code(), "a cooperative launch needs an OS thread per block");
    }
    ++pool_->threads;
    ++pool_->spare;
  }
  const unsigned granted = std::min<unsigned>(count, pool_->spare);
  if (granted == 0) return;
  pool_->open.push_back(this);
  pool_->spare -= wanted_ = granted;
  lock.unlock();
  for (unsigned i = 0; i < granted; ++i) pool_->posted.notify_one();
}

Crew::~Crew() {
  if (!pool_) return;
  std::unique_lock lock(pool_->mutex);
  std::erase(pool_->open, this);
  pool_->spare += wanted_;
  pool_->left.wait(lock, [&] { return working_ == 0; });
}

unsigned concurrency() {
  static constinit std::atomic<unsigned> known{0};
  if (const unsigned count = known.load(std::memory_order_relaxed)) return count;
  if (const char* text = std::getenv("POLYKERN_CPU_THREADS"); text && *text) {
    char* end;
    const long count = std::strtol(text, &end, 10);
    while (*end == ' ') ++end;
    if (*end || count < 1 || count > 4096) {
      throw std::runtime_error(std::string("POLYKERN_CPU_THREADS is '") + text +
                               "'; expected a whole number from 1 to 4096");
    }
    return known = count;
  }
  cpu_set_t cores;
  const bool fits = sched_getaffinity(0, sizeof cores, &cores) == 0;
  return known = fits ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

}  // namespace pk::cpu
