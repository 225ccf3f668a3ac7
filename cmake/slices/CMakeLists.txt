# The objects of one platform's slices. polykern_add_library adds this folder once per platform, so
# the GPU language and its settings stay out of the author's own directories.

cmake_policy(VERSION 3.25...4.1)

set(language ${pk_${pk_platform}_language})
if(NOT language STREQUAL "CXX")
  include(enable-language.cmake)
endif()

foreach(slug IN LISTS pk_${pk_platform}_slugs)
  set(slice ${name}.${slug}.objects)
  set_source_files_properties(${pk_${slug}_kernels} PROPERTIES LANGUAGE ${language})
  add_library(${slice} OBJECT ${pk_${slug}_kernels} ${pk_${slug}_others})
  _polykern_compile_as_slice(${slice})
  set_target_properties(${slice} PROPERTIES CUDA_ARCHITECTURES OFF HIP_ARCHITECTURES OFF)
  target_include_directories(${slice} SYSTEM PRIVATE ${pk_${pk_platform}_includes})
  target_compile_definitions(${slice} PRIVATE ${pk_${slug}_defines})
  target_compile_options(${slice} PRIVATE ${pk_${slug}_options})
  foreach(setting IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${slice} APPEND PROPERTY ${setting} "$<TARGET_PROPERTY:${name},${setting}>")
  endforeach()
endforeach()
