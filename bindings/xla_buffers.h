// XLA's buffers as an op's arguments, new arrays and scratch memory.
#pragma once

#include <polykern/polykern.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "backend.h"
#include "text.h"
#include "xla_abi.h"

namespace pk::xla {

using detail::fail;

/// One of 0 bits if polykern has none.
inline DType dtype_of_code(size_t code) {
  static constexpr auto dtypes = [] {
    std::array<DType, 64> table{};
    for (size_t code = 0; code < table.size(); ++code) table[code] = dtype_named(dtype_name(code));
    return table;
  }();
  return code < dtypes.size() ? dtypes[code] : DType{};
}

inline pk_array to_array(const Buffers& buffers, int64_t index, const Device& device) {
  if (index >= buffers.count) fail(PK_ARGUMENT_ERROR, "the call from XLA lacks an array");
  const Buffer& buffer = *buffers.items[index];
  const DType dtype = dtype_of_code(buffer.dtype);
  if (!dtype.bits) {
    fail(PK_ARGUMENT_ERROR, "polykern has no dtype for XLA's element type ", buffer.dtype);
  }
  pk_array array{};
  array.data = buffer.data;
  array.memory = detail::memory_of(device);
  array.device = device.index;
  array.rank = static_cast<int32_t>(buffer.rank);
  array.dtype = dtype;
  array.shape = buffer.shape;
  return array;
}

/// Whether a request to XLA went well.
inline bool succeeded(const Api& api, Error* error) {
  if (!error) return true;
  DropError drop{{sizeof drop}, error};
  api.drop_error(&drop);
  return false;
}

inline void collect_arrays(const Value& value, std::vector<const Array*>& arrays) {
  if (const auto* array = std::get_if<Array>(&value.content())) arrays.push_back(array);
  if (const auto* items = std::get_if<Value::List>(&value.content())) {
    for (const Value& item : *items) collect_arrays(item, arrays);
  }
}

/// The result that each of an op's first allocations last turned out to be, counted from 1.
/// It is 0 where that is unknown, and -1 for an array that the op did not return.
using Homes = std::array<std::atomic<int>, 32>;

/// XLA allocates the results before the call, and an op allocates its arrays in any order. So each
/// allocation gets a result that fits it, and a wrong guess is put right afterwards and remembered.
class Results final : public Allocator {
 public:
  /// The frame's results before `first` are the arrays that the op writes.
  Results(const Frame& frame, int64_t first, const Device& device, Homes& homes)
      : frame_(frame), device_(device), homes_(homes) {
    for (int64_t i = first; i < frame.results.count; ++i) {
      slots_.push_back({Array(to_array(frame.results, i, device)), false});
    }
  }

  std::optional<Array> allocate(DType dtype, const Shape& shape, const Device&, void*,
                                bool scratch) override {
    if (scratch) return temporary(dtype, shape);
    const int home = made_.size() < homes_.size() ? homes_[made_.size()].load() : 0;
    const auto fits = [&](const Slot& slot) { return !slot.taken && slot.fits(dtype, shape); };
    auto slot = home < 0 ? slots_.end() : std::find_if(slots_.begin(), slots_.end(), fits);
    if (home > 0 && static_cast<size_t>(home) <= slots_.size() && fits(slots_[home - 1])) {
      slot = slots_.begin() + (home - 1);
    }
    if (slot != slots_.end()) slot->taken = true;
    const Array array = slot != slots_.end() ? slot->array : temporary(dtype, shape);
    made_.push_back(array.data());
    return array;
  }

  void settle(const std::string& name, const Value& result) {
    std::vector<const Array*> returned;
    collect_arrays(result, returned);
    if (returned.size() != slots_.size()) {
      fail(PK_ARGUMENT_ERROR, name, ": it returned ", returned.size(),
           " arrays, and its shape function gave ", slots_.size());
    }
    std::vector<std::pair<void*, Array>> moves;
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Array &array = *returned[i], &wanted = slots_[i].array;
      if (!slots_[i].fits(array.dtype(), array.shape())) {
        fail(PK_ARGUMENT_ERROR, name, ": it returned ", describe(array),
             ", and its shape function gave ", describe(wanted));
      }
      // By way of a copy, because two results may have to change places.
      if (array.size() && array.data() != wanted.data()) {
        moves.emplace_back(wanted.data(), array.to(device_));
      }
    }
    if (moves.empty()) return;
    const detail::DeviceScope scope(device_);
    for (const auto& [to, from] : moves) {
      scope->copy(to, from.data(), from.size() * size_of(from.dtype()));
    }
    scope->synchronize();
    remember(returned);
  }

 private:
  struct Slot {
    Array array;
    bool taken;

    bool fits(DType dtype, const Shape& shape) const {
      return array.dtype() == dtype && array.shape() == shape;
    }
  };

  static std::string describe(const Array& array) {
    return detail::concat(array.dtype(), " with shape ",
                          detail::tuple_text(array.shape().data(), array.shape().size()));
  }

  /// On a GPU, XLA has usually reserved most of the memory. On the host it offers no allocator.
  Array temporary(DType dtype, const Shape& shape) const {
    size_t bytes = size_of(dtype);
    bool overflows = false;
    for (int64_t size : shape) overflows |= __builtin_mul_overflow(bytes, size, &bytes);
    if (device_.platform == Platform::cpu || overflows || !bytes) {
      return Array::empty(dtype, shape, device_);
    }
    constexpr size_t alignment = 16;  // XLA refuses to promise more.
    Allocate request{{sizeof request}, frame_.context, bytes, alignment, nullptr};
    if (!succeeded(*frame_.api, frame_.api->allocate(&request))) {
      fail(PK_DRIVER_ERROR, "XLA could not allocate ", bytes, " bytes on ", device_);
    }
    const auto release = [&frame = frame_, bytes](void* data) {
      Free free{{sizeof free}, frame.context, bytes, data};
      succeeded(*frame.api, frame.api->free(&free));
    };
    return Array(request.data, dtype, shape, device_, false, {request.data, release});
  }

  void remember(const std::vector<const Array*>& returned) {
    for (size_t i = 0; i < std::min(made_.size(), homes_.size()); ++i) {
      const auto found = std::find_if(returned.begin(), returned.end(), [&](const Array* array) {
        return array->data() == made_[i];
      });
      homes_[i] = found == returned.end() ? -1 : found - returned.begin() + 1;
    }
  }

  const Frame& frame_;
  const Device& device_;
  Homes& homes_;
  std::vector<Slot> slots_;
  std::vector<void*> made_;
};

}  // namespace pk::xla
