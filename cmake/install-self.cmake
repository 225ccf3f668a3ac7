# Installs polykern, into the wheel's package or into a prefix. Both mirror the checkout.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(version_file "${PROJECT_BINARY_DIR}/polykern-config-version.cmake")
write_basic_package_version_file("${version_file}" COMPATIBILITY SameMinorVersion)

# An editable install uses the checkout's files, but kernel packages look in site-packages.
if(SKBUILD_STATE STREQUAL "editable")
  set(config_file "${PROJECT_BINARY_DIR}/editable/polykern-config.cmake")
  file(WRITE "${config_file}" "include([==[${CMAKE_CURRENT_LIST_DIR}/polykern-config.cmake]==])\n")
  install(FILES "${config_file}" "${version_file}" DESTINATION polykern/cmake)
  return()
endif()

if(SKBUILD)
  set(root polykern)
  # An archive from the wheel's compiler would not link with an older one, so sources ship.
  install(DIRECTORY runtime DESTINATION ${root})
else()
  set(root ${CMAKE_INSTALL_DATADIR}/polykern)
  install(DIRECTORY python/polykern DESTINATION ${root}/python FILES_MATCHING PATTERN *.py
          PATTERN *.json PATTERN __pycache__ EXCLUDE PATTERN templates EXCLUDE)
  install(DIRECTORY runtime/include runtime/slice DESTINATION ${root}/runtime)
  install(TARGETS polykern_runtime ARCHIVE DESTINATION ${root}/lib)
endif()

install(FILES "${version_file}" DESTINATION ${root}/cmake)
install(DIRECTORY cmake DESTINATION ${root} PATTERN install-self.cmake EXCLUDE)
