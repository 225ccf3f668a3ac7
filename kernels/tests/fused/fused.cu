// Another project's kernel, which writes its scales straight into the swizzled layout.
#include <polykern/kernel.h>
#include <polykern_kernels/swizzle.h>

__global__ void scatter_kernel(pk::In<uint8_t, 2> group, uint8_t* tiled, int start) {
  const int64_t at = pk::kernels::swizzled_index(blockIdx.x, threadIdx.x, group.shape(1), start);
  tiled[at] = group(blockIdx.x, threadIdx.x);
}

void scatter(pk::In<uint8_t, 2> group, pk::InOut<uint8_t> tiled, int start) {
  pk::launch<scatter_kernel>({.grid = group.shape(0), .block = group.shape(1)}, group, tiled.data(),
                             start);
}
PK_EXPORT(scatter, "group", "tiled", "start");
