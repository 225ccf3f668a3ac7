// What a C++ caller passes to an op, and what it gets back.
#pragma once

#include <polykern/caller/array.h>
#include <polykern/error.h>

#include <tuple>
#include <variant>

namespace pk {
namespace detail {
struct HandleState;
}

/// State that an op returned. Its destructor runs when the last copy is dropped.
using AnyHandle = std::shared_ptr<detail::HandleState>;

/// Binary data, as opposed to text.
struct Blob {
  std::string data;
};

/// A result. Enums come as their names, and tuples as lists.
class Value {
 public:
  using List = std::vector<Value>;
  using Content = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Blob,
                               DType, Array, AnyHandle, List>;

  Value() = default;
  explicit Value(Content content) : content_(std::move(content)) {}

  const Content& content() const { return content_; }
  bool is_none() const { return content_.index() == 0; }
  size_t size() const { return get<List>().size(); }
  const Value& operator[](size_t index) const { return get<List>().at(index); }

  /// The result as any arithmetic type that holds it, or as one of Content's types.
  template <class T>
  T as() const {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      if (auto* number = std::get_if<int64_t>(&content_)) return narrow<T>(*number);
      if (auto* number = std::get_if<uint64_t>(&content_)) return narrow<T>(*number);
      using Widest = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
      return static_cast<T>(get<Widest>());
    } else {
      return get<T>();
    }
  }

  /// A list or tuple whose items are all of one type.
  template <class T>
  std::vector<T> as_vector() const {
    std::vector<T> items;
    for (const Value& item : get<List>()) items.push_back(item.as<T>());
    return items;
  }

 private:
  template <class T>
  const T& get() const {
    if (auto* item = std::get_if<T>(&content_)) return *item;
    detail::fail(PK_ARGUMENT_ERROR, "the result is not of the type asked for");
  }

  template <class T, class From>
  static T narrow(From number) {
    const T narrowed = static_cast<T>(number);
    if (std::is_integral_v<T> &&
        (static_cast<From>(narrowed) != number || (narrowed > 0) != (number > 0))) {
      detail::fail(PK_ARGUMENT_ERROR, "the result, ", number, ", does not fit the type asked for");
    }
    return narrowed;
  }

  Content content_;
};

/// One argument. It borrows what it is made from, so it serves within one expression.
class Argument {
 public:
  Argument(std::nullopt_t) { value_.kind = PK_NONE; }
  Argument(std::monostate) { value_.kind = PK_NONE; }
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      value_.kind = PK_FLOAT;
      value_.f = static_cast<double>(number);
    } else {
      value_.kind = std::is_same_v<T, bool> ? PK_BOOL : std::is_signed_v<T> ? PK_INT : PK_UINT;
      value_.i = static_cast<int64_t>(number);
    }
  }
  Argument(std::string_view text) {
    value_.kind = PK_STR;
    value_.text = {text.data(), text.size()};
  }
  Argument(const char* text) : Argument(std::string_view(text)) {}
  Argument(const std::string& text) : Argument(std::string_view(text)) {}
  Argument(const Blob& blob) : Argument(blob.data) { value_.kind = PK_BYTES; }
  Argument(DType dtype) {
    value_.kind = PK_DTYPE;
    value_.dtype = dtype;
  }
  Argument(const Array& array) : value_(array.abi()) {}
  Argument(const AnyHandle& handle) {
    value_.kind = PK_HANDLE;
    value_.owner = handle.get();
  }
  Argument(const Value& value)
      : Argument(std::visit([](const auto& item) { return Argument(item); }, value.content())) {}
  template <class T>
  Argument(const std::optional<T>& item) : Argument(item ? Argument(*item) : std::nullopt) {}
  template <class T>
  Argument(const std::vector<T>& items) {
    hold(std::vector<Argument>(items.begin(), items.end()));
  }
  template <class... T>
  Argument(const std::tuple<T...>& items) {
    std::apply([this](const T&... item) { hold({Argument(item)...}); }, items);
  }

  const pk_value& abi() const { return value_; }

 private:
  struct Items {
    std::vector<Argument> arguments;
    std::vector<pk_value> values;
  };

  void hold(std::vector<Argument> arguments) {
    items_ = std::make_shared<Items>(Items{std::move(arguments), {}});
    for (const Argument& argument : items_->arguments) items_->values.push_back(argument.abi());
    value_.kind = PK_LIST;
    value_.list = {items_->values.data(), items_->values.size()};
  }

  pk_value value_{};
  std::shared_ptr<Items> items_;
};

}  // namespace pk
