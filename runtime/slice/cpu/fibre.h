// Stacks for GPU threads, and the switch between them.
#pragma once

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

/// Stores the running context in `*from` and resumes `to`.
extern "C" __attribute__((visibility("hidden"))) void pk_cpu_switch(void** from, void* to);

namespace pk::cpu {

struct Extent {
  const void* bottom;
  std::size_t bytes;
};

#if defined(__SANITIZE_ADDRESS__)
/// Tells AddressSanitizer which stack is in use from now on, and returns the previous one.
inline Extent announce(Extent stack) {
  void* frames = nullptr;
  __sanitizer_start_switch_fiber(&frames, stack.bottom, stack.bytes);
  __sanitizer_finish_switch_fiber(frames, &stack.bottom, &stack.bytes);
  return stack;
}

/// A fibre never returns, so AddressSanitizer would keep the red zones of its last frames.
inline void forget_frames(Extent stack) {
  __asan_unpoison_memory_region(stack.bottom, stack.bytes);
}
#else
inline Extent announce(Extent stack) { return stack; }
inline void forget_frames(Extent) {}
#endif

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

  Extent extent() const { return {bottom_, bytes}; }
  bool holds(const void* address) const { return address >= bottom_ && address < top_; }

 private:
  char *bottom_, *top_;
  bool protected_ = false;
};

}  // namespace pk::cpu
