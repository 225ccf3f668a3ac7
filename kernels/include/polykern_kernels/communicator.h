// Sets up a communicator from C++, over any all-gather. The collectives are the library's ops:
//   library["all_reduce_into"](communicator.handle(), x, x);
#pragma once

#include <polykern/polykern.h>

#include <functional>

namespace pk::kernels {

class Communicator {
 public:
  /// Writes every rank's `bytes` bytes to `all`, in rank order, as MPI_Allgather does.
  using AllGather = std::function<void(const void* own, void* all, size_t bytes)>;

  /// `settings` are the timeout, staging_bytes and nvls of the op comm_create.
  template <class... Settings>
  Communicator(Library library, int rank, int size, AllGather all_gather, const Device& device,
               Settings... settings)
      : library_(std::move(library)),
        size_(size),
        all_gather_(std::move(all_gather)),
        device_(device),
        handle_(library_["comm_create"].call({nullptr, &device_}, {rank, size, settings...})) {
    connect();
  }

  const Value& handle() const { return handle_; }

  /// A symmetric array. All ranks call this, in the same order.
  Array empty(DType dtype, const Shape& shape) {
    const int64_t count = Array(nullptr, dtype, shape, device_).size();
    const Value memory = library_["comm_allocate"](handle_, count * size_of(dtype));
    connect();
    void* data = reinterpret_cast<void*>(library_["comm_address"](memory).as<uintptr_t>());
    return Array(data, dtype, shape, device_, false, memory.as<AnyHandle>());
  }

 private:
  void connect() {
    const Op step = library_["comm_connect"];
    for (Value card = step(handle_); !card.is_none();) {
      const std::string own = card.as<Blob>().data;
      std::string all(size_ * own.size(), '\0');
      all_gather_(own.data(), all.data(), own.size());
      std::vector<Blob> cards;
      for (size_t at = 0; at < all.size(); at += own.size()) {
        cards.push_back({all.substr(at, own.size())});
      }
      card = step(handle_, cards);
    }
  }

  Library library_;
  size_t size_;
  AllGather all_gather_;
  Device device_;
  Value handle_;
};

}  // namespace pk::kernels
