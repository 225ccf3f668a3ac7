// Blockwise FP8 quantisation, for kernels to fuse.
#pragma once

#include <polykern/device.h>

namespace pk::kernels {

template <int N>
struct Quantized {
  Vec<fp8_e4m3, N> values;
  float scale;
};

/// Quantises blocks of `Block` elements. Each lane brings `N` of them, so a block spans `Block / N`
/// adjacent lanes, which all get its scale. The whole warp calls; lanes without data bring zeros.
template <int Block, class T, int N>
__device__ Quantized<N> quantize(const Vec<T, N>& input) {
  constexpr float top = fp8_e4m3::max();
  Vec<float, N> values = convert<float>(input);
  float largest = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) largest = fmaxf(largest, fabsf(values[i]));
  largest = warp_max<Block / N>(largest);

  // Below this, `top / largest` could overflow and turn the block's zeros into NaN.
  const float range = fmaxf(largest, top * 0x1p-126f);
  const float factor = top / range;
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] *= factor;
  return {convert<fp8_e4m3>(values), largest > 0 ? range * (1 / top) : 1};
}

}  // namespace pk::kernels
