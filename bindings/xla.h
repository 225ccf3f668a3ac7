// Ops as XLA custom calls.
#pragma once

#include "bindings.h"

namespace pk::python {

void bind_xla(nb::module_& module);

}  // namespace pk::python
