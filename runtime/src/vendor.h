// The vendors' shared libraries. None is linked, and none is ever closed.
#pragma once

#include <string>

namespace pk::detail {

/// The copy that the process holds, else a Python package's, else that of ROCM_PATH or CUDA_HOME,
/// else the system's. A name that ends in `.so` stands for any version. Throws a load error that
/// says how to install it.
void* open_vendor_library(const std::string& name);

void* vendor_symbol(const std::string& library, const char* symbol);

}  // namespace pk::detail
