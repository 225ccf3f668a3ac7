// An op's parameters and result, as its library records them.
#pragma once

#include <polykern/caller/value.h>

namespace pk {

struct Type {
  enum class Kind {
    none,
    any,  ///< A number, bytes, a contiguous array or a list of those, which the op checks.
    boolean,
    integer,
    floating,
    text,
    bytes,
    dtype,
    enumeration,
    handle,
    array,
    optional,
    list,
    tuple,
  };

  Kind kind = Kind::none;
  std::string text;                ///< As recorded: `In[float32, 1]`.
  std::string name;                ///< The part before the brackets: `In`, `List`, `int32`.
  std::vector<DType> dtypes;       ///< A number's own, or those an array may have; empty is any.
  std::vector<std::string> names;  ///< An enum's members, or a handle's type.
  std::vector<Type> items;         ///< Of an optional, a list or a tuple.
  int rank = -1;                   ///< -1 is any.
  bool written = false;            ///< The op writes this array, or one among the items.
  bool strided = false;
  bool host = false;
  bool pinned = false;

  /// The type of a list's or a tuple's item.
  const Type& item(size_t index) const {
    return kind == Kind::any ? *this : items[kind == Kind::tuple ? index : 0];
  }
};

struct Parameter {
  std::string name;
  Type type;
  std::optional<Value> default_value;
};

struct Signature {
  std::string name;
  std::string text;  ///< As recorded: `saxpy(a: float32, …) -> None`.
  std::string doc;
  std::vector<Parameter> parameters;
  Type result;
  bool blocking = false;
};

}  // namespace pk
