cmake_minimum_required(VERSION 3.25...4.1)
project(fused LANGUAGES CXX)
find_package(polykern_kernels REQUIRED)

polykern_add_library(fused SOURCES fused.cu TARGETS cpu)
target_link_libraries(fused PRIVATE polykern_kernels::headers)
file(WRITE "${PROJECT_BINARY_DIR}/kernels-folder" "${POLYKERN_KERNELS_KERNELS}")
