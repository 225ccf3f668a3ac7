# The objects of one platform's slices. polykern_add_library adds this folder once per platform, so
# the GPU language and its settings stay out of the author's own directories.

cmake_policy(VERSION 3.25...4.1)

set(language ${pk_${pk_platform}_language})
if(NOT language STREQUAL "CXX")
  include(enable-language.cmake)
  get_property(pools GLOBAL PROPERTY JOB_POOLS)
  if(pk_pool AND NOT pools MATCHES "polykern_device=")
    if(NOT pools)  # The property hides the variable.
      set(pools ${CMAKE_JOB_POOLS})
    endif()
    set_property(GLOBAL PROPERTY JOB_POOLS ${pools} polykern_device=${pk_pool})
  endif()
  if(pk_pool)
    set(CMAKE_JOB_POOL_COMPILE polykern_device)
  endif()
endif()

foreach(slug IN LISTS pk_${pk_platform}_slugs)
  set(slice ${name}.${slug}.objects)
  add_library(${slice} OBJECT)
  _polykern_compile_as_slice(${slice})
  set_target_properties(${slice} PROPERTIES CUDA_ARCHITECTURES OFF HIP_ARCHITECTURES OFF)
  target_link_libraries(${slice} PRIVATE ${name}.settings)
  target_include_directories(${slice} SYSTEM PRIVATE ${pk_${pk_platform}_includes})
  target_compile_definitions(${slice} PRIVATE ${pk_${slug}_defines})
  target_compile_options(${slice} PRIVATE ${pk_${slug}_options})
  foreach(setting IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${slice} APPEND PROPERTY ${setting} "$<TARGET_PROPERTY:${name},${setting}>")
  endforeach()
endforeach()
