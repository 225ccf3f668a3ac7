# polykern_add_library: compiles sources once per target, seals each slice, and links them.
# polykern/build/plan.py reads the arguments and decides everything; this file makes the targets.

cmake_policy(VERSION 3.25...4.1)
include("${CMAKE_CURRENT_LIST_DIR}/add-code.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/finish-library.cmake")

function(polykern_add_library name)
  set(pk_folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.slices")
  _polykern_plan(${ARGN})
  include("${pk_folder}/plan.cmake")  # The other pk_ variables.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pk_inputs})
  _polykern_add_code()
  _polykern_add_glue(polykern_slice slice)
  if(pk_cpu_slugs)
    _polykern_add_glue(polykern_slice_cpu slice/cpu)
  endif()

  # What the slices need from this directory: linked targets' settings, and generated sources.
  add_library(${name}.settings INTERFACE EXCLUDE_FROM_ALL "${pk_folder}/plan.cmake")
  # CMake gives a source one language per directory, so each platform has a directory.
  foreach(pk_platform IN LISTS pk_platforms)
    add_subdirectory("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/slices" "${pk_folder}/${pk_platform}"
                     EXCLUDE_FROM_ALL)
  endforeach()

  if(pk_per_target)
    # NAME builds them all, and holds the settings that they share.
    add_library(${name} STATIC)
    set_target_properties(${name} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${pk_folder}")
    list(TRANSFORM pk_slugs PREPEND ${name}. OUTPUT_VARIABLE libraries)
    foreach(library slug IN ZIP_LISTS libraries pk_slugs)
      _polykern_link(${library} ${slug})
    endforeach()
  else()
    _polykern_link(${name} ${pk_slugs})
    set(libraries ${name})
  endif()
  set_target_properties(${name} PROPERTIES
    POLYKERN_TARGETS "${pk_targets}" POLYKERN_LIBRARIES "${libraries}")
  # The author may go on changing NAME until the last CMakeLists.txt ends.
  cmake_language(EVAL CODE
    "cmake_language(DEFER DIRECTORY \"\${CMAKE_SOURCE_DIR}\" CALL _polykern_finish ${name})")
endfunction()

function(_polykern_plan)
  if(NOT POLYKERN_PYTHON)
    find_program(POLYKERN_PYTHON NAMES ${Python_EXECUTABLE} ${Python3_EXECUTABLE} python3
                 DOC "The Python that plans and seals polykern libraries" REQUIRED)
  endif()
  execute_process(
    COMMAND "${POLYKERN_PYTHON}" -I -S "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run.py" plan
      "folder=${pk_folder}" "source_dir=${CMAKE_CURRENT_SOURCE_DIR}" "generator=${CMAKE_GENERATOR}"
      "python=${POLYKERN_PYTHON}" "cxx=${CMAKE_CXX_COMPILER}" "nvcc=${CMAKE_CUDA_COMPILER}"
      "clang=${CMAKE_HIP_COMPILER}" "targets=${POLYKERN_TARGETS}"
      "per_target=${POLYKERN_PER_TARGET}" "device_jobs=${POLYKERN_DEVICE_JOBS}"
      "locks=${CMAKE_BINARY_DIR}/polykern/locks" -- ${name} ${ARGN}
    RESULT_VARIABLE status ERROR_VARIABLE problem ERROR_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    if(NOT problem)
      set(problem "${POLYKERN_PYTHON} does not run (${status}); set POLYKERN_PYTHON")
    endif()
    # The leading space keeps CMake from breaking a command that the message quotes.
    message(FATAL_ERROR " polykern_add_library(${name}): ${problem}")
  endif()
endfunction()

# Code that is the same in every slice is compiled once for the project, and as one source, which
# takes a third of the time. A unity build would do that too, but miss in a compiler cache.
function(_polykern_add_glue glue folder)
  if(NOT TARGET ${glue})
    file(GLOB sources "${pk_runtime}/${folder}/*.cpp")
    list(POP_BACK sources last)
    list(TRANSFORM sources REPLACE ".+" "SHELL:-include \"\\0\"")
    add_library(${glue} OBJECT EXCLUDE_FROM_ALL "${last}")
    _polykern_compile_as_slice(${glue})
    target_compile_options(${glue} PRIVATE ${pk_glue_options} ${sources})
  endif()
endfunction()

function(_polykern_compile_as_slice target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF
    POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden HIP_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE "${pk_runtime}/include")
endfunction()

# Seals the slices with these slugs, and links them into one library.
function(_polykern_link library)
  add_library(${library} SHARED)
  foreach(slug IN LISTS ARGN)
    set(parts ${name}.${slug}.objects polykern_slice)
    if(slug IN_LIST pk_cpu_slugs)
      list(APPEND parts polykern_slice_cpu)
    endif()
    list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
    # A file holds the list, which can outgrow a command line.
    set(stem "${pk_folder}/sealed$<CONFIG>/${slug}")
    file(GENERATE OUTPUT "${stem}.objects" CONTENT "$<JOIN:${objects},\n>")
    add_custom_command(
      OUTPUT "${stem}.o"
      COMMAND ${pk_run} seal "${pk_folder}/${slug}.json" "${stem}.objects" "${stem}.o"
      DEPENDS ${parts} ${objects} "${pk_folder}/${slug}.json" "${stem}.objects" ${pk_sealer}
      COMMENT "Sealing ${name} for ${pk_${slug}_target}"
      VERBATIM)
    target_sources(${library} PRIVATE "${stem}.o")
    set_property(TARGET ${library} APPEND PROPERTY POLYKERN_TARGETS ${pk_${slug}_target})
    if(slug IN_LIST pk_cuda_slugs)
      set(cudart "${pk_cudart}")
    endif()
  endforeach()
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(${library} PRIVATE ${pk_link_options})
  # Set as a property, so that the author may use either form of target_link_libraries.
  set_property(TARGET ${library} APPEND PROPERTY LINK_LIBRARIES
               ${cudart} ${CMAKE_DL_LIBS} rt pthread)
endfunction()
