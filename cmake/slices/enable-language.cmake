# Enables CUDA or HIP in this directory, with the compiler that the plan chose.

set(CMAKE_${language}_COMPILER "${pk_${pk_platform}_compiler}")
# CMake's trial link takes seconds, and for HIP it needs a runtime that kernels do not.
set(CMAKE_${language}_ABI_COMPILED ON)

if(language STREQUAL "CUDA")
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
  endif()
else()
  # CMake insists on ROCm's hip-lang package, which only says how to link that runtime.
  set(CMAKE_HIP_PLATFORM amd)
  set(CMAKE_HIP_COMPILER_ROCM_ROOT "${CMAKE_BINARY_DIR}/polykern/rocm")
  file(CONFIGURE OUTPUT "${CMAKE_HIP_COMPILER_ROCM_ROOT}/lib/cmake/hip-lang/hip-lang-config.cmake"
       CONTENT "")
  set(CMAKE_HIP_ARCHITECTURES OFF)
  set(CMAKE_HIP_COMPILER_ID_FLAGS_ALWAYS -c -nogpuinc -nogpulib --cuda-host-only)
endif()
enable_language(${language})
# That call brings back the compiler of the first configuration, which the plan may have replaced.
set(CMAKE_${language}_COMPILER "${pk_${pk_platform}_compiler}")
if(language STREQUAL "CUDA" AND NOT CMAKE_CUDA_HOST_COMPILER AND NOT CMAKE_CUDA_FLAGS MATCHES ccbin)
  # The author enabled CUDA first. nvcc's own choice need not be the compiler that links.
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-ccbin=${CMAKE_CXX_COMPILER}>")
endif()
# From now on CMake checks features such as cuda_std_17 in every directory, against this list.
set(CMAKE_${language}_COMPILE_FEATURES "${CMAKE_${language}_COMPILE_FEATURES}" CACHE INTERNAL "")

# The plan gives the standard, as CMake 3.25 does not know that nvcc has C++20.
unset(CMAKE_${language}_STANDARD)
unset(CMAKE_${language}_STANDARD_DEFAULT)
set(CMAKE_CUDA_SEPARABLE_COMPILATION OFF)
set(CMAKE_CUDA_USE_RESPONSE_FILE_FOR_INCLUDES OFF)
