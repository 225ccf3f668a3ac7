// State that outlives a call. It belongs to the slice and the device that made it.
#pragma once

#include <polykern/abi.h>

#include <string_view>
#include <utility>

namespace pk {
namespace detail {

struct Object : pk_object {
  explicit Object(const char* name) : pk_object{name} {}
  Object(const Object&) = delete;
  virtual ~Object() = default;

  void retain() { __atomic_add_fetch(&shares, 1, __ATOMIC_RELAXED); }
  void release() {
    if (__atomic_sub_fetch(&shares, 1, __ATOMIC_ACQ_REL) == 0) delete this;
  }

  long shares = 0;
};

struct Name {
  char text[64];
};

/// The name of `T` without namespaces or template arguments, on which compilers disagree.
template <class T>
constexpr Name short_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("T = ") + 4);
  name = name.substr(0, name.find_first_of(";]"));
  name = name.substr(0, name.find('<', 1));
  name = name.substr(name.find_last_of(": ") + 1, sizeof(Name) - 1);
  Name copy{};
  for (size_t i = 0; i < name.size(); ++i) copy.text[i] = name[i];
  return copy;
}

template <class T>
inline constexpr Name type_name = short_name<T>();

template <class T>
struct Boxed final : Object {
  template <class... Arguments>
  explicit Boxed(Arguments&&... arguments)
      : Object(type_name<T>.text), value(std::forward<Arguments>(arguments)...) {}

  T value;
};

}  // namespace detail

/// A shared `T`. Its destructor runs, with its device current, when the last share is dropped.
template <class T>
class Handle {
 public:
  explicit Handle(detail::Boxed<T>* box) : box_(box) { box_->retain(); }
  Handle(const Handle& other) : Handle(other.box_) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Handle() { box_->release(); }

  T& operator*() const { return box_->value; }
  T* operator->() const { return &box_->value; }
  detail::Object* object() const { return box_; }

 private:
  detail::Boxed<T>* box_;
};

template <class T, class... Arguments>
Handle<T> make_handle(Arguments&&... arguments) {
  return Handle<T>(new detail::Boxed<T>(std::forward<Arguments>(arguments)...));
}

}  // namespace pk
