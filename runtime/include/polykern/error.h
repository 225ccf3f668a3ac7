// The one exception type, for kernel authors and for callers.
#pragma once

#include <polykern/abi.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace pk {

class Error : public std::runtime_error {
 public:
  Error(pk_status status, const std::string& message) : runtime_error(message), status_(status) {}

  pk_status status() const { return status_; }

 private:
  pk_status status_;
};

namespace detail {

template <class T>
void append(std::string& text, const T& part) {
  if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    text += std::string_view(part);
  } else if constexpr (std::is_same_v<T, char>) {
    text += part;
  } else {
    using std::to_string;
    text += to_string(part);
  }
}

/// Joins text, numbers and anything else that has a `to_string`.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(pk_status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

}  // namespace detail
}  // namespace pk
