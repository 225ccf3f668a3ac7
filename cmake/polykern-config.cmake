# find_package(polykern): the target polykern::runtime, and the functions that build kernels.
# It works in the wheel, in a prefix and in a checkout. Only building kernels needs Python.

if(CMAKE_VERSION VERSION_LESS 3.25)
  set(polykern_FOUND FALSE)
  set(polykern_NOT_FOUND_MESSAGE "polykern needs CMake 3.25 or newer, not ${CMAKE_VERSION}")
  return()
endif()
cmake_policy(VERSION 3.25...4.1)

if(NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(CXX)
endif()

block(SCOPE_FOR VARIABLES)
  cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
  if(TARGET polykern::runtime)
    # Found before, or added with add_subdirectory.
  elseif(EXISTS "${root}/runtime/CMakeLists.txt")
    add_subdirectory("${root}/runtime" "${CMAKE_BINARY_DIR}/polykern/runtime" EXCLUDE_FROM_ALL)
  else()
    add_library(polykern::runtime STATIC IMPORTED)
    set_target_properties(polykern::runtime PROPERTIES
      IMPORTED_LOCATION "${root}/lib/libpolykern_runtime.a"
      IMPORTED_LINK_INTERFACE_LANGUAGES CXX
      INTERFACE_COMPILE_FEATURES cxx_std_17
      INTERFACE_INCLUDE_DIRECTORIES "${root}/runtime/include"
      INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS};-pthread")
  endif()
endblock()

include("${CMAKE_CURRENT_LIST_DIR}/add-library.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/install.cmake")
