// Libraries of kernels, and their ops. Both are cheap to copy, and safe to share between threads.
#pragma once

#include <polykern/caller/signature.h>

#include <initializer_list>

namespace pk {
namespace detail {
class LibraryState;
class OpState;
}  // namespace detail

/// Where the arrays that an op returns, and its scratch memory, come from.
class Allocator {
 public:
  /// A contiguous array for work on `stream`. Scratch is dropped as the call returns, with that
  /// work still queued, so its memory must not be reused by another stream. Returning nothing
  /// leaves the allocation to polykern.
  virtual std::optional<Array> allocate(DType dtype, const Shape& shape, const Device& device,
                                        void* stream, bool scratch) = 0;

 protected:
  ~Allocator() = default;
};

struct CallOptions {
  void* stream = nullptr;          ///< A cudaStream_t or hipStream_t; null is the default stream.
  const Device* device = nullptr;  ///< For calls without arrays.
  std::string_view variant = {};   ///< Forces one of the op's variants.
  Allocator* allocator = nullptr;  ///< Null is the driver's stream-ordered allocator.
};

class Op {
 public:
  /// As one slice has it. Those of others can differ in their dtypes, such as the FP8 family.
  const Signature& signature() const;
  const Signature& signature(const Device& device) const;

  template <class... Arguments>
  Value operator()(const Arguments&... arguments) const {
    return call({}, {Argument(arguments)...});
  }
  Value call(const CallOptions& options, std::initializer_list<Argument> arguments) const {
    return call(options, arguments.begin(), arguments.size());
  }
  Value call(const CallOptions& options, const Argument* arguments, size_t count) const;

  detail::OpState& state() const { return *state_; }

 private:
  friend class Library;
  explicit Op(std::shared_ptr<detail::OpState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::OpState> state_;
};

class Library {
 public:
  /// Reads a library, or a folder of them. It runs no code and touches no driver.
  /// With a `target`, only that slice is ever used.
  explicit Library(const std::string& path, std::string_view target = {});

  /// Look an op up once, and keep it.
  Op operator[](std::string_view name) const;
  bool has(std::string_view name) const;

  const std::string& path() const;
  std::vector<std::string> ops() const;
  std::vector<std::string> targets() const;
  /// The target whose slice runs on the device, if any does.
  std::optional<std::string> target_for(const Device& device) const;
  /// A line per target: why it is chosen, passed over or refused for the device.
  std::string explain(const Device& device) const;

 private:
  std::shared_ptr<detail::LibraryState> state_;
};

}  // namespace pk
