cmake_minimum_required(VERSION 3.25...4.1)
file(STRINGS pyproject.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(polykern VERSION ${version} LANGUAGES CXX)

option(POLYKERN_WERROR "Treat warnings in polykern's own code as errors" OFF)
option(POLYKERN_INSTALL "Install polykern itself" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${POLYKERN_WERROR})

if(POLYKERN_INSTALL)
  add_subdirectory(runtime)
  include(cmake/install-self.cmake)
else()
  add_subdirectory(runtime EXCLUDE_FROM_ALL)
endif()
# A kernel package that fetches polykern is built by scikit-build too, and wants no bindings.
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bindings)
endif()

include(cmake/polykern-config.cmake)
