// Per C++ type: its name in a signature, and how it crosses the slice ABI in and out.
#pragma once

#include <polykern/kernel/handle.h>
#include <polykern/kernel/view.h>

#include <array>
#include <concepts>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace pk {

/// Binary data: `bytes` in Python.
struct Bytes : std::string {
  using std::string::string;
  explicit Bytes(std::string data) : std::string(std::move(data)) {}
};

namespace detail {

/// Writes text at compile time, or only counts it if `out` is null.
struct Writer {
  char* out = nullptr;
  size_t size = 0;

  constexpr Writer& operator<<(std::string_view text) {
    for (size_t i = 0; out && i < text.size(); ++i) out[size + i] = text[i];
    size += text.size();
    return *this;
  }
  constexpr Writer& operator<<(int number) {
    if (number >= 10) *this << number / 10;
    return *this << std::string_view("0123456789").substr(number % 10, 1);
  }
};

/// Keeps the items of a result's lists alive until the runtime has copied them.
using Lists = std::vector<std::vector<pk_value>>;

inline pk_value make(pk_kind kind) {
  pk_value value{};
  value.kind = kind;
  return value;
}

inline pk_value make(pk_kind kind, std::string_view text) {
  pk_value value = make(kind);
  value.text = {text.data(), text.size()};
  return value;
}

inline pk_value make(std::vector<pk_value> items, Lists& lists) {
  pk_value value = make(PK_LIST);
  value.list = {items.data(), items.size()};
  lists.push_back(std::move(items));
  return value;
}

template <class T>
struct Convert {
  static_assert(!sizeof(T*), "an op cannot take or return this type; enums need PK_ENUM");
};

template <>
struct Convert<void> {
  static constexpr void name(Writer& w) { w << "None"; }
};

template <class T>
  requires std::is_arithmetic_v<T>
struct Convert<T> {
  static constexpr void name(Writer& w) { w << name_of(dtype_of<T>); }
  static T in(const pk_value& value) {
    return std::is_floating_point_v<T> ? static_cast<T>(value.f) : static_cast<T>(value.i);
  }
  static pk_value out(T number, Lists&) {
    pk_value value = make(std::is_floating_point_v<T> ? PK_FLOAT
                          : std::is_same_v<T, bool>   ? PK_BOOL
                          : std::is_signed_v<T>       ? PK_INT
                                                      : PK_UINT);
    if constexpr (std::is_floating_point_v<T>) {
      value.f = number;
    } else {
      value.i = static_cast<int64_t>(number);
    }
    return value;
  }
};

template <class T>
  requires std::same_as<T, std::string> || std::same_as<T, std::string_view> ||
           std::same_as<T, Bytes>
struct Convert<T> {
  static constexpr bool binary = std::same_as<T, Bytes>;
  static constexpr void name(Writer& w) { w << (binary ? "bytes" : "str"); }
  static T in(const pk_value& value) { return T(value.text.data, value.text.size); }
  static pk_value out(const T& text, Lists&) { return make(binary ? PK_BYTES : PK_STR, text); }
};

/// As a result only: an argument's text has no terminating NUL.
template <>
struct Convert<const char*> {
  static constexpr void name(Writer& w) { w << "str"; }
  static pk_value out(const char* text, Lists&) { return make(PK_STR, text); }
};

template <>
struct Convert<DType> {
  static constexpr void name(Writer& w) { w << "dtype"; }
  static DType in(const pk_value& value) { return value.dtype; }
  static pk_value out(DType dtype, Lists&) {
    pk_value value = make(PK_DTYPE);
    value.dtype = dtype;
    return value;
  }
};

/// An enum travels as its position in PK_ENUM's list.
template <class T>
  requires requires { pk_enum_names(T{}); }
struct Convert<T> {
  static constexpr void name(Writer& w) { w << "Enum[" << pk_enum_names(T{}) << "]"; }
  static T in(const pk_value& value) { return pk_enum_values(T{})[value.i]; }
  static pk_value out(T member, Lists& lists) {
    const auto values = pk_enum_values(T{});
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == member) return Convert<size_t>::out(i, lists);
    }
    fail(PK_OP_ERROR, "the result is none of ", pk_enum_names(T{}));
  }
};

template <class T>
struct Convert<Handle<T>> {
  static constexpr void name(Writer& w) { w << "Handle[" << type_name<T>.text << "]"; }
  static Handle<T> in(const pk_value& value) {
    // The runtime has compared names; the address tells apart two types that share one.
    if (value.object->type != type_name<T>.text) {
      fail(PK_ARGUMENT_ERROR, "the handle holds another type named ", value.object->type);
    }
    return Handle<T>(static_cast<Boxed<T>*>(static_cast<Object*>(value.object)));
  }
  static pk_value out(const Handle<T>& handle, Lists&) {
    pk_value value = make(PK_HANDLE);
    handle.object()->retain();  // The caller's share.
    value.object = handle.object();
    return value;
  }
};

