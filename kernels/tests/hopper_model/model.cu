// The sm_90a slice of the grouped GEMM, for the cpu target. This folder comes first on the include
// path, so its model of Hopper's instructions takes the place of the real ones.
#include <polykern/kernel.h>

#include "gemm/sm90_ptx.h"

// These hide the names in pk from the code below.
namespace pk::kernels::gemm {

constexpr char target[] = "sm_90a";

/// So few SMs that every block goes through several tiles.
inline pk_device device() {
  pk_device facts = pk::device();
  facts.units = model::units;
  return facts;
}

/// A cooperative launch gives each block a thread, so that a cluster's blocks run together.
template <auto Kernel, class Plan>
void launch(Launch config, const Plan& plan) {
  model::begin_launch(config.cluster.x.value, config.shared_bytes.value);
  config.cluster = 1;
  config.cooperative = true;
  pk::launch<Kernel>(config, plan);
  model::end_launch();
}

}  // namespace pk::kernels::gemm

#include "gemm/gemm.cu"
#include "gemm/sm90_gemm.cu"

void pk::kernels::gemm::launch_tiled(const Problem&, const TileChoice&) {
  check(false, "the model has only the pipelined kernel");
}
