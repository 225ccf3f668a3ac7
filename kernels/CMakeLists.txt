cmake_minimum_required(VERSION 3.25...4.1)
project(polykern_kernels VERSION 0.1.0 LANGUAGES CXX)
find_package(polykern REQUIRED)

set(FAMILIES "" CACHE STRING "The folders of src/ to build; all of them if empty")
set(families ${FAMILIES})
if(NOT families)
  file(GLOB families RELATIVE "${PROJECT_SOURCE_DIR}/src" CONFIGURE_DEPENDS src/*/CMakeLists.txt)
  list(TRANSFORM families REPLACE "/.*" "")
endif()

# A family is a library of its own, with a file per target. It takes polykern_add_library's
# arguments, and has the name of its folder.
macro(add_family family)
  polykern_add_library(${family} PER_TARGET TARGETS_FILE "${PROJECT_SOURCE_DIR}/targets.txt" ${ARGN})
  target_include_directories(${family} PRIVATE
    "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
endmacro()

foreach(family IN LISTS families)
  add_subdirectory(src/${family})
endforeach()

polykern_install(polykern_kernels LIBRARIES ${families} HEADERS include)
