// Kernels from code objects built elsewhere: launched by name, checked against their own tables.
#pragma once

#include <polykern/kernel/allocate.h>
#include <polykern/kernel/convert.h>
#include <polykern/kernel/launch.h>

#include <algorithm>
#include <bit>
#include <span>

namespace pk {
namespace detail {

/// An argument whose type is checked by the op, not by its signature.
struct Any {
  pk_value value;
};

template <>
struct Convert<Any> {
  static constexpr void name(Writer& w) { w << "Any"; }
  static Any in(const pk_value& value) { return {value}; }
};

/// What a code object records about a parameter. Often that is only its size.
struct Parameter {
  enum Takes : unsigned { pointer = 1, integer = 2, real = 4 };

  const char* description;
  size_t size;
  unsigned takes;
  DType dtype;  ///< Of the scalar or of the elements; 0 bits if unknown.
  bool is_read_only;

  /// The address of the bytes to pass, which are either the argument's own or in `slot`.
  const void* pack(const pk_value& value, uint64_t& slot, size_t index) const {
    const auto need = [&](bool condition, const auto&... given) {
      check(condition, "argument ", index, " must be ", description, ", not ", given...);
    };
    const bool is_pointer = (takes & pointer) && size == sizeof(void*);
    const bool is_integer = (takes & integer) && size <= sizeof slot;
    switch (value.kind) {
      case PK_NONE:
        need(is_pointer, "None");
        slot = 0;
        break;
      case PK_ARRAY: {
        const DType given = value.array.dtype;
        need(is_pointer, "an array");
        need(!dtype.bits || !given.bits || given == dtype, "an array of ", given);
        check(is_read_only || !value.read_only, "argument ", index,
              " is a read-only array, and the kernel may write to it; pass a copy");
        slot = reinterpret_cast<uintptr_t>(value.array.data);
        break;
      }
      case PK_BOOL:
      case PK_INT:
      case PK_UINT:
        need(is_integer, "an integer");
        if (const bool is_huge = value.kind == PK_UINT && value.i < 0; !holds(value.i, is_huge)) {
          need(false, is_huge ? std::to_string(value.u) : std::to_string(value.i),
               ", which is out of its range");
        }
        slot = value.u;
        break;
      case PK_FLOAT:
        need((takes & real) && (size == 4 || size == 8), "a float");
        slot = size == 8 ? std::bit_cast<uint64_t>(value.f)
                         : std::bit_cast<uint32_t>(static_cast<float>(value.f));
        break;
      case PK_BYTES:
        need(value.text.size == size, value.text.size, " bytes");
        return value.text.data;
      default:
        need(false, "a value of this type");
    }
    return &slot;
  }

  /// An integer not known to be unsigned counts as signed, or a large size would turn negative.
  bool holds(int64_t number, bool is_huge) const {
    const __int128 wide = is_huge ? static_cast<__int128>(static_cast<uint64_t>(number)) : number;
    const __int128 limit = static_cast<__int128>(1) << (8 * size - 1);
    const bool is_unsigned = dtype.bits && dtype.code == dtype_of<unsigned>.code;
    return is_unsigned ? wide >= 0 && wide < 2 * limit : wide >= -limit && wide < limit;
  }
};

/// One kernel of a code object. The build writes these down from the object's tables.
struct ObjectKernel {
  const char* name;
  Code code;
  std::span<const Parameter> parameters;
  int64_t max_threads;  ///< 0 if the object sets no limit.
  Launch needs;         ///< A block of 0 threads stands for any.
  /// Triton adds pointers to scratch memory after the parameters. Bytes per block for each.
  std::span<const int64_t> scratch;

  template <size_t Count>
  void launch(Launch config, const std::array<pk_value, Count>& arguments) {
    check(Count == parameters.size(), name, " takes ", parameters.size(), " arguments, not ",
          Count);
    uint64_t slots[Count + max_scratch] = {};
    const void* params[Count + max_scratch] = {};
    for (size_t i = 0; i != Count; ++i) params[i] = parameters[i].pack(arguments[i], slots[i], i);
    complete(config);
    for (size_t i = 0; i < scratch.size(); ++i) {
      if (scratch[i]) {
        const int64_t bytes = times(volume(config.grid), scratch[i]);
        slots[Count + i] = reinterpret_cast<uintptr_t>(pk::scratch(bytes));
      }
      params[Count + i] = &slots[Count + i];
    }
    pk::launch(code, config, const_cast<void**>(params));
  }

