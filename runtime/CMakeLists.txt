# polykern::runtime: the loader and the call path. It needs no GPU toolkit, and links none.

cmake_policy(VERSION 3.25...4.1)

cmake_path(SET table_file NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../cmake/targets.json")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table_file}")
file(READ "${table_file}" table)
string(JSON count LENGTH "${table}")
math(EXPR last "${count} - 1")
set(rows "")
foreach(index RANGE ${last})
  string(JSON name MEMBER "${table}" ${index})
  foreach(key IN ITEMS warp_size shared_kib fp8 tegra members)
    string(JSON ${key} ERROR_VARIABLE absent GET "${table}" ${name} ${key})
    if(absent)
      set(${key} "")
    endif()
  endforeach()
  string(COMPARE EQUAL "${tegra}" ON tegra)
  string(APPEND rows "{\"${name}\", ${warp_size}, ${shared_kib}, \"${fp8}\", ${tegra}, \"${members}\"},\n")
endforeach()
file(CONFIGURE OUTPUT targets.inc CONTENT "${rows}")

add_library(polykern_runtime STATIC
  src/arguments.cpp src/array.cpp src/cpu.cpp src/cuda.cpp src/devices.cpp src/file.cpp
  src/gpu.cpp src/hip.cpp src/invocation.cpp src/library.cpp src/op.cpp src/select.cpp
  src/signature.cpp src/trace.cpp src/vendor.cpp)
add_library(polykern::runtime ALIAS polykern_runtime)
target_compile_features(polykern_runtime PUBLIC cxx_std_17)
target_include_directories(polykern_runtime PUBLIC include PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(polykern_runtime PUBLIC ${CMAKE_DL_LIBS} -pthread)
# A project that sets no build type would otherwise get a slow call path.
target_compile_options(polykern_runtime PRIVATE $<$<CONFIG:>:-O2>)
set_target_properties(polykern_runtime PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
