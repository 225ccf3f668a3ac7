# polykern._core: nanobind over the runtime.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN polykern
  array.cpp call.cpp cupy.cpp framework.cpp module.cpp values.cpp xla.cpp)
target_link_libraries(_core PRIVATE polykern::runtime)
target_compile_definitions(_core PRIVATE PK_VERSION="${PROJECT_VERSION}")
target_include_directories(_core PRIVATE ../runtime/src)
set_target_properties(_core PROPERTIES UNITY_BUILD ON)
# The process may hold an older libstdc++ than the compiler's, and loading one costs a millisecond.
target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
install(TARGETS _core LIBRARY DESTINATION polykern)
