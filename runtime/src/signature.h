#pragma once

#include <polykern/caller/signature.h>

namespace pk::detail {

/// Reads an op's note. docs/format.md gives its grammar.
Signature parse_signature(std::string_view note);

}  // namespace pk::detail
