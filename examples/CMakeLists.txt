# One source for every target, and a C++ program that calls it. `make demo` builds and runs both.
# The other folders use NVIDIA's own libraries; each source says how to build it.

cmake_minimum_required(VERSION 3.25...4.1)
project(examples LANGUAGES CXX)
find_package(polykern REQUIRED)

polykern_add_library(saxpy SOURCES saxpy/saxpy.cu TARGETS_FILE targets.txt)

add_executable(saxpy_demo saxpy/demo.cpp)
target_link_libraries(saxpy_demo PRIVATE polykern::runtime)
