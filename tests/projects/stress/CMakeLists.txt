# The runtime and a program that stresses it, both under the sanitizers in SANITIZE.
cmake_minimum_required(VERSION 3.25...4.1)
project(stress LANGUAGES CXX)

add_compile_options(-g1 -fsanitize=${SANITIZE} -fno-sanitize-recover=all -Wall -Wextra -Werror)
add_link_options(-fsanitize=${SANITIZE})
add_subdirectory(../../../runtime runtime)
set_target_properties(polykern_runtime PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
add_executable(stress stress.cpp)
target_link_libraries(stress PRIVATE polykern::runtime)
