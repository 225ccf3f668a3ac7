# Every way to give a library sources and settings. The sources check what reaches them.
cmake_minimum_required(VERSION 3.25)
project(settings LANGUAGES CXX)
find_package(polykern REQUIRED)

polykern_add_library(settings
  TARGETS "9.0-real, GFX942" cpu
  SOURCES common.cu
  DEFINES FROM_ARGUMENT
  FOR cuda DEFINES VENDOR="nvidia" OPTIONS -Xptxas -O3 -Xptxas --warn-on-spills
  FOR hip DEFINES VENDOR="amd" OPTIONS -DFROM_HIP_OPTION
  FOR cpu DEFINES VENDOR="none"
  FOR gfx9 SOURCES gfx9.hip
  FOR sm_100 SOURCES absent.cu)

# All of this follows the call, as it would for an ordinary target.
add_subdirectory(helper)
add_subdirectory(more)
add_custom_command(OUTPUT generated.cpp
  COMMAND ${CMAKE_COMMAND} -E copy "${CMAKE_CURRENT_SOURCE_DIR}/generated.cpp.in" generated.cpp
  DEPENDS generated.cpp.in VERBATIM)
target_sources(settings PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated.cpp")
target_link_libraries(settings PRIVATE helper)
target_include_directories(settings PRIVATE include)
target_compile_definitions(settings PRIVATE FROM_TARGET)
target_compile_options(settings PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
set_source_files_properties(common.cu PROPERTIES COMPILE_DEFINITIONS FROM_SOURCE)
set_target_properties(settings PROPERTIES COMPILE_WARNING_AS_ERROR ON)
