// Stacks for GPU threads, and the switch between them.
#pragma once

#include <cstddef>

/// Stores the running context in `*from` and resumes `to`.
extern "C" __attribute__((visibility("hidden"))) void pk_cpu_switch(void** from, void* to);

namespace pk::cpu {

class Stack {
 public:
  /// A GPU thread has at most 512 KiB of local memory. Untouched pages cost nothing.
  static constexpr std::size_t bytes = 640 << 10;

  /// `colour` staggers the tops of the stacks, which would otherwise share a few cache sets.
  explicit Stack(unsigned colour);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack();

  /// A context that calls `entry`, which must not return, at the top of this stack.
  void* start(void (*entry)()) const;

  bool holds(const void* address) const { return address >= bottom_ && address < top_; }

 private:
  char *bottom_, *top_;
  bool protected_ = false;
};

}  // namespace pk::cpu
