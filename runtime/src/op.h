// An op, and what it resolves to on each device.
#pragma once

#include "library.h"

namespace pk::detail {

/// An op of a started slice, on one device.
struct Entry {
  const Device& device;
  pk_device facts;  ///< The device as the slice sees it.
  std::string target;
  Signature signature;
  pk_exports exports;
  const pk_op* op;
  std::unique_ptr<const Entry> next;
};

class OpState {
 public:
  OpState(std::shared_ptr<LibraryState> library, std::string owner, std::string_view note);
  ~OpState() { delete entries_.load(); }

  const std::shared_ptr<LibraryState> library;
  const Signature signature;

  const Entry& entry(const Device& device) {
    const Entry* found = find(device);
    return found ? *found : add(device);
  }

 private:
  const Entry* find(const Device& device) const {
    const Entry* entry = entries_.load(std::memory_order_acquire);
    while (entry && entry->device != device) entry = entry->next.get();
    return entry;
  }
  const Entry& add(const Device& device);
  Slice& slice_for(const Device& device) const;

  const std::string owner_;  ///< Which of a folder's libraries has the op.
  std::mutex mutex_;
  std::atomic<const Entry*> entries_{nullptr};
};

/// The caller's share of a slice's object.
struct HandleState {
  HandleState(pk_object* state, const Entry& entry)
      : object(state), device(entry.device), target(entry.target), exports(entry.exports) {}
  HandleState(const HandleState&) = delete;
  ~HandleState();

  pk_object* const object;
  const Device& device;
  const std::string target;
  const pk_exports exports;
};

}  // namespace pk::detail
