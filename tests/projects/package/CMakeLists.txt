cmake_minimum_required(VERSION 3.25)
project(Scale VERSION 1.2.0 LANGUAGES CXX)
find_package(polykern REQUIRED)

polykern_add_library(scale SOURCES scale.cu TARGETS cpu gfx942 PER_TARGET)
polykern_install(Scale LIBRARIES scale HEADERS include)
