// Checking a call's arguments against a signature.
#pragma once

#include "op.h"

namespace pk::detail {

/// The kind of an argument that the caller left out.
inline constexpr int32_t missing = -1;

/// One value per parameter, all missing at first.
class Arguments {
 public:
  /// Refuses more `given` arguments than there are parameters.
  Arguments(const Signature& signature, size_t given) {
    const size_t count = signature.parameters.size();
    if (given > count) {
      fail(PK_ARGUMENT_ERROR, signature.name, ": expected at most ", count,
           count == 1 ? " argument, got " : " arguments, got ", given, "; the signature is ",
           signature.text);
    }
    if (count > std::size(few_)) data_ = (many_ = std::make_unique<pk_value[]>(count)).get();
    for (size_t i = 0; i < count; ++i) data_[i].kind = missing;
  }

  pk_value* data() { return data_; }
  pk_value& operator[](size_t index) { return data_[index]; }

 private:
  pk_value few_[24];
  std::unique_ptr<pk_value[]> many_;
  pk_value* data_ = few_;
};

/// The device of the first GPU array or handle, else the host if it has an array, else null.
const Device* locate(const Signature& signature, const pk_value* arguments);

/// Brings each value into the one form that a slice reads. `defaults` keeps those filled in alive.
void check_arguments(const Entry& entry, pk_value* arguments, std::vector<Argument>& defaults);

bool is_contiguous(const pk_array& array);

}  // namespace pk::detail
