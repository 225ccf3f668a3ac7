// The tiled kernel, for each core and tile that this target has.
#include "launchers.h"
#include "tiled.h"
#if PK_GFX == 0x942 || PK_GFX == 0x950
#include "gfx9_core.h"
#elif PK_SM >= 89
#include "sm89_core.h"
#endif

namespace pk::kernels::gemm {

template <template <class> class Core, class Shape>
static void start(const Problem& problem) {
  // Even a problem without tiles may have spare rows to zero.
  const int64_t tiles = Tiling{Shape::rows, Shape::columns}.most_tiles(problem);
  const int64_t blocks = problem.groups ? tiles : device().units;
  dispatch<bfloat16, half, fp8_e4m3, fp8_e5m2>(problem.dtype, [&]<class T>() {
    launch<tiled_kernel<T, Core<T>, Shape>>({.grid = blocks,
                                             .block = Shape::threads,
                                             .shared_bytes = Shape::buffers * Shape::buffer_bytes},
                                            problem);
  });
}

void launch_tiled(const Problem& problem, const TileChoice& tile) {
  if (tile.engine == Engine::plain) return start<PlainCore, Block<64, 64, 2, 2>>(problem);
#if PK_GFX == 0x942 || PK_GFX == 0x950
  if (tile.rows == 128) return start<MfmaCore, Block<128, 128, 2, 2>>(problem);
  if (tile.columns == 128) return start<MfmaCore, Block<256, 128, 4, 2>>(problem);
  start<MfmaCore, Block<256, 256, 2, 4>>(problem);
#elif PK_SM >= 89
  start<MmaCore, Block<128, 128, 2, 4>>(problem);
#endif
}

}  // namespace pk::kernels::gemm
