// Copies a matrix tile by tile with the Tensor Memory Accelerator of sm_90 and later. Tensor maps
// come from the CUDA driver, which the library binds on first use.
//   polykern build tma_copy.cu --targets sm_90 --vendor-library cuda -o libtma_copy.so
#include <cuda.h>
#include <polykern/kernel.h>

constexpr int tile_rows = 32, tile_columns = 128;

// One thread per block: the copy engine does the work, and clips tiles at the matrix's edges.
__global__ void copy_kernel(const __grid_constant__ CUtensorMap from,
                            const __grid_constant__ CUtensorMap to, int tiles_across) {
  __shared__ alignas(128) float tile[tile_rows][tile_columns];
  __shared__ uint64_t barrier;
  const auto tile_address = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  const auto barrier_address = static_cast<unsigned>(__cvta_generic_to_shared(&barrier));
  const int column = blockIdx.x % tiles_across * tile_columns;
  const int row = blockIdx.x / tiles_across * tile_rows;
  asm volatile(
      "{\n"
      "mbarrier.init.shared::cta.b64 [%0], 1;\n"
      "fence.proxy.async.shared::cta;\n"
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %6;\n"
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%1], [%2, {%4, %5}], [%0];\n"
      ".reg .pred arrived;\n"
      "wait: mbarrier.try_wait.parity.shared::cta.b64 arrived, [%0], 0;\n"
      "@!arrived bra wait;\n"
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%3, {%4, %5}], [%1];\n"
      "cp.async.bulk.commit_group;\n"
      "cp.async.bulk.wait_group.read 0;\n"
      "}" ::"r"(barrier_address),
      "r"(tile_address), "l"(&from), "l"(&to), "r"(column), "r"(row), "n"(sizeof tile)
      : "memory");
}

template <class Matrix>
CUtensorMap tensor_map(const Matrix& matrix, const char* name) {
  pk::check(matrix.stride(1) == 1 && matrix.stride(0) > 0 && matrix.stride(0) % 4 == 0 &&
                pk::aligned(16, matrix.data()),
            "the rows of ", name, " must be contiguous and 16-byte aligned");
  const cuuint64_t sizes[] = {cuuint64_t(matrix.shape(1)), cuuint64_t(matrix.shape(0))};
  const cuuint64_t row_bytes = matrix.stride(0) * sizeof(float);
  const cuuint32_t box[] = {tile_columns, tile_rows}, steps[] = {1, 1};
  CUtensorMap map;
  const CUresult status = cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, const_cast<float*>(matrix.data()), sizes,
      &row_bytes, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  pk::check(status == CUDA_SUCCESS, "the driver refused a tensor map of ", name, ": ", int{status});
  return map;
}

void copy(pk::In<float, 2, pk::strided> x, pk::Out<float, 2, pk::strided> out) {
  pk::check(x.shape() == out.shape(), "x is ", x.shape(), " but out is ", out.shape());
  if (x.size() == 0) return;
  const int64_t across = pk::ceil_div(x.shape(1), tile_columns);
  pk::launch<copy_kernel>({.grid = across * pk::ceil_div(x.shape(0), tile_rows)},
                          tensor_map(x, "x"), tensor_map(out, "out"), across);
}
PK_EXPORT(copy, "x", "out", pk::doc("out = x"));
