#include <polykern/kernel.h>

#include "shared.h"

static_assert(is_gfx9 == (PK_HIP && warpSize == 64), "the host and device passes both check this");

std::vector<int> on_host() {
  return {warpSize, pk::warp_size, from_plain_source(), from_inline(), Holder<int>::value};
}
PK_EXPORT(on_host);

__global__ void count_kernel(int* out) {
#if PK_CUDA
  const int lanes = __popc(__activemask());
#else
  const int lanes = __popcll(__ballot(1));
#endif
  if (threadIdx.x == 0) {
    out[0] = warpSize;
    out[1] = lanes;
    out[2] = blockDim.x / warpSize;
  }
}

// The field's fault: the host launches one warp, and the device counts none.
void on_device(pk::Out<int32_t, 1> out) {
  pk::launch<count_kernel>({.block = from_inline()}, out.data());
}
PK_EXPORT(on_device, "out");
