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

/// Adds `N` columns of `term_at(0)` to `term_at(Slots - 1)` to `sum`, in that order, each with one
/// fused multiply-add by `weight * scale`. Unless `Wide`, only the first `count` columns are read.
template <int Slots, bool Wide, int N, class TermAt>
__device__ void add_terms(Vec<float, N>& sum, int64_t count, TermAt term_at) {
  using T = std::remove_cvref_t<decltype(*term_at(0).values)>;
  Vec<T, N> values[Slots];
  float scales[Slots], weights[Slots];

  // Every load starts before the first result is needed, so their latencies overlap.
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot) {
    const Term<T> term = term_at(slot);
    values[slot] = {};
    scales[slot] = 1;
    weights[slot] = term.live ? term.weight : -0.0f;  // Adding -0 changes no sum, not even -0.
    if (term.live) values[slot] = read<N, Wide>(term.values, count);
    if (term.live && sizeof(T) == 1) scales[slot] = *term.scale;
  }
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot) {
    const float factor = weights[slot] * scales[slot];
    const Vec<float, N> row = convert<float>(values[slot]);
#pragma unroll
    for (int i = 0; i < N; ++i) sum[i] = fmaf(row[i], factor, sum[i]);
  }
}

}  // namespace pk::kernels
