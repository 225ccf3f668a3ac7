#include "invocation.h"

#include "arguments.h"
#include "storage.h"
#include "text.h"
#include "trace.h"
#include "vendor.h"

namespace pk::detail {
namespace {

/// Runs `body`, and starts the message of any error with the op's name.
template <class Body>
decltype(auto) naming(const Signature& signature, Body body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.status(), signature.name, ": ", error.what());
  }
}

const Entry& entry_for(OpState& op, const pk_value* arguments, const Device* device) {
  return naming(op.signature, [&]() -> const Entry& {
    if (!device) device = locate(op.signature, arguments);
    return op.entry(device ? *device : op.library->default_device());
  });
}

void* bind_symbol(const char* library, const char* symbol, const char** message) noexcept {
  thread_local std::string problem;
  try {
    return vendor_symbol(library, symbol);
  } catch (const std::exception& error) {
    *message = (problem = error.what()).c_str();
    return nullptr;
  }
}

std::array<int64_t, 3> triple(const int64_t (&sizes)[3]) { return {sizes[0], sizes[1], sizes[2]}; }

}  // namespace

/// No exception may cross into a slice.
template <auto Method, class... Parameter>
pk_status Invocation::serve(pk_call* call, Parameter... arguments) noexcept {
  auto& self = *static_cast<Invocation*>(call);
  pk_status status = PK_OP_ERROR;
  try {
    (self.*Method)(arguments...);
    return PK_OK;
  } catch (const Error& error) {
    self.error_ = error.what();
    status = error.status();
  } catch (...) {
    self.error_ = "the caller's allocator failed";
    self.foreign_error_ = std::current_exception();
  }
  self.message = self.error_.c_str();
  return status;
}

const pk_host Invocation::services = {
    sizeof(pk_host),
    serve<&Invocation::launch>,
    serve<&Invocation::count_resident_blocks>,
    serve<&Invocation::choose>,
    serve<&Invocation::allocate>,
    serve<&Invocation::receive>,
    [](pk_call* call, const char* text) { static_cast<Invocation*>(call)->error_ = text; },
    bind_symbol,
};

Invocation::Invocation(const Entry& entry, pk_value* arguments)
    : pk_call{&services, &entry.facts, nullptr, nullptr},
      entry_(entry),
      arguments_(arguments),
      scope_(entry.device) {}

Invocation::Invocation(OpState& op, pk_value* arguments, const Device* wanted)
    : Invocation(entry_for(op, arguments, wanted), arguments) {
  naming(entry_.signature, [&] { check_arguments(entry_, arguments, defaults_); });
}

void Invocation::use_stream(void* chosen) {
  stream = chosen;
  if (stream) std::for_each_n(arguments_, entry_.signature.parameters.size(), Storage::share);
}

void Invocation::order_with(void* other) {
  if (other == stream || std::count(other_streams_.begin(), other_streams_.end(), other)) return;
  // An event would pull the other stream into the graph, or break the capture.
  if (scope_->capturing(stream) || scope_->capturing(other)) return;
  scope_->order(other, stream);
  other_streams_.push_back(other);
}

Value&& Invocation::run(std::string_view variant, Allocator* allocator) {
  forced_ = variant;
  allocator_ = allocator;
  const Range range(entry_.device.platform, entry_.signature.name);
  const pk_status status = entry_.exports.invoke(entry_.op, this, arguments_);
  if (status != PK_OK) {
    try {
      finish();  // The op may have queued work before it failed.
    } catch (const Error&) {
      // The op's own error says more.
    }
    if (foreign_error_) std::rethrow_exception(foreign_error_);
    fail(status, entry_.signature.name, ": ", error_);
  }
  finish();
  if (!forced_.empty() && !forced_was_used_ && launched_) {
    fail(PK_ARGUMENT_ERROR, entry_.signature.name, ": it ran without choosing a variant, so ",
         quote(forced_), " was not forced");
  }
  return std::move(result_);
}

void Invocation::finish() {
  for (void* other : other_streams_) scope_->order(stream, other);
  if (waits_ && !scope_->capturing(stream)) scope_->synchronize(stream);
}

void Invocation::check_sizes(const pk_kernel& kernel, const pk_launch& sizes) const {
  const auto refuse = [&](const char* what, const int64_t* given, const char* rule) {
    fail(PK_OP_ERROR, "cannot launch ", kernel_name(kernel.name), " with a ", what, " of ",
         tuple_text(given, 3), ": ", rule);
  };
  const bool is_hip = entry_.device.platform == Platform::hip;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t grid = sizes.grid[axis], block = sizes.block[axis], cluster = sizes.cluster[axis];
    if (block < 1 || block > (axis == 2 && !is_hip ? 64 : 1024)) {
      refuse("block", sizes.block, "its sizes run from 1 to (1024, 1024, 64)");
    }
    if (grid < 0 || grid > (axis == 0 ? INT32_MAX : UINT16_MAX)) {
      refuse("grid", sizes.grid, "its sizes run from 0 to (2147483647, 65535, 65535)");
    }
    if (is_hip && grid * block > UINT32_MAX) {
      refuse("grid", sizes.grid, "an AMD GPU takes fewer than 2^32 threads along each axis");
    }
    if (cluster != 1 && (cluster < 1 || cluster > 16 || grid % cluster)) {
      refuse("cluster", sizes.cluster, "its sizes run from 1 to 16, and divide the grid's");
    }
  }
  if (sizes.block[0] * sizes.block[1] * sizes.block[2] > 1024) {
    refuse("block", sizes.block, "a block has at most 1024 threads");
  }
  if (sizes.shared_bytes < 0 || sizes.shared_bytes > entry_.facts.shared_bytes) {
    fail(PK_OP_ERROR, "cannot launch ", kernel_name(kernel.name), " with ", sizes.shared_bytes,
         " bytes of shared memory: ", entry_.device, " has ", entry_.facts.shared_bytes);
  }
}