  /// The op that callers see. Its grid and block are an integer, or a list of up to three.
  template <size_t Count>
  void call(const std::array<pk_value, Count>& arguments, Any grid, Any block, int64_t shared) {
    const bool has_block = block.value.kind != PK_NONE;
    check(has_block || volume(needs.block), "give a block size: the code object records none");
    launch({.grid = dimensions(grid.value, "grid"),
            .block = has_block ? dimensions(block.value, "block") : needs.block,
            .shared_bytes = shared},
           arguments);
  }

  void complete(Launch& config) const {
    const Dim &block = config.block, &fixed = needs.block;
    check(!volume(fixed) || (block.x.value == fixed.x.value && block.y.value == fixed.y.value &&
                             block.z.value == fixed.z.value),
          name, " was compiled for blocks of ", fixed.x.value, " x ", fixed.y.value, " x ",
          fixed.z.value, " threads");
    check(!max_threads || volume(block) <= max_threads, name, " takes at most ", max_threads,
          " threads per block, not ", volume(block));
    check(config.shared_bytes.value >= 0, "shared_bytes is negative");
    config.shared_bytes = std::max(config.shared_bytes.value, needs.shared_bytes.value);
    config.cooperative |= needs.cooperative;
    config.dependent |= needs.dependent;
    if (needs.cluster.x.value > 1) {  // Triton's grid counts clusters.
      config.cluster = needs.cluster;
      config.grid.x = times(config.grid.x.value, needs.cluster.x.value);
    }
  }

  static constexpr size_t max_scratch = 2;

  static int64_t times(int64_t a, int64_t b) {
    int64_t product = 0;
    check(!__builtin_mul_overflow(a, b, &product), "the grid or the block is too large");
    return product;
  }

  static int64_t volume(const Dim& size) {
    return times(times(size.x.value, size.y.value), size.z.value);
  }

  static Dim dimensions(const pk_value& value, const char* what) {
    const auto items = value.kind == PK_LIST
                           ? std::span<const pk_value>(value.list.items, value.list.size)
                           : std::span(&value, 1);
    int64_t sizes[] = {1, 1, 1};
    bool is_valid = !items.empty() && items.size() <= 3;
    for (size_t i = 0; is_valid && i < items.size(); ++i) {
      is_valid = (items[i].kind == PK_INT || items[i].kind == PK_UINT) && items[i].i >= 0;
      sizes[i] = items[i].i;
    }
    check(is_valid, what, " must be a size, or a list of up to three sizes");
    return {sizes[0], sizes[1], sizes[2]};
  }
};

/// The kernels of this slice's code objects. The build defines it where a slice has any.
std::span<ObjectKernel> object_kernels();

template <class T>
pk_value to_value(const T& argument) {
  if constexpr (std::is_null_pointer_v<T>) {
    return make(PK_NONE);
  } else if constexpr (std::is_pointer_v<T>) {
    pk_value value = make(PK_ARRAY);
    value.array.data = const_cast<void*>(static_cast<const void*>(argument));
    using Element = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_arithmetic_v<Element>) value.array.dtype = dtype_of<Element>;
    return value;
  } else if constexpr (std::is_arithmetic_v<T>) {
    Lists none;
    return Convert<T>::out(argument, none);
  } else {
    static_assert(std::is_trivially_copyable_v<T>, "a kernel takes only plain data");
    return make(PK_BYTES, {reinterpret_cast<const char*>(&argument), sizeof(T)});
  }
}

}  // namespace detail

/// Launches a kernel from one of the library's code objects. Where the object fixes the block or
/// the shared memory, `config` may leave them out.
template <class... Argument>
void launch(std::string_view name, Launch config, const Argument&... arguments) {
  for (detail::ObjectKernel& kernel : detail::object_kernels()) {
    if (kernel.name == name) {
      if (kernel.volume(config.block) == 1 && kernel.volume(kernel.needs.block)) {
        config.block = kernel.needs.block;
      }
      return kernel.launch<sizeof...(Argument)>(config, {detail::to_value(arguments)...});
    }
  }
  detail::fail(PK_NO_CODE_ERROR, "no code object for " PK_TARGET " has a kernel named ", name);
}

}  // namespace pk
