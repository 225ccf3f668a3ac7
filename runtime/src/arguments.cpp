#include "arguments.h"

#include <cmath>
#include <cstring>
#include <sstream>

#include "text.h"

namespace pk::detail {
namespace {

using Kind = Type::Kind;

/// An argument, or an item inside one. It becomes text only in a message.
struct Place {
  const std::string& parameter;
  const Place* outer = nullptr;
  size_t index = 0;

  Place item(size_t position) const { return {parameter, this, position}; }
  std::string text() const { return outer ? concat(outer->text(), '[', index, ']') : parameter; }
};

std::string_view text_of(const pk_value& value) { return {value.text.data, value.text.size}; }

std::string home_of(const pk_array& array) {
  if (array.memory == PK_MEMORY_MANAGED) return "in managed memory";
  if (array.memory == PK_MEMORY_CUDA) return concat("on cuda:", array.device);
  if (array.memory == PK_MEMORY_HIP) return concat("on hip:", array.device);
  return "on the host (cpu)";
}

std::string describe(const pk_value& value) {
  switch (value.kind) {
    case PK_NONE:
      return "None";
    case PK_BOOL:
      return value.i ? "True" : "False";
    case PK_INT:
      return concat(value.i);
    case PK_UINT:
      return concat(value.u);
    case PK_FLOAT: {
      std::ostringstream text;
      text << "the float " << value.f;
      return text.str();
    }
    case PK_STR:
      return "the text " + quote(text_of(value));
    case PK_BYTES:
      return concat(value.text.size, " bytes");
    case PK_DTYPE:
      return concat("the dtype ", value.dtype);
    case PK_ARRAY:
      return concat("an array of ", value.array.dtype, " with shape ",
                    tuple_text(value.array.shape, value.array.rank));
    case PK_LIST:
      return concat("a sequence of ", value.list.size, value.list.size == 1 ? " item" : " items");
    case PK_HANDLE:
      if (!value.owner) return "a closed handle";
      return concat("a handle to ", static_cast<HandleState*>(value.owner)->object->type);
    case missing:
      return "nothing: it is missing";
  }
  return std::string(text_of(value));
}

[[noreturn]] __attribute__((cold)) void refuse(const Place& place, std::string_view expected,
                                               std::string_view got) {
  fail(PK_ARGUMENT_ERROR, "argument '", place.text(), "': expected ", expected, ", got ", got);
}

[[noreturn]] __attribute__((cold)) void refuse(const Place& place, const Type& type,
                                               const pk_value& value) {
  if (type.kind == Kind::enumeration) refuse(place, "one of " + join(type.names), describe(value));
  refuse(place, type.kind == Kind::array ? "an array, " + type.text : type.text, describe(value));
}

bool is_gpu_memory(const pk_array& array) {
  return array.memory == PK_MEMORY_CUDA || array.memory == PK_MEMORY_HIP;
}

bool is_sequence_for(const Type& type, const pk_value& value) {
  return value.kind == PK_LIST &&
         (type.kind == Kind::list || type.kind == Kind::any ||
          (type.kind == Kind::tuple && type.items.size() == value.list.size));
}

struct Locator {
  const Device* decided = nullptr;
  bool has_host_array = false;

