cmake_minimum_required(VERSION 3.25...4.1)
project(callers LANGUAGES CXX)
find_package(polykern REQUIRED)
add_compile_options(-Wall -Wextra -Werror)

add_executable(calls calls.cpp)
target_link_libraries(calls PRIVATE polykern::runtime)

add_executable(graph graph.cpp)
target_include_directories(graph SYSTEM PRIVATE ${CUDA_INCLUDES})
target_link_libraries(graph PRIVATE polykern::runtime ${CUDART} rt)

add_executable(demo ../../../examples/saxpy/demo.cpp)
target_link_libraries(demo PRIVATE polykern::runtime)