void Invocation::launch(pk_kernel* kernel, const pk_launch* sizes, void** params) {
  check_sizes(*kernel, *sizes);
  if (!sizes->grid[0] || !sizes->grid[1] || !sizes->grid[2]) return;
  scope_->launch({entry_.device, scope_.context(), *kernel, *sizes}, params, stream);
  launched_ = true;
  if (tracing()) {
    record({entry_.signature.name, entry_.target, variant_, refused_, kernel_name(kernel->name),
            triple(sizes->grid), triple(sizes->block), sizes->shared_bytes});
  }
}

void Invocation::count_resident_blocks(pk_kernel* kernel, const pk_launch* sizes, int64_t* blocks) {
  check_sizes(*kernel, *sizes);
  *blocks = scope_->resident_blocks({entry_.device, scope_.context(), *kernel, *sizes});
}

void Invocation::choose(const pk_variant* variants, size_t count, size_t* chosen) {
  const pk_variant* const end = variants + count;
  const pk_variant* found = end;
  if (!forced_.empty()) {
    found = std::find_if(variants, end, [&](auto& variant) { return variant.name == forced_; });
    if (found == end && !forced_was_used_) {
      std::vector<const char*> names(count);
      std::transform(variants, end, names.begin(), [](auto& variant) { return variant.name; });
      fail(PK_ARGUMENT_ERROR, "it has no variant ", quote(forced_), " on ", entry_.target,
           "; it has ", join(names));
    }
    if (found != end && found->refusal) {
      fail(PK_ARGUMENT_ERROR, "the forced variant ", found->name, " needs ", found->refusal);
    }
    forced_was_used_ = true;
  }
  if (found == end) found = std::find_if(variants, end, [](auto& each) { return !each.refusal; });
  if (found == end) {
    std::string reasons;
    for (auto* variant = variants; variant != end; ++variant) {
      reasons += concat("\n  ", variant->name, " needs ", variant->refusal);
    }
    fail(PK_ARGUMENT_ERROR, "no variant fits these arguments:", reasons);
  }
  *chosen = found - variants;
  if (!tracing()) return;
  variant_ = found->name;
  refused_.clear();
  for (auto* variant = variants; variant != found; ++variant) {
    if (variant->refusal) refused_.emplace_back(variant->name, variant->refusal);
  }
}

Array Invocation::allocate_ourselves(DType dtype, const Shape& shape, bool scratch) {
  // A graph would own a stream-ordered allocation, and a result has to outlive its replays.
  if (!scratch && stream && scope_->capturing(stream)) {
    return Array::empty(dtype, shape, entry_.device);
  }
  Array array = Storage::allocate(dtype, shape, entry_.device, stream);
  if (!scratch && stream) Storage::share(array.abi());  // It may outlive that stream.
  return array;
}

void Invocation::allocate(pk_value* value, int scratch) {
  const DType dtype = value->array.dtype;
  const Shape shape(value->array.shape, value->array.shape + value->array.rank);
  if (shape.size() > PK_MAX_RANK ||
      std::any_of(shape.begin(), shape.end(), [](int64_t n) { return n < 0; })) {
    fail(PK_ARGUMENT_ERROR, "cannot make an array of shape ",
         tuple_text(shape.data(), value->array.rank));
  }
  std::optional<Array> given;
  if (allocator_) given = allocator_->allocate(dtype, shape, entry_.device, stream, scratch);
  if (given &&
      (given->dtype() != dtype || given->shape() != shape || given->device() != entry_.device ||
       (given->size() && !is_contiguous(given->abi().array)))) {
    fail(PK_OP_ERROR, "the allocator did not give a contiguous ", dtype, " array of shape ",
         tuple_text(shape.data(), value->array.rank), " on ", entry_.device);
  }
  allocated_.push_front(given ? std::move(*given) : allocate_ourselves(dtype, shape, scratch));
  value->array = allocated_.front().abi().array;
  value->owner = &allocated_.front();
}

void Invocation::receive(const pk_value* result) {
  result_ = adopt(entry_.signature.result, *result);
}

Value Invocation::adopt(const Type& type, const pk_value& value) const {
  using Kind = Type::Kind;
  switch (type.kind) {
    case Kind::none:
    case Kind::any:
      break;
    case Kind::boolean:
      return Value(value.i != 0);
    case Kind::integer:
      return value.kind == PK_INT ? Value(value.i) : Value(value.u);
    case Kind::floating:
      return Value(value.f);
    case Kind::text:
      return Value(std::string(value.text.data, value.text.size));
    case Kind::bytes:
      return Value(Blob{std::string(value.text.data, value.text.size)});
    case Kind::dtype:
      return Value(value.dtype);
    case Kind::enumeration:
      return Value(type.names.at(value.u));
    case Kind::handle:
      return Value(std::make_shared<HandleState>(value.object, entry_));
    case Kind::array:
      for (const Array& array : allocated_) {
        if (&array == value.owner) return Value(array);
      }
      fail(PK_OP_ERROR, "it returned an array that an earlier call made");
    case Kind::optional:
      return value.kind == PK_NONE ? Value() : adopt(type.items[0], value);
    case Kind::list:
    case Kind::tuple: {
      Value::List items;
      for (size_t i = 0; i < value.list.size; ++i) {
        items.push_back(adopt(type.item(i), value.list.items[i]));
      }
      return Value(std::move(items));
    }
  }
  return {};
}

}  // namespace pk::detail