  void visit(const Type& type, const pk_value& value, const Place& place) {
    if (type.kind == Kind::array || (type.kind == Kind::any && value.kind == PK_ARRAY)) {
      // Now, or a call whose arrays are all wrong would be told about some device instead.
      if (value.kind != PK_ARRAY) refuse(place, type, value);
      if (type.host || type.pinned || value.array.memory == PK_MEMORY_MANAGED) return;
      const Device& device = device_of(value.array);
      has_host_array = device.platform == Platform::cpu;
      if (!has_host_array) decided = &device;
    } else if (type.kind == Kind::handle) {
      if (value.kind != PK_HANDLE || !value.owner) refuse(place, type, value);
      decided = &static_cast<HandleState*>(value.owner)->device;
    } else if (type.kind == Kind::optional && value.kind != PK_NONE) {
      visit(type.items[0], value, place);
    } else if (is_sequence_for(type, value)) {
      for (size_t i = 0; i < value.list.size && !decided; ++i) {
        visit(type.item(i), value.list.items[i], place.item(i));
      }
    }
  }
};

void check_integer(const Type& type, pk_value& value, const Place& place) {
  if (value.kind != PK_INT && value.kind != PK_UINT && value.kind != PK_BOOL) {
    refuse(place, type, value);
  }
  const bool is_signed = type.dtypes[0].code == 0;
  const uint64_t most = ~uint64_t{0} >> (64 - type.dtypes[0].bits + is_signed);
  const int64_t least = is_signed ? -static_cast<int64_t>(most) - 1 : 0;
  if (value.kind == PK_INT && value.i < 0 ? value.i < least : value.u > most) {
    refuse(place, concat(type.text, ", from ", least, " to ", most), describe(value));
  }
}

void check_floating(const Type& type, pk_value& value, const Place& place) {
  if (value.kind == PK_INT || value.kind == PK_BOOL) {
    value.f = static_cast<double>(value.i);
  } else if (value.kind == PK_UINT) {
    value.f = static_cast<double>(value.u);
  } else if (value.kind != PK_FLOAT) {
    refuse(place, type, value);
  }
  value.kind = PK_FLOAT;
  if (type.dtypes[0].bits == 32 && std::isinf(static_cast<float>(value.f)) &&
      !std::isinf(value.f)) {
    refuse(place, "a number within float32's range", describe(value));
  }
}

/// Keeps the making of a message out of the code that every call runs.
template <class Expected, class Got>
[[noreturn]] __attribute__((cold, noinline)) void refuse_later(const Place& place,
                                                               Expected expected, Got got) {
  refuse(place, expected(), got());
}
#define PK_EXPECT(condition, expected, got) \
  if (!(condition)) refuse_later(place, [&] { return expected; }, [&] { return got; })

/// For an array that is not simply on the call's GPU.
__attribute__((noinline)) void check_memory(const Device& device, const Type& type,
                                            const pk_array& array, bool is_empty,
                                            const Place& place) {
  const bool is_managed = array.memory == PK_MEMORY_MANAGED;
  if (type.host || type.pinned || device.platform == Platform::cpu) {
    PK_EXPECT(!is_gpu_memory(array) && (is_managed || device_of(array).platform == Platform::cpu),
              "an array on the host (cpu)", "one " + home_of(array));
    PK_EXPECT(!type.pinned || is_empty || device.backend->reaches(array.data),
              "pinned or managed memory", "pageable memory");
  } else {
    PK_EXPECT(is_managed && device.platform == Platform::cuda,
              concat("an array on ", device, ", where the call runs"), "one " + home_of(array));
  }
}

std::string shape_of(const pk_array& array) {
  return "shape " + tuple_text(array.shape, array.rank);
}

std::string layout_of(const pk_array& array) {
  return shape_of(array) + " with strides " + tuple_text(array.strides, array.rank);
}

inline __attribute__((always_inline)) void check_array(const Device& device, const Type& type,
                                                       pk_value& value, const Place& place) {
  if (value.kind != PK_ARRAY) refuse(place, type, value);
  pk_array& array = value.array;
  auto dtype = type.dtypes.begin();
  while (dtype != type.dtypes.end() && *dtype != array.dtype) ++dtype;
  PK_EXPECT(dtype != type.dtypes.end() || type.dtypes.empty(), "dtype " + join(type.dtypes, " or "),
            concat(array.dtype));
  PK_EXPECT(array.rank == type.rank || type.rank < 0, concat("rank ", type.rank), shape_of(array));
  PK_EXPECT(array.rank <= PK_MAX_RANK, concat("at most ", PK_MAX_RANK, " axes"), shape_of(array));

  array.data = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(array.data) + array.byte_offset);
  array.byte_offset = 0;
  int filled = 0;
  while (filled < array.rank && array.shape[filled] != 0) ++filled;
  const bool is_empty = filled < array.rank;
  if (array.memory != memory_of(device) || array.device != device.index || type.host ||
      type.pinned) {
    check_memory(device, type, array, is_empty, place);
  }
  PK_EXPECT(!type.written || !value.read_only, "a writable array", "a read-only one");
  if (is_empty) return;

