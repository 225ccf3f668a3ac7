// A minimal array on the host or a device. Copies of an Array share its memory.
#pragma once

#include <polykern/caller/device.h>
#include <polykern/dtype.h>

#include <memory>
#include <vector>

namespace pk {

using Shape = std::vector<int64_t>;

class Array {
 public:
  /// Shares memory that `owner`, if any, keeps alive. The shape and strides are copied.
  explicit Array(const pk_array& array, bool read_only = false, std::shared_ptr<void> owner = {});
  /// The same for contiguous memory.
  Array(void* data, DType dtype, const Shape& shape, const Device& device, bool read_only = false,
        std::shared_ptr<void> owner = {});

  static Array empty(DType dtype, const Shape& shape, const Device& device = cpu_device());
  template <class T>
  static Array empty(const Shape& shape, const Device& device = cpu_device()) {
    return empty(dtype_of<T>, shape, device);
  }
  template <class T>
  static Array from(const std::vector<T>& items, const Device& device = cpu_device()) {
    const Shape shape{static_cast<int64_t>(items.size())};
    return Array(const_cast<T*>(items.data()), dtype_of<T>, shape, cpu_device()).to(device);
  }

  /// A contiguous copy. It waits for the work on both devices.
  Array to(const Device& device) const;
  template <class T>
  std::vector<T> to_vector() const {
    const Array host = expect(dtype_of<T>).to(cpu_device());
    const T* first = static_cast<const T*>(host.data());
    return std::vector<T>(first, first + size());
  }
  /// The same bytes as another dtype. If the sizes differ, the last axis grows or shrinks.
  Array view(DType dtype) const;
  Array reshape(const Shape& shape) const;

  void* data() const { return abi().array.data; }
  DType dtype() const { return abi().array.dtype; }
  const Shape& shape() const { return state_->shape; }
  const Shape& strides() const { return state_->strides; }
  int64_t size() const;
  bool read_only() const { return abi().read_only; }
  const Device& device() const;
  const std::shared_ptr<void>& owner() const { return state_->owner; }
  /// The array as an argument. Its `array` member is a DLTensor.
  const pk_value& abi() const { return state_->value; }

 private:
  friend struct Storage;

  struct State {
    pk_value value;
    Shape shape, strides;
    std::shared_ptr<void> owner;
  };

  const Array& expect(DType dtype) const;
  Array derived(const pk_array& array) const;

  std::shared_ptr<State> state_;
};

/// Borrows contiguous memory. A pointer to const gives a read-only array.
template <class T>
Array span(T* data, const Shape& shape, const Device& device = cpu_device()) {
  using Element = std::remove_const_t<T>;
  return Array(const_cast<Element*>(data), dtype_of<Element>, shape, device, std::is_const_v<T>);
}

}  // namespace pk
