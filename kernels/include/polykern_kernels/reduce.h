// The weighted sum of scaled rows, for kernels to fuse.
#pragma once

#include <polykern_kernels/access.h>

namespace pk::kernels {

/// One term of a sum, from the caller's first column on.
template <class T>
struct Term {
  bool live;  ///< Nothing of a term that is not live is read.
  const T* values;
  const float* scale;  ///< For 8-bit values only.
  float weight = 1;
};

/// The factor for columns that were not read. Adding -0 changes no sum, not even -0.
inline constexpr float absent_factor = -0.0f;

/// Adds `factor` times each column to its sum, with one fused multiply-add.
template <class T, int N, bool Wide>
__device__ void add_row(Vec<float, N>& sum, const Columns<T, N, Wide>& columns, float factor) {
  const Vec<float, N> row = convert<float>(columns.values());
#pragma unroll
  for (int i = 0; i < N; ++i) sum[i] = fmaf(row[i], factor, sum[i]);
}

/// Adds `N` columns of `term_at(0)` to `term_at(Slots - 1)` to `sum`, in that order, each times
/// `weight * scale`. The columns are those of access.h, and the row has `count` from the first on.
template <int Slots, bool Wide, int N, class TermAt>
__device__ void add_terms(Vec<float, N>& sum, int count, TermAt term_at) {
  using T = std::remove_cvref_t<decltype(*term_at(0).values)>;
  Columns<T, N, Wide> columns[Slots];
  float scales[Slots], weights[Slots];

  // Every load starts before the first result is needed, so their latencies overlap.
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot) {
    const Term<T> term = term_at(slot);
    scales[slot] = 1;
    weights[slot] = term.live ? term.weight : absent_factor;
    if (term.live) columns[slot].read(term.values, count);
    if (term.live && sizeof(T) == 1) scales[slot] = *term.scale;
  }
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot)
    add_row(sum, columns[slot], weights[slot] * scales[slot]);
}

}  // namespace pk::kernels