  PK_EXPECT(array.data, "an array with memory", "one whose address is null");
  PK_EXPECT(type.strided || is_contiguous(array), "a contiguous array", layout_of(array));
  for (int axis = 0; type.strided && type.written && array.strides && axis < array.rank; ++axis) {
    PK_EXPECT(array.strides[axis] != 0 || array.shape[axis] == 1,
              "an array whose elements do not overlap", layout_of(array));
  }
  const size_t size = size_of(array.dtype), alignment = size & -size;
  PK_EXPECT((reinterpret_cast<uintptr_t>(array.data) & (alignment - 1)) == 0,
            concat("an address aligned to ", alignment, " bytes"), "one that is not");
}
#undef PK_EXPECT

void check_handle(const Entry& entry, const Type& type, pk_value& value, const Place& place) {
  const auto* handle = value.kind == PK_HANDLE ? static_cast<HandleState*>(value.owner) : nullptr;
  if (!handle || handle->object->type != type.names[0]) refuse(place, type, value);
  if (handle->device != entry.device) {
    refuse(place, concat("a handle on ", entry.device, ", where the call runs"),
           concat("one on ", handle->device));
  }
  if (handle->exports.invoke != entry.exports.invoke) {
    refuse(place, concat("a handle from this library's ", entry.target, " slice"),
           concat("one from ", handle->target == entry.target ? "another library's " : "a ",
                  handle->target, " slice"));
  }
  value.object = handle->object;
}

void check(const Entry& entry, const Type& type, pk_value& value, const Place& place) {
  switch (type.kind) {
    case Kind::array:
      return check_array(entry.device, type, value, place);
    case Kind::integer:
      return check_integer(type, value, place);
    case Kind::floating:
      return check_floating(type, value, place);
    case Kind::handle:
      return check_handle(entry, type, value, place);
    case Kind::boolean:
      if (value.kind == PK_BOOL ||
          ((value.kind == PK_INT || value.kind == PK_UINT) && value.u <= 1)) {
        return;
      }
      break;
    case Kind::text:
    case Kind::bytes:
      if (value.kind == (type.kind == Kind::text ? PK_STR : PK_BYTES)) return;
      break;
    case Kind::dtype:
      if (value.kind == PK_DTYPE) return;
      if (const DType named = value.kind == PK_STR ? dtype_named(text_of(value)) : DType{};
          named.bits) {
        value.dtype = named;
        return;
      }
      break;
    case Kind::enumeration:
      for (size_t i = 0; value.kind == PK_STR && i < type.names.size(); ++i) {
        if (type.names[i] == text_of(value)) {
          value.u = i;
          return;
        }
      }
      break;
    case Kind::optional:
      if (value.kind != PK_NONE) check(entry, type.items[0], value, place);
      return;
    case Kind::any:
      if (value.kind == PK_ARRAY) return check_array(entry.device, type, value, place);
      if (value.kind >= PK_NONE && value.kind < PK_ARRAY) return;
      [[fallthrough]];
    case Kind::list:
    case Kind::tuple:
      if (!is_sequence_for(type, value)) break;
      for (size_t i = 0; i < value.list.size; ++i) {
        check(entry, type.item(i), value.list.items[i], place.item(i));
      }
      return;
    case Kind::none:
      break;
  }
  refuse(place, type, value);
}

}  // namespace

bool is_contiguous(const pk_array& array) {
  int64_t expected = 1;
  for (int axis = array.rank - 1; array.strides && axis >= 0; --axis) {
    if (array.shape[axis] != 1 && array.strides[axis] != expected) return false;
    expected *= array.shape[axis];
  }
  return true;
}

const Device* locate(const Signature& signature, const pk_value* arguments) {
  Locator locator;
  for (const Parameter& parameter : signature.parameters) {
    const pk_value& value = *arguments++;
    if (value.kind == missing && parameter.default_value) continue;
    locator.visit(parameter.type, value, {parameter.name});
    if (locator.decided) return locator.decided;
  }
  return locator.has_host_array ? &cpu_device() : nullptr;
}

void check_arguments(const Entry& entry, pk_value* arguments, std::vector<Argument>& defaults) {
  for (const Parameter& parameter : entry.signature.parameters) {
    pk_value& value = *arguments++;
    if (value.kind == missing && parameter.default_value) {
      // Checking rewrites a list's items, so each call has its own.
      Argument fallback(*parameter.default_value);
      value = fallback.abi();
      if (value.kind == PK_LIST) defaults.push_back(std::move(fallback));
    }
    if (parameter.type.kind == Kind::array) {  // The usual case, without a call.
      check_array(entry.device, parameter.type, value, {parameter.name});
    } else {
      check(entry, parameter.type, value, {parameter.name});
    }
  }
}

}  // namespace pk::detail
