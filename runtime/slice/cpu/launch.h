// What the OS threads of one launch share.
#pragma once

#include <polykern/cpu/run.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>

namespace pk::cpu {

class Launch {
 public:
  Launch(const Grid& grid, void (*thread)(void**), void** params);

  const Grid& grid;
  void (*const thread)(void**);
  void** const params;
  const uint64_t blocks;
  const unsigned threads;  // per block

  /// Runs the whole grid, with help if that pays.
  void run();

  /// Records the first error. Running blocks stop when they next poll, and no more start.
  void fail(std::string message);
  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  /// Blocks until every block has arrived. False if some block ended instead, or on a failure.
  bool meet();

 private:
  uint64_t run_some();
  static void help(void* launch);

  uint64_t chunk_ = 1;
  alignas(64) std::atomic<uint64_t> next_{0};
  alignas(64) std::atomic<bool> failed_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string error_;
  uint64_t arrived_ = 0, ended_ = 0, meetings_ = 0;
};

}  // namespace pk::cpu
