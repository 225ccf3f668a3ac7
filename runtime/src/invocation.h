// One call of an op, from the choice of its slice to its result.
#pragma once

#include <exception>
#include <forward_list>

#include "op.h"

namespace pk::detail {

class Invocation : private pk_call {
 public:
  /// What the runtime does for slices.
  static const pk_host services;

  /// Chooses the device and the slice, makes that device current, and checks the arguments.
  Invocation(OpState& op, pk_value* arguments, const Device* device);
  /// For arguments that need no check.
  Invocation(const Entry& entry, pk_value* arguments);

  const Entry& entry() const { return entry_; }

  void use_stream(void* chosen);
  /// Puts the call after the work that another stream has now, and before its later work.
  void order_with(void* other);
  /// Makes `run` wait for the call's work, for arrays whose owners' streams are unknown.
  void finish_before_returning() { waits_ = true; }

  /// The result lasts as long as this object.
  Value&& run(std::string_view variant, Allocator* allocator);

 private:
  template <auto Method, class... Parameter>
  static pk_status serve(pk_call* call, Parameter... arguments) noexcept;

  void launch(pk_kernel* kernel, const pk_launch* sizes, void** params);
  void count_resident_blocks(pk_kernel* kernel, const pk_launch* sizes, int64_t* blocks);
  void choose(const pk_variant* variants, size_t count, size_t* chosen);
  void allocate(pk_value* array, int scratch);
  void receive(const pk_value* result);

  void check_sizes(const pk_kernel& kernel, const pk_launch& sizes) const;
  Array allocate_ourselves(DType dtype, const Shape& shape, bool scratch);
  Value adopt(const Type& type, const pk_value& value) const;
  void finish();

  const Entry& entry_;
  pk_value* const arguments_;
  const DeviceScope scope_;
  std::vector<Argument> defaults_;
  std::vector<void*> other_streams_;
  bool waits_ = false;

  std::string_view forced_;
  bool forced_was_used_ = false;
  bool launched_ = false;
  // Filled only while tracing.
  std::string variant_;
  std::vector<std::pair<std::string, std::string>> refused_;

  Allocator* allocator_ = nullptr;
  std::forward_list<Array> allocated_;
  Value result_;

  std::string error_;
  std::exception_ptr foreign_error_;  ///< An allocator's, which its caller should get unchanged.
};

}  // namespace pk::detail
