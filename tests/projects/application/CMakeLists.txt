cmake_minimum_required(VERSION 3.25)
project(application LANGUAGES CXX)

if(POLYKERN_URL)
  include(FetchContent)
  FetchContent_Declare(polykern URL "${POLYKERN_URL}" OVERRIDE_FIND_PACKAGE)
  FetchContent_Declare(scale SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../package")
  FetchContent_MakeAvailable(polykern scale)
else()
  find_package(Scale 1.1 REQUIRED)
endif()

add_executable(application main.cpp)
target_link_libraries(application PRIVATE Scale::kernels Scale::headers)
