cmake_minimum_required(VERSION 3.25...4.1)
project(launch LANGUAGES CXX)
find_package(polykern REQUIRED)

polykern_add_library(ours SOURCES ours.cu VENDOR_LIBRARIES cuda)

add_library(caller SHARED caller.cpp)
target_link_libraries(caller PRIVATE polykern::runtime)