template <class T>
struct Convert<std::optional<T>> {
  static constexpr void name(Writer& w) {
    Convert<T>::name(w << "Optional[");
    w << "]";
  }
  static std::optional<T> in(const pk_value& value) {
    if (value.kind == PK_NONE) return std::nullopt;
    return Convert<T>::in(value);
  }
  static pk_value out(const std::optional<T>& item, Lists& lists) {
    return item ? Convert<T>::out(*item, lists) : make(PK_NONE);
  }
};

template <class T>
struct Convert<std::vector<T>> {
  static constexpr void name(Writer& w) {
    Convert<T>::name(w << "List[");
    w << "]";
  }
  static std::vector<T> in(const pk_value& value) {
    std::vector<T> items;
    items.reserve(value.list.size);
    for (size_t i = 0; i < value.list.size; ++i) {
      items.push_back(Convert<T>::in(value.list.items[i]));
    }
    return items;
  }
  static pk_value out(const std::vector<T>& items, Lists& lists) {
    std::vector<pk_value> values;
    for (const T& item : items) values.push_back(Convert<T>::out(item, lists));
    return make(std::move(values), lists);
  }
};

template <class T, class = std::make_index_sequence<std::tuple_size<T>::value>>
struct ConvertTuple;

template <class T, size_t... I>
struct ConvertTuple<T, std::index_sequence<I...>> {
  static constexpr void name(Writer& w) {
    w << "Tuple[";
    (Convert<std::tuple_element_t<I, T>>::name(w << (I ? ", " : "")), ...);
    w << "]";
  }
  static T in([[maybe_unused]] const pk_value& value) {
    return T{Convert<std::tuple_element_t<I, T>>::in(value.list.items[I])...};
  }
  static pk_value out([[maybe_unused]] const T& items, Lists& lists) {
    return make({Convert<std::tuple_element_t<I, T>>::out(std::get<I>(items), lists)...}, lists);
  }
};

template <class... T>
struct Convert<std::tuple<T...>> : ConvertTuple<std::tuple<T...>> {};
template <class A, class B>
struct Convert<std::pair<A, B>> : ConvertTuple<std::pair<A, B>> {};
template <class T, size_t N>
struct Convert<std::array<T, N>> : ConvertTuple<std::array<T, N>> {};

template <class T>
constexpr void name_elements(Writer& w, T*) {
  w << name_of(dtype_of<T>);
}
constexpr void name_elements(Writer& w, void*) { w << "any"; }
template <class First, class... Rest>
constexpr void name_elements(Writer& w, OneOf<First, Rest...>*) {
  w << name_of(dtype_of<First>);
  ((w << "|" << name_of(dtype_of<Rest>)), ...);
}

template <class T, int Rank, unsigned Flags, Access Mode>
struct Convert<View<T, Rank, Flags, Mode>> {
  static constexpr void name(Writer& w) {
    constexpr std::string_view names[] = {"In[", "Out[", "InOut[", "New["};
    name_elements(w << names[static_cast<int>(Mode)], static_cast<T*>(nullptr));
    Rank == any_rank ? w << ", any" : w << ", " << Rank;
    w << (Flags & strided ? ", strided" : "") << (Flags & host ? ", host" : "")
      << (Flags & pinned ? ", pinned" : "") << "]";
  }
  static View<T, Rank, Flags, Mode> in(const pk_value& value) {
    static_assert(Mode != Access::created, "an op takes pk::In, pk::Out or pk::InOut");
    return View<T, Rank, Flags, Mode>(value.array);
  }
  static pk_value out(const View<T, Rank, Flags, Mode>& view, Lists&) {
    static_assert(Mode == Access::created, "an op returns only arrays from pk::empty");
    pk_value value = make(PK_ARRAY);
    value.owner = view.owner();
    return value;
  }
};

}  // namespace detail
}  // namespace pk

/// Lets ops take and return an enum, which callers spell by name. Use it in the enum's namespace.
#define PK_ENUM(Enum, ...)                                                                 \
  [[maybe_unused]] constexpr std::string_view pk_enum_names(Enum) { return #__VA_ARGS__; } \
  [[maybe_unused]] constexpr auto pk_enum_values(Enum) {                                   \
    using enum Enum;                                                                       \
    return std::array{__VA_ARGS__};                                                        \
  }                                                                                        \
  static_assert(true)
