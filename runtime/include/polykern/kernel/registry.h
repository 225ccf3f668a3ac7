// What the code that is linked into every slice does for the headers.
#pragma once

#include <polykern/abi.h>

namespace pk::detail {

/// This thread's call. Throws outside an op.
pk_call& call();

/// Adds an op to its slice's list when the slice starts.
struct Export : pk_op {
  Export(const char* op, void (*function)(const pk_value*));
};

}  // namespace pk::detail
