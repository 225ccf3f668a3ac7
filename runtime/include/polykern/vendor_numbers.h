// Lets arrays have the vendor's own narrow floats as elements, as in `pk::In<__half>`.
#pragma once

#include <polykern/dtype.h>
#include <polykern/target.h>

#if PK_CUDA
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#elif PK_HIP
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#else
#error "The cpu target has no vendor's types; use pk::half and pk::bfloat16"
#endif

namespace pk {

template <>
inline constexpr DType dtype_of<__half> = dtype_of<half>;
#if PK_CUDA
template <>
inline constexpr DType dtype_of<__nv_bfloat16> = dtype_of<bfloat16>;
template <>
inline constexpr DType dtype_of<__nv_fp8_e4m3> = dtype_of<float8_e4m3fn>;
template <>
inline constexpr DType dtype_of<__nv_fp8_e5m2> = dtype_of<float8_e5m2>;
#else
template <>
inline constexpr DType dtype_of<__hip_bfloat16> = dtype_of<bfloat16>;
#endif

}  // namespace pk
