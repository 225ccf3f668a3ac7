// One step of an operand's tile in shared memory, and its way there from any layout or alignment.
#pragma once

#include "problem.h"

namespace pk::kernels::gemm {

/// 16 bytes of any type. As narrower elements, they would take a register each.
using Chunk = Vec<uint32_t, 4>;

/// Rows of `step_bytes` that run along the sum, in chunks of 16 bytes.
template <class T>
struct Panel {
  static constexpr int chunk = 16 / sizeof(T), depth = step_bytes / sizeof(T);
  T* data;

  /// The chunks are permuted so that neither reads nor transposed writes meet in a bank.
  __device__ T* at(unsigned row, unsigned index) const {
    return data + row * depth + (index ^ (row ^ row / chunk * 2) % 8) * chunk;
  }
  __device__ Chunk read(unsigned row, unsigned index) const {
    return load<4>(reinterpret_cast<const uint32_t*>(at(row, index)));
  }
};

/// The part of A or B that one tile multiplies: `lines` rows in memory, of `length` elements.
template <class T>
struct Operand {
  const T* data;
  int pitch, lines, length;
  bool transposed;  ///< The sum runs across the lines instead of along them.
};

/// The thread's index, hidden so that the compiler keeps no address made from it in a register
/// through the main loop. The sums need the registers more.
__device__ inline unsigned fresh_thread_index() {
  unsigned index = threadIdx.x;
#if PK_HIP
  asm volatile("" : "+v"(index));
#elif PK_CUDA
  asm volatile("" : "+r"(index));
#endif
  return index;
}

/// Holds a step in registers, so that its loads overlap the previous step's arithmetic.
template <class T, int Rows, int Threads>
class Loader {
  static constexpr int chunk = Panel<T>::chunk, depth = Panel<T>::depth, bits = 8 * sizeof(T);
  // A thread moves chunks in fours, which it can transpose into pieces of at least 4 bytes.
  static constexpr int active = Threads < 2 * Rows ? Threads : 2 * Rows, count = 8 * Rows / active;

 public:
  /// Reads from `k` along the sum. What lies outside the operand is zero.
  __device__ __forceinline__ void fetch(const Operand<T> from, int k) {
    const unsigned thread = fresh_thread_index();
    if (thread >= active) return;
    const Place own = from.transposed ? across(thread, 0) : along(thread, 0);
    const int line = own.line + (from.transposed ? k : 0);
    const int element = own.element + (from.transposed ? 0 : k);
    const T* origin = from.data + int64_t{line} * from.pitch + element;
    const auto each = [&](auto read) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const Place step = from.transposed ? across(0, i) : along(0, i);
        const int rest = from.length - element - step.element;
        held_[i] = Chunk{};
        if (line + step.line < from.lines && rest > 0) {
          held_[i] = read(origin + (int64_t{step.line} * from.pitch + step.element), rest);
        }
      }
    };
    if (from.pitch % chunk == 0 && aligned(16, from.data)) {
      each([](const T* address, int) {
        return load<4>(reinterpret_cast<const uint32_t*>(address));
      });
    } else {
      each([](const T* address, int rest) { return gather(address, rest); });
    }
  }

  __device__ __forceinline__ void commit(Panel<T> panel, bool transposed) const {
    const unsigned thread = fresh_thread_index();
    if (thread >= active) return;
    if (!transposed) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const auto [row, k] = along(thread, i);
        store(reinterpret_cast<uint32_t*>(panel.at(row, k / chunk)), held_[i]);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const auto [k, row] = across(thread, i);
#pragma unroll
      for (int e = 0; e < chunk; ++e) {
        store(reinterpret_cast<uint32_t*>(panel.at(row + e, k / chunk) + k % chunk), column(i, e));
      }
    }
  }

 private:
  /// Where a thread's chunk `i` is in a step. The thread's part and the chunk's simply add.
  struct Place {
    int line, element;
  };
  __device__ static Place along(unsigned thread, int i) {
    const unsigned id = i * active + thread;
    return {static_cast<int>(id / 8), static_cast<int>(id % 8 * chunk)};
  }
  __device__ static Place across(unsigned thread, int i) {
    const unsigned id = i / 4 * active + thread;
    return {static_cast<int>(id % depth / 4 * 4 + i % 4),
            static_cast<int>((id / depth * 4 + id % 4) * chunk)};
  }

  /// Element `e` of four chunks.
  __device__ Vec<uint32_t, sizeof(T)> column(int first, int e) const {
    constexpr int per_word = 4 / sizeof(T);
    Vec<uint32_t, sizeof(T)> words{};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const uint32_t element = held_[first + j][e / per_word] >> e % per_word * bits;
      words[j / per_word] |= (element & ((1 << bits) - 1)) << j % per_word * bits;
    }
    return words;
  }

  /// `load_first` as a loop, since unrolling it at every use would triple the time to compile.
  __device__ static Chunk gather(const T* address, int rest) {
    uint64_t low = 0, high = 0;
#pragma unroll 1
    for (int i = min(rest, chunk) - 1; i >= 0; --i) {
      high = high << bits | low >> (64 - bits);
      low = low << bits | address[i].bits;
    }
    return bit_cast<Chunk>(Vec<uint64_t, 2>{low, high});
  }

  Chunk held_[count];
};

}  // namespace pk::kernels::gemm
