// Choosing among an op's implementations, so that the choice can be traced and forced.
#pragma once

#include <polykern/kernel/call.h>

#include <initializer_list>

namespace pk {

/// What a variant asks of the arguments. `&&` keeps the first need that is not met.
struct Need {
  const char* unmet = nullptr;

  constexpr Need operator&&(Need other) const { return unmet ? *this : other; }
};

/// `what` completes "the variant needs …", and must outlive the call.
constexpr Need need(bool condition, const char* what) { return {condition ? nullptr : what}; }

struct Variant : pk_variant {
  constexpr Variant(const char* variant, Need needs = {}) : pk_variant{variant, needs.unmet} {}
};

/// The index of the variant that the caller forced, else of the first that fits.
/// If there is none, the call is refused with every reason.
template <class Variants>
size_t choose(const Variants& variants) {
  static_assert(sizeof(*variants.begin()) == sizeof(pk_variant));
  size_t chosen = 0;
  pk_call& call = detail::call();
  detail::require(call.host->choose(&call, &*variants.begin(), variants.size(), &chosen));
  return chosen;
}

inline size_t choose(std::initializer_list<Variant> variants) {
  return choose<std::initializer_list<Variant>>(variants);
}

}  // namespace pk
