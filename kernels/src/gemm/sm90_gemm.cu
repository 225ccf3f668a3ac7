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
    Barrier{shared_address(control.full + lane())}.init(M::blockwise ? 1 + producer_warps<M> : 1);
    Barrier{shared_address(control.empty + lane())}.init(plan.cluster * consumers * 4);
    publish_barriers();
  }
  if (warp == 5 && lane() == 0) {
    prefetch(plan.b);
    prefetch(plan.a);
    prefetch(plan.out);
  }
  sync_warp();
  arrive_in_cluster();

  if (warp < 4) {
    shrink_registers<M::blockwise ? 56 : 40>();
    if (warp < producer_warps<M>) {
      Schedule schedule(plan.problem, plan.tiling);
      wait_for_cluster();
      produce<M>(plan, control, schedule);
    } else {
      wait_for_cluster();
    }
  } else {
    grow_registers<M::blockwise ? 224 : 232>();
    zero_spare_rows(plan.problem, threadIdx.x - warpgroup, consumers * warpgroup);
    wait_for_cluster();
    sync_warp();
    consume<M>(plan, control, warp / 4 - 1);
  }

  // The other block may still be signalling this one's barriers.
  if (plan.cluster > 1) {
    arrive_in_cluster();
    wait_for_cluster();
  }
}

#ifdef GEMM_DEV
static int knob(const char* name, int otherwise) {
  const char* text = getenv(name);
  return text && *text ? atoi(text) : otherwise;
}
#else
static int knob(const char*, int otherwise) { return otherwise; }
#endif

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
      CU_TENSOR_MAP_SWIZZLE_128B, CUtensorMapL2promotion(knob("GEMM_PROMOTE", 3)),
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(status == CUDA_SUCCESS, "the driver refused a tensor map: error ", int{status});
  return map;
}

/// The map that `window` indexes. It starts a box before the matrix, where no corner points.
static CUtensorMap window_map(const void* data, int element_bytes, uint64_t columns, uint64_t rows,
                              unsigned box_rows) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(data) - box_rows * columns * element_bytes;
  return map_of(start, element_bytes, columns, box_rows, rows + 1, 1, box_rows);
}

template <class M>
static void start(const Problem& p, const TileChoice& tile) {
  constexpr int bytes = sizeof(typename M::Element);
  const int cluster = tile.columns / block_columns;
  const int rows = knob("GEMM_ROWS", tile.rows);
  const int a_box = M::a_transposed ? 64 : knob("GEMM_BOX", rows / cluster);
  const int stage_bytes =
      consumers * b_box_bytes + M::scale_bytes + ceil_div(rows, a_box) * a_box * step_bytes;
  const int stages = std::min<int>(knob("GEMM_STAGES", most_stages),
                                   (shared_bytes - stages_start<M>) / stage_bytes);
  const int b_rows = M::b_transposed ? p.a_columns : p.columns;
  const Plan plan{.a = window_map(p.a, bytes, p.a_columns, p.a_rows, a_box),
                  .b = M::a_transposed
                           ? window_map(p.b, bytes, p.columns, p.a_rows, M::depth)
                           : map_of(reinterpret_cast<uintptr_t>(p.b), bytes, p.b_columns(), b_rows,
                                    p.groups, b_rows, consumer_columns),
                  .out = window_map(p.out, 2, p.columns, p.out_rows(), out_rows),
                  .problem = p,
                  .tiling = {rows, tile.columns, knob("GEMM_BAND", 8)},
                  .cluster = cluster,
                  .a_box = a_box,
                  .stages = stages,
                  .stage_bytes = stage_bytes,
                  .b_reuse = knob("GEMM_ONCE", 0) ? Reuse::none : Reuse::normal};
  const int64_t clusters = std::min<int64_t>(
      std::max(knob("GEMM_UNITS", device().units) / cluster, 1), plan.tiling.most_tiles(p));
  launch<pipelined_kernel<M>>({.grid = clusters * cluster,
                               .block = threads,
                               .shared_bytes = stages_start<M> + stages * stage_bytes,
                               .cluster = cluster},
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
