// Argument checks that the families share.
#pragma once

#include <polykern/kernel.h>

namespace pk::kernels {

template <class... Size>
Extents<sizeof...(Size)> shape_of(Size... sizes) {
  return {{static_cast<int64_t>(sizes)...}, sizeof...(Size)};
}

template <class Array, int Rank>
void check_shape(const char* name, const Array& array, const Extents<Rank>& expected) {
  check(array.shape() == expected, "expected ", name, " to have the shape ", expected, ", got ",
        array.shape());
}

template <class A, class B>
bool overlap(const A& a, const B& b) {
  const auto first = reinterpret_cast<intptr_t>(a.data());
  const auto second = reinterpret_cast<intptr_t>(b.data());
  return a.size() && b.size() && first < second + b.bytes() && second < first + a.bytes();
}

template <class A, class B>
bool overlap(const A& a, const std::optional<B>& b) {
  return b && overlap(a, *b);
}

/// Threads would read what others have already overwritten.
template <class Output, class... Other>
void check_apart(const char* name, const Output& output, const Other&... others) {
  check(!(overlap(output, others) || ...), name, " shares memory with another argument");
}

}  // namespace pk::kernels
