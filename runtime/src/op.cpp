#include "op.h"

#include <set>

#include "arguments.h"
#include "invocation.h"
#include "signature.h"
#include "text.h"

namespace pk {
namespace detail {

OpState::OpState(std::shared_ptr<LibraryState> state, std::string owner, std::string_view note)
    : library(std::move(state)), signature(parse_signature(note)), owner_(std::move(owner)) {}

Slice& OpState::slice_for(const Device& device) const {
  Slice* slice = library->choose(device, owner_);
  if (!slice) fail(PK_NO_CODE_ERROR, library->explain(device, owner_));
  if (!slice->ops().count(signature.name)) {
    std::set<std::string> targets;
    for (const auto& other : library->slices) {
      if (other->ops().count(signature.name)) targets.insert(other->target);
    }
    fail(PK_NO_CODE_ERROR, device, " runs the ", slice->target, " slice of ", library->path,
         ", and this op was built only for ", join(targets));
  }
  return *slice;
}

const Entry& OpState::add(const Device& wanted) {
  const std::lock_guard lock(mutex_);
  if (const Entry* found = find(wanted)) return *found;
  const Device& device = device_at(wanted.platform, wanted.index);  // Not the caller's copy.
  Slice& slice = slice_for(device);
  Signature own = parse_signature(slice.ops().at(signature.name));
  // Arguments are put in order before the slice is known.
  if (!std::equal(own.parameters.begin(), own.parameters.end(), signature.parameters.begin(),
                  signature.parameters.end(), [](auto& a, auto& b) { return a.name == b.name; })) {
    fail(PK_LOAD_ERROR, "its parameters differ between slices: ", slice.target, " has ", own.text,
         ", and another has ", signature.text);
  }

  const DeviceScope scope(device);  // For constructors that use the GPU.
  const pk_exports exports = slice.start();
  const pk_op* op = exports.ops;
  while (op && op->name != signature.name) op = op->next;
  if (!op) fail(PK_LOAD_ERROR, slice.file().path(), " is corrupt: it lacks an op that it lists");

  std::unique_ptr<Entry> entry(
      new Entry{device, device, slice.target, std::move(own), exports, op, {}});
  if (slice.target == "cpu:wave64") entry->facts.warp_size = 64;
  entry->next.reset(entries_.load());
  entries_.store(entry.get(), std::memory_order_release);
  return *entry.release();
}

HandleState::~HandleState() {
  const Entry entry{device, device, target, {}, exports, exports.release, {}};
  pk_value handle{};
  handle.object = object;
  try {
    Invocation(entry, &handle).run({}, nullptr);
  } catch (const Error&) {
    // The driver has shut down, or this is a forked child. The state goes with the process.
  }
}

}  // namespace detail

const Signature& Op::signature() const { return state_->signature; }

const Signature& Op::signature(const Device& device) const {
  return state_->entry(device).signature;
}

Value Op::call(const CallOptions& options, const Argument* arguments, size_t count) const {
  detail::Arguments values(signature(), count);
  for (size_t i = 0; i < count; ++i) values[i] = arguments[i].abi();
  detail::Invocation call(*state_, values.data(), options.device);
  call.use_stream(options.stream);
  return call.run(options.variant, options.allocator);
}

}  // namespace pk
