// Memory that polykern allocated itself.
#pragma once

#include <polykern/caller/array.h>

#include <atomic>

namespace pk {

struct Storage {
  /// With a `stream`, the memory is allocated in its order, and freed so unless it is shared.
  static Array allocate(DType dtype, const Shape& shape, const Device& device,
                        std::optional<void*> stream);
  /// Notes that any stream may use the arrays in `value`, so that freeing them waits for all.
  static void share(const pk_value& value);

  Storage(const Device& home, size_t bytes, std::optional<void*> order);
  ~Storage();

  const Device& device;
  const std::optional<void*> stream;
  void* const memory;
  std::atomic<bool> shared{false};
};

}  // namespace pk
