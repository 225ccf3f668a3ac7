// The driver's tensor maps, with its documented limits.
#pragma once

#include <cstdint>

using cuuint32_t = uint32_t;
using cuuint64_t = uint64_t;
enum CUresult { CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE };
enum CUtensorMapDataType { CU_TENSOR_MAP_DATA_TYPE_UINT8 = 1, CU_TENSOR_MAP_DATA_TYPE_UINT16 };
enum CUtensorMapInterleave { CU_TENSOR_MAP_INTERLEAVE_NONE };
enum CUtensorMapSwizzle { CU_TENSOR_MAP_SWIZZLE_128B };
enum CUtensorMapL2promotion {
  CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
  CU_TENSOR_MAP_L2_PROMOTION_L2_256B
};
enum CUtensorMapFloatOOBfill { CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE };

struct CUtensorMap {
  char* base;
  int64_t element_bytes, sizes[3], strides[2];
  int lines;

  /// Null outside the map.
  char* at(int64_t x, int64_t y, int64_t z) const {
    const bool inside = x >= 0 && y >= 0 && z >= 0 && x < sizes[0] && y < sizes[1] && z < sizes[2];
    return inside ? base + x * element_bytes + y * strides[0] + z * strides[1] : nullptr;
  }
};

inline CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, unsigned rank,
                                       void* base, const cuuint64_t* sizes,
                                       const cuuint64_t* strides, const cuuint32_t* box,
                                       const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                       CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  *map = {static_cast<char*>(base), type, {}, {}, static_cast<int>(box[1])};
  bool valid = rank == 3 && reinterpret_cast<uintptr_t>(base) % 16 == 0;
  valid &= box[0] * type == 128 && box[1] >= 1 && box[1] <= 256 && box[2] == 1;
  for (int axis = 0; axis < 3; ++axis) {
    map->sizes[axis] = sizes[axis];
    valid &= sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32;
  }
  for (int axis = 0; axis < 2; ++axis) {
    map->strides[axis] = strides[axis];
    valid &= strides[axis] % 16 == 0 && strides[axis] < uint64_t{1} << 40;
  }
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
