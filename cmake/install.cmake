# polykern_install: installs kernel libraries into one folder, with a CMake package that finds it.

cmake_policy(VERSION 3.25...4.1)

function(polykern_install package)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESTINATION;HEADERS" LIBRARIES)
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT arg_LIBRARIES
     OR NOT package MATCHES "^[A-Za-z_][A-Za-z0-9_-]*$")
    list(JOIN ARGV " " given)
    message(FATAL_ERROR "expected polykern_install(PACKAGE LIBRARIES name... [HEADERS folder] "
                        "[DESTINATION folder]), not polykern_install(${given})")
  endif()
  # Both are places where find_package looks: in site-packages, and in a prefix.
  if(SKBUILD)
    set(destination ${package}/lib)
    set(config_destination ${package}/cmake)
    set(header_destination ${package}/include)
  else()
    set(destination lib/${package})
    set(config_destination lib/cmake/${package})
    set(header_destination include)
  endif()
  if(IS_ABSOLUTE "${arg_DESTINATION}")
    message(FATAL_ERROR "polykern_install(${package}): DESTINATION must be relative to the prefix")
  elseif(arg_DESTINATION)
    set(destination "${arg_DESTINATION}")
  endif()

  set(libraries "")
  foreach(name IN LISTS arg_LIBRARIES)
    set(files "")
    if(TARGET ${name})
      get_target_property(files ${name} POLYKERN_LIBRARIES)
    endif()
    if(NOT files)
      message(FATAL_ERROR "polykern_install(${package}): ${name} is not from polykern_add_library")
    endif()
    list(APPEND libraries ${files})
  endforeach()
  install(TARGETS ${libraries} LIBRARY DESTINATION "${destination}")
  _polykern_install_manifest()
  if(arg_HEADERS)
    cmake_path(ABSOLUTE_PATH arg_HEADERS NORMALIZE)
    install(DIRECTORY "${arg_HEADERS}/" DESTINATION ${header_destination})
    add_library(${package}.headers INTERFACE)
    add_library(${package}::headers ALIAS ${package}.headers)
    target_include_directories(${package}.headers INTERFACE "${arg_HEADERS}")
  else()
    set(header_destination "")
  endif()

  string(MAKE_C_IDENTIFIER ${package}_KERNELS macro)
  string(TOUPPER ${macro} macro)
  _polykern_export()
  _polykern_add_build_tree_package()
endfunction()

# The manifest keeps the loader from running a library that an earlier install left in the folder.
function(_polykern_install_manifest)
  set(remedy "cmake --install")
  if(SKBUILD)
    set(remedy "pip install --force-reinstall --no-deps ${SKBUILD_PROJECT_NAME}")
  endif()
  set(manifest "${CMAKE_CURRENT_BINARY_DIR}/${package}.package/polykern.manifest")
  install(CODE "file(WRITE [==[${manifest}]==] \"polykern-manifest 1\\n\")")
  foreach(library IN LISTS libraries)
    string(CONFIGURE [[
      execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C [==[@CMAKE_READELF@]==] -n
                      [==[$<TARGET_FILE:@library@>]==]
                      OUTPUT_VARIABLE notes COMMAND_ERROR_IS_FATAL ANY)
      string(REGEX MATCH "Build ID: ([0-9a-f]+)" notes "${notes}")
      foreach(target IN ITEMS $<TARGET_PROPERTY:@library@,POLYKERN_TARGETS>)
        file(APPEND [==[@manifest@]==]
             "${target}\t$<TARGET_FILE_NAME:@library@>\t${CMAKE_MATCH_1}\t@remedy@\n")
      endforeach()]] code @ONLY)
    install(CODE "${code}")
  endforeach()
  install(FILES "${manifest}" DESTINATION "${destination}")
endfunction()

function(_polykern_export)
  string(TOLOWER ${package} lower)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${package}.package/${lower}-config")
  file(RELATIVE_PATH to_prefix "/prefix/${config_destination}" /prefix)
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels-config.cmake.in" "${stem}.cmake" @ONLY)
  set(files "${stem}.cmake")
  if(PROJECT_VERSION)
    include(CMakePackageConfigHelpers)
    list(APPEND files "${stem}-version.cmake")
    write_basic_package_version_file("${stem}-version.cmake" COMPATIBILITY SameMajorVersion)
  endif()
  install(FILES ${files} DESTINATION ${config_destination})
endfunction()

# The same PACKAGE::kernels, for applications in this build.
function(_polykern_add_build_tree_package)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${package}.package/lib$<CONFIG>")
  list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
  add_custom_command(
    OUTPUT "${folder}.stamp"
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E copy ${files} "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${folder}.stamp"
    DEPENDS ${libraries}
    COMMENT "Gathering the libraries of ${package}"
    VERBATIM)
  add_custom_target(${package}.gather DEPENDS "${folder}.stamp")
  add_library(${package}.kernels INTERFACE)
  add_library(${package}::kernels ALIAS ${package}.kernels)
  add_dependencies(${package}.kernels ${package}.gather)
  target_link_libraries(${package}.kernels INTERFACE polykern::runtime)
  target_compile_definitions(${package}.kernels INTERFACE "${macro}=\"${folder}\"")
endfunction()
