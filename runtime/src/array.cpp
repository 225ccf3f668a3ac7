#include <cstring>

#include "arguments.h"
#include "storage.h"
#include "text.h"

namespace pk {
namespace {

std::string shape_text(const Shape& shape) {
  return detail::tuple_text(shape.data(), static_cast<int>(shape.size()));
}

size_t bytes_of(DType dtype, const Shape& shape) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  // Empty axes are left out, so that the strides cannot overflow either.
  for (int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      detail::fail(PK_ARGUMENT_ERROR, "an array cannot have the shape ", shape_text(shape));
    }
  }
  return std::count(shape.begin(), shape.end(), 0) ? 0 : bytes;
}

void copy_bytes(void* to, const Device& destination, const void* from, const Device& source,
                size_t bytes) {
  const detail::DeviceScope scope(destination.platform == Platform::cpu ? source : destination);
  scope->copy(to, from, bytes);
  scope->synchronize();
}

/// Copies the elements from `axis` on into row-major order, and returns where they end.
char* gather(char* to, const char* from, const Array& array, size_t axis) {
  const auto size = static_cast<int64_t>(size_of(array.dtype()));
  if (axis == array.shape().size()) return static_cast<char*>(std::memcpy(to, from, size)) + size;
  for (int64_t i = 0; i < array.shape()[axis]; ++i) {
    to = gather(to, from + i * array.strides()[axis] * size, array, axis + 1);
  }
  return to;
}

/// A contiguous copy on the host of an array with any strides.
Array gathered(const Array& array) {
  const char* first = static_cast<const char*>(array.data());
  std::vector<char> staged;
  if (array.device().platform != Platform::cpu) {
    const auto size = static_cast<int64_t>(size_of(array.dtype()));
    int64_t low = 0, high = size;
    for (size_t axis = 0; axis < array.shape().size(); ++axis) {
      const int64_t reach = (array.shape()[axis] - 1) * array.strides()[axis] * size;
      (reach < 0 ? low : high) += reach;
    }
    staged.resize(high - low);
    copy_bytes(staged.data(), cpu_device(), first + low, array.device(), staged.size());
    first = staged.data() - low;
  }
  Array copy = Array::empty(array.dtype(), array.shape());
  gather(static_cast<char*>(copy.data()), first, array, 0);
  return copy;
}

}  // namespace

Storage::Storage(const Device& home, size_t bytes, std::optional<void*> order)
    : device(detail::device_at(home.platform, home.index)),
      stream(order),
      memory(detail::DeviceScope(device)->allocate(std::max<size_t>(bytes, 1), stream)) {}

Storage::~Storage() {
  try {
    detail::DeviceScope(device)->release(memory, shared ? std::nullopt : stream);
  } catch (const Error&) {
    // The driver has shut down, or cannot wait. Leaking is safer than freeing memory in use.
  }
}

Array Storage::allocate(DType dtype, const Shape& shape, const Device& device,
                        std::optional<void*> stream) {
  const auto storage = std::make_shared<Storage>(device, bytes_of(dtype, shape), stream);
  Array array(storage->memory, dtype, shape, device, false, storage);
  array.state_->value.owner = storage.get();
  return array;
}

void Storage::share(const pk_value& value) {
  if (value.kind == PK_LIST) std::for_each_n(value.list.items, value.list.size, share);
  if (value.kind == PK_ARRAY && value.owner) {
    static_cast<Storage*>(value.owner)->shared.store(true, std::memory_order_relaxed);
  }
}

Array::Array(const pk_array& array, bool read_only, std::shared_ptr<void> owner)
    : state_(std::make_shared<State>()) {
  auto& [value, shape, strides, kept] = *state_;
  kept = std::move(owner);
  shape.assign(array.shape, array.shape + array.rank);
  bytes_of(array.dtype, shape);  // Refuses an impossible shape.
  strides.resize(array.rank);
  for (int64_t axis = array.rank - 1, step = 1; axis >= 0; --axis) {
    strides[axis] = array.strides ? array.strides[axis] : step;
    step *= std::max<int64_t>(shape[axis], 1);
  }
  value.kind = PK_ARRAY;
  value.read_only = read_only;
  value.array = array;
  value.array.data = static_cast<char*>(array.data) + array.byte_offset;
  value.array.byte_offset = 0;
  value.array.shape = shape.data();
  value.array.strides = strides.data();
}

Array::Array(void* data, DType dtype, const Shape& shape, const Device& device, bool read_only,
             std::shared_ptr<void> owner)
    : Array({data, detail::memory_of(device), device.index, static_cast<int32_t>(shape.size()),
             dtype, shape.data(), nullptr, 0},
            read_only, std::move(owner)) {}

Array Array::empty(DType dtype, const Shape& shape, const Device& device) {
  return Storage::allocate(dtype, shape, device, std::nullopt);
}

Array Array::to(const Device& destination) const {
  if (size() == 0) return empty(dtype(), shape(), destination);
  const Device& source = device();
  synchronize(source);
  if (!detail::is_contiguous(abi().array)) {
    const Array host = gathered(*this);
    return destination.platform == Platform::cpu ? host : host.to(destination);
  }
  if (source.platform != destination.platform && source.platform != Platform::cpu &&
      destination.platform != Platform::cpu) {
    return to(cpu_device()).to(destination);  // One vendor's driver cannot read the other's memory.
  }
  Array copy = empty(dtype(), shape(), destination);
  copy_bytes(copy.data(), destination, data(), source, bytes_of(dtype(), shape()));
  return copy;
}

Array Array::view(DType other) const {
  pk_array array = abi().array;
  array.dtype = other;
  const auto before = static_cast<int64_t>(size_of(dtype()));
  const auto after = static_cast<int64_t>(size_of(other));
  if (before == after) return derived(array);
  Shape extents = shape();
  if (extents.empty() || !detail::is_contiguous(abi().array) || after == 0 ||
      extents.back() * before % after) {
    detail::fail(PK_ARGUMENT_ERROR, "cannot view ", dtype(), " with shape ", shape_text(extents),
                 " as ", other, ": it must be contiguous, with whole elements in its last axis");
  }
  extents.back() = extents.back() * before / after;
  array.shape = extents.data();
  array.strides = nullptr;
  return derived(array);
}

Array Array::reshape(const Shape& extents) const {
  if (bytes_of(dtype(), extents) != bytes_of(dtype(), shape()) ||
      !detail::is_contiguous(abi().array)) {
    detail::fail(PK_ARGUMENT_ERROR, "cannot reshape ", shape_text(shape()), " to ",
                 shape_text(extents), ": it must be contiguous, and keep its size");
  }
  pk_array array = abi().array;
  array.rank = static_cast<int32_t>(extents.size());
  array.shape = extents.data();
  array.strides = nullptr;
  return derived(array);
}

Array Array::derived(const pk_array& array) const {
  Array other(array, read_only(), owner());
  other.state_->value.owner = abi().owner;
  return other;
}

const Array& Array::expect(DType wanted) const {
  if (dtype() == wanted) return *this;
  detail::fail(PK_ARGUMENT_ERROR, "expected an array of ", wanted, ", got one of ", dtype());
}

int64_t Array::size() const {
  int64_t count = 1;
  for (int64_t extent : shape()) count *= extent;
  return count;
}

const Device& Array::device() const { return detail::device_of(abi().array); }

}  // namespace pk
