// The OS threads that help a caller with its launch.
#pragma once

namespace pk::cpu {

/// How many OS threads share an ordinary launch: POLYKERN_CPU_THREADS, or one per usable core.
unsigned concurrency();

/// Threads borrowed from the pool for one job. The destructor waits for those that have begun.
class Crew {
 public:
  Crew(void (*work)(void*), void* job) : work_(work), job_(job) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Asks for up to `count` helpers, as the cores allow.
  void invite(unsigned count) { post(count, false); }
  /// Gets exactly `count` helpers that run at the same time, or throws.
  void demand(unsigned count) { post(count, true); }
  bool posted() const { return pool_ != nullptr; }

 private:
  friend struct Pool;
  void post(unsigned count, bool exactly);

  void (*work_)(void*);
  void* job_;
  struct Pool* pool_ = nullptr;
  unsigned wanted_ = 0, working_ = 0;
};

}  // namespace pk::cpu
