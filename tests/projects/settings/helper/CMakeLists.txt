# An imported target that only this directory can see, as find_package would make.
add_library(vendor::headers INTERFACE IMPORTED)
target_include_directories(vendor::headers INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(vendor::headers INTERFACE cxx_std_17 cuda_std_17)

add_library(helper STATIC helper.cpp)
set_target_properties(helper PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(helper PUBLIC FROM_HELPER)
target_link_libraries(helper PUBLIC vendor::headers)
