// What starts each kernel. A target defines those that its table of tiles names.
#pragma once

#include "problem.h"
#include "select.h"

namespace pk::kernels::gemm {

void launch_tiled(const Problem& problem, const TileChoice& tile);
void launch_pipelined(const Problem& problem, const TileChoice& tile);

}  // namespace pk::kernels::gemm
