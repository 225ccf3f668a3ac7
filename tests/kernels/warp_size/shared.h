// Each slice has its own copy of these, under the same symbol. A linker keeps only one.
#pragma once

__attribute__((noinline)) inline int from_inline() {
  volatile int size = warpSize;  // Or GCC 14 would pass the constant on to the callers.
  return size;
}

template <class T>
struct Holder {
  static inline volatile int value = warpSize;
};

// ROCm code often tells the targets apart like this.
#if defined(__GFX9__)
constexpr bool is_gfx9 = true;
#else
constexpr bool is_gfx9 = false;
#endif

int from_plain_source();
