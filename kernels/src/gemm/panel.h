// One step of an operand's tile in shared memory, and its way there from any layout or alignment.
#pragma once

#include "problem.h"

namespace pk::kernels::gemm {

/// Rows of `step_bytes` that run along the sum, in chunks of 16 bytes.
template <class T>
struct Panel {
  static constexpr int chunk = 16 / sizeof(T), depth = step_bytes / sizeof(T);
  T* data;

  /// The chunks are permuted so that neither reads nor transposed writes meet in a bank.
  __device__ T* at(unsigned row, unsigned index) const {
    return data + row * depth + (index ^ (row ^ row / chunk * 2) % 8) * chunk;
  }
  template <class Word>
  __device__ Word read(unsigned row, unsigned index) const {
    return bit_cast<Word>(load<chunk>(at(row, index)));
  }
};

/// The part of A or B that one tile multiplies.
template <class T>
struct Operand {
  const T* data;
  int pitch;
  int rows, depth;
  bool transposed;  ///< The sum runs across memory's rows instead of along them.
};

/// Holds a step in registers, so that its loads overlap the previous step's arithmetic.
template <class T, int Rows, int Threads>
class Loader {
  static constexpr int chunk = Panel<T>::chunk, depth = Panel<T>::depth;
  // A thread moves chunks in fours, which it can transpose into pieces of at least 4 bytes.
  static constexpr int active = Threads < 2 * Rows ? Threads : 2 * Rows, fours = 2 * Rows / active;
  using Chunk = Vec<T, chunk>;

 public:
  __device__ explicit Loader(const Operand<T>& operand)
      : from_(operand), wide_(operand.pitch % chunk == 0 && aligned(16, operand.data)) {}

  /// Reads from `k` along the sum. What lies outside the operand is zero.
  __device__ void fetch(int k) {
    if (threadIdx.x >= active) return;
    const T* origin = from_.data + (from_.transposed ? int64_t{k} * from_.pitch : k);
    const int lines = from_.transposed ? from_.depth - k : from_.rows;
    const int length = from_.transposed ? from_.rows : from_.depth - k;
    const auto each = [&](auto read) {
#pragma unroll
      for (int i = 0; i < 4 * fours; ++i) {
        const Place place = from_.transposed ? across(i) : along(i);
        held_[i] = Chunk{};
        if (place.line < lines && place.element < length) {
          held_[i] = read(origin + int64_t{place.line} * from_.pitch + place.element,
                          length - place.element);
        }
      }
    };
    if (wide_) {
      each([](const T* address, int) { return load<chunk>(address); });
    } else {
      each([](const T* address, int count) { return gather(address, count); });
    }
  }

  __device__ void commit(Panel<T> panel) const {
    if (threadIdx.x >= active) return;
    if (!from_.transposed) {
#pragma unroll
      for (int i = 0; i < 4 * fours; ++i) {
        store(panel.at(along(i).line, along(i).element / chunk), held_[i]);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < 4 * fours; i += 4) {
      const auto [k, row] = across(i);
#pragma unroll
      for (int e = 0; e < chunk; ++e) {
        store(panel.at(row + e, k / chunk) + k % chunk,
              Vec<T, 4>{held_[i][e], held_[i + 1][e], held_[i + 2][e], held_[i + 3][e]});
      }
    }
  }

 private:
  /// Where a thread's chunk `i` is in memory.
  struct Place {
    int line, element;
  };
  __device__ static Place along(int i) {
    const unsigned id = i * active + threadIdx.x;
    return {static_cast<int>(id / 8), static_cast<int>(id % 8 * chunk)};
  }
  __device__ static Place across(int i) {
    const unsigned id = i / 4 * active + threadIdx.x;
    return {static_cast<int>(id % depth / 4 * 4 + i % 4),
            static_cast<int>((id / depth * 4 + id % 4) * chunk)};
  }

  /// `load_first` as a loop, since unrolling it at every use would triple the time to compile.
  __device__ static Chunk gather(const T* address, int count) {
    constexpr int bits = 8 * sizeof(T);
    uint64_t low = 0, high = 0;
#pragma unroll 1
    for (int i = min(count, chunk) - 1; i >= 0; --i) {
      high = high << bits | low >> (64 - bits);
      low = low << bits | address[i].bits;
    }
    return bit_cast<Chunk>(Vec<uint64_t, 2>{low, high});
  }

  const Operand<T> from_;
  const bool wide_;
  Chunk held_[4 * fours];
};

}  // namespace pk::kernels::gemm
