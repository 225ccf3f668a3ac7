// The pipelined kernel: persistent, with a producer warpgroup and two consumers.
#include "launchers.h"
#include "sm90_consumer.h"
#include "sm90_producer.h"

namespace pk::kernels::gemm {

constexpr int threads = (1 + consumers) * warpgroup;

template <class M>
__global__ void __launch_bounds__(threads, 1) pipelined_kernel(const __grid_constant__ Plan plan) {
  extern __shared__ __align__(1024) char memory[];
  Control& control = *reinterpret_cast<Control*>(memory);
  const int warp = uniform(warp_index());

  if (warp == 4 && lane() < plan.stages) {
    Barrier{shared_address(control.full + lane())}.init(producer_warps);
    Barrier{shared_address(control.empty + lane())}.init(plan.cluster * consumers * 4);
    publish_barriers();
  }
  if (warp == 5 && elect()) {
    prefetch(plan.b);
    prefetch(plan.a);
    prefetch(plan.a_rest);
    prefetch(plan.out);
  }
  if (warp == 6 && elect()) prefetch_first_step<M>(plan);
  sync_warp();
  Schedule schedule(plan.problem, plan.tiling);
  sync_cluster(plan.cluster);

  if (warp < producer_warps) {
    shrink_registers<M::blockwise ? 56 : 40>();
    produce<M>(plan, control, schedule, warp);
  } else {
    grow_registers<M::blockwise ? 224 : 232>();
    zero_spare_rows(plan.problem, threadIdx.x - warpgroup, consumers * warpgroup);
    sync_warp();
    if (M::fp8 || plan.strips == consumers) {
      consume<M, 1>(plan, control, warp / 4 - 1);
    } else if constexpr (!M::fp8) {
      consume<M, 2>(plan, control, warp / 4 - 1);
    }
  }

  // The other block may still be signalling this one's barriers.
  if (plan.cluster > 1) sync_cluster(plan.cluster);
}

/// `count` matrices of `rows` by `columns`, `apart` rows from each other. A box is 128 bytes wide.
static CUtensorMap map_of(uintptr_t address, int element_bytes, uint64_t columns, uint64_t rows,
                          uint64_t count, uint64_t apart, unsigned box_rows) {
  const cuuint64_t sizes[] = {columns, rows, count};
  const cuuint64_t strides[] = {columns * element_bytes, apart * columns * element_bytes};
  const cuuint32_t box[] = {static_cast<unsigned>(step_bytes / element_bytes), box_rows, 1};
  const cuuint32_t steps[] = {1, 1, 1};
  CUtensorMap map;
  const CUresult status = cuTensorMapEncodeTiled(
      &map, element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3,
      reinterpret_cast<void*>(address), sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(status == CUDA_SUCCESS, "the driver refused a tensor map: error ", int{status});
  return map;
}

/// The map for windows on a matrix, which starts `early` rows before it.
static CUtensorMap window_map(const void* data, int element_bytes, uint64_t columns, uint64_t rows,
                              int early = 0) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(data) - early * columns * element_bytes;
  return map_of(start, element_bytes, columns, box_lines, rows + 1, 1, box_lines);
}

template <class M>
static void start(const Problem& p, const TileChoice& tile) {
  constexpr int bytes = sizeof(typename M::Element);
  const int strips = tile.columns / tile.blocks / box_lines;
  const int stage_bytes =
      M::scale_bytes + strips * box_bytes + ceil_div(tile.rows, M::a_unit) * M::a_unit * step_bytes;
  const int stages = std::min<int>(most_stages, (shared_bytes - stages_start<M>) / stage_bytes);
  Plan plan{.a = {},
            .a_rest = {},
            .b = {},
            .out = window_map(p.out, 2, p.columns, p.out_rows(), box_lines),
            .problem = p,
            .tiling = {tile.rows, tile.columns},
            .cluster = tile.blocks,
            .strips = strips,
            .stages = stages,
            .stage_bytes = stage_bytes};
  if constexpr (M::a_transposed) {
    plan.a = plan.a_rest = window_map(p.a, bytes, p.a_columns, p.a_rows);
    plan.b = window_map(p.b, bytes, p.columns, p.a_rows);
  } else {
    const auto a = reinterpret_cast<uintptr_t>(p.a), b = reinterpret_cast<uintptr_t>(p.b);
    const int b_rows = M::b_transposed ? p.a_columns : p.columns;
    plan.a = map_of(a, bytes, p.a_columns, p.a_rows, 1, 1, box_lines);
    plan.a_rest = map_of(a, bytes, p.a_columns, p.a_rows, 1, 1, row_unit);
    plan.b = map_of(b, bytes, p.b_columns(), b_rows, p.groups, b_rows, box_lines);
  }
  const int64_t most = plan.tiling.most_tiles(p) * ceil_div(tile.rows, least_shared_rows);
  const int64_t clusters = std::min<int64_t>(std::max(device().units / tile.blocks, 1), most);
  launch<pipelined_kernel<M>>({.grid = clusters * tile.blocks,
                               .block = threads,
                               .shared_bytes = stages_start<M> + stages * stage_bytes,
                               .cluster = tile.blocks},
                              plan);
}

void launch_pipelined(const Problem& p, const TileChoice& tile) {
  dispatch<bfloat16, half, fp8_e4m3, fp8_e5m2>(p.dtype, [&]<class T>() {
    if constexpr (sizeof(T) == 1) {
      (p.blockwise ? start<Mode<T, Layout::nt, true>> : start<Mode<T, Layout::nt>>)(p, tile);
    } else {
      if (p.layout == Layout::nt) start<Mode<T, Layout::nt>>(p, tile);
      if (p.layout == Layout::nn) start<Mode<T, Layout::nn>>(p, tile);
      if (p.layout == Layout::tn) start<Mode<T, Layout::tn>>(p, tile);
    }
  });
}

}  // namespace pk::kernels::gemm
