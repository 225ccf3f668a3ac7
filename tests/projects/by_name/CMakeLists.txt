cmake_minimum_required(VERSION 3.25...4.1)
project(by_name LANGUAGES CXX)
find_package(polykern REQUIRED)

add_executable(caller caller.cpp)
target_compile_options(caller PRIVATE -Wall -Wextra -Werror)
target_link_libraries(caller PRIVATE polykern::runtime)
