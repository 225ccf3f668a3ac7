// The one handler behind every op that XLA calls. It runs on XLA's threads, without the GIL.
// polykern/jax.py writes the two attributes that it reads: "arguments" and "op".
#include "xla.h"

#include <forward_list>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "arguments.h"
#include "invocation.h"
#include "xla_buffers.h"

namespace pk::xla {
namespace {

struct Target {
  explicit Target(const Op& called) : op(called) {}

  const Op op;
  Homes homes{};
};

/// By name, so that a cached or exported program finds its ops in another process.
class Targets {
 public:
  static Targets& all() {
    static Targets& targets = *new Targets;  // XLA's threads may outlive static destructors.
    return targets;
  }

  void add(const std::string& name, const Op& op) {
    const std::unique_lock lock(mutex_);
    targets_.try_emplace(name, op);
  }

  Target& find(std::string_view name) {
    const std::shared_lock lock(mutex_);
    const auto found = targets_.find(name);
    if (found != targets_.end()) return found->second;
    fail(PK_LOAD_ERROR, "the op ", name,
         " is not registered; import its package, then call polykern.jax.register_all()");
  }

 private:
  std::shared_mutex mutex_;
  std::map<std::string, Target, std::less<>> targets_;
};

/// Reads the "arguments" attribute. A value is its pk_kind and one word. That word is a number, an
/// operand's index, a result's index inverted, or the length of the text or list that follows.
class Reader {
 public:
  Reader(const Frame& frame, const Numbers& words, const Device& device)
      : frame_(frame),
        device_(device),
        next_(static_cast<const int64_t*>(words.data)),
        left_(words.count) {}

  int64_t word() { return *take(1); }

  pk_value value() {
    pk_value value{};
    value.kind = static_cast<int32_t>(word());
    const int64_t payload = value.i = word();
    const size_t length = payload;
    if (value.kind == PK_STR || value.kind == PK_BYTES) {
      value.text = {reinterpret_cast<const char*>(take(length / 8 + 1)), length};
    } else if (value.kind == PK_ARRAY) {
      value.read_only = payload >= 0;
      value.array = payload >= 0 ? to_array(frame_.operands, payload, device_)
                                 : to_array(frame_.results, ~payload, device_);
    } else if (value.kind == PK_LIST) {
      std::vector<pk_value>& items = lists_.emplace_front();
      while (items.size() < length) items.push_back(this->value());
      value.list = {items.data(), length};
    } else if (value.kind < PK_NONE || value.kind > PK_FLOAT) {
      refuse();
    }
    return value;
  }

 private:
  const int64_t* take(size_t count) {
    if (count > left_) refuse();
    left_ -= count;
    return std::exchange(next_, next_ + count);
  }
  [[noreturn]] static void refuse() {
    fail(PK_ARGUMENT_ERROR, "cannot read the arguments of the call from XLA");
  }

  const Frame& frame_;
  const Device& device_;
  const int64_t* next_;
  size_t left_;
  std::forward_list<std::vector<pk_value>> lists_;
};

template <class Answer>
Answer ask(const Frame& frame, Error* (*question)(Query<Answer>*)) {
  Query<Answer> query{{sizeof query}, frame.context, {}};
  if (succeeded(*frame.api, question(&query))) return query.answer;
  fail(PK_DRIVER_ERROR, "XLA did not name the call's device and stream");
}

void execute(const Frame& frame, Platform platform) {
  const Attributes& attributes = frame.attributes;
  const bool is_ours = attributes.count == 2 && attributes.kinds[0] == array_attribute &&
                       attributes.kinds[1] == text_attribute;
  const auto* words = is_ours ? static_cast<const Numbers*>(attributes.items[0]) : nullptr;
  if (!words || dtype_of_code(words->dtype) != dtype_of<int64_t>) {
    fail(PK_ARGUMENT_ERROR, "the call from XLA does not have polykern's attributes");
  }
  const auto* name = static_cast<const Text*>(attributes.items[1]);
  Target& target = Targets::all().find({name->data, name->size});
  const bool on_gpu = platform != Platform::cpu;
  const Device& device =
      on_gpu ? detail::device_at(platform, ask(frame, frame.api->device_index)) : cpu_device();

  Reader reader(frame, *words, device);
  Results results(frame, reader.word(), device, target.homes);
  const pk_value variant = reader.value();
  const size_t count = reader.word();
  detail::Arguments arguments(target.op.signature(), count);
  for (size_t i = 0; i < count; ++i) arguments[i] = reader.value();

  detail::Invocation call(target.op.state(), arguments.data(), &device);
  if (on_gpu) call.use_stream(ask(frame, frame.api->stream));
  const size_t length = variant.kind == PK_STR ? variant.text.size : 0;
  results.settle(target.op.signature().name, call.run({variant.text.data, length}, &results));
}

template <Platform platform>
Error* handler(const Frame* frame) noexcept {
  if (Extension* extension = frame->head.extension;
      extension && extension->type == metadata_extension) {
    Metadata& metadata = *reinterpret_cast<MetadataRequest*>(extension)->metadata;
    metadata.version = {sizeof(Head) + 2 * sizeof(int)};
    metadata.major = api_major;
    metadata.minor = api_minor;
    metadata.traits = 0;  // Not for command buffers: an op may do work on the host in each call.
    return nullptr;
  }
  const auto report = [&](const std::exception& error, int code) {
    NewError request{{sizeof request}, error.what(), code};
    return frame->api->new_error(&request);
  };
  try {
    execute(*frame, platform);
    return nullptr;
  } catch (const pk::Error& error) {
    const pk_status status = error.status();
    if (status == PK_ARGUMENT_ERROR) return report(error, invalid_argument);
    return report(error, status == PK_OP_ERROR ? internal : failed_precondition);
  } catch (const std::exception& error) {
    return report(error, internal);
  }
}

}  // namespace
}  // namespace pk::xla

namespace pk::python {

void bind_xla(nb::module_& module) {
  module.def("xla_handlers", [] {
    nb::dict handlers;
    handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(xla::handler<Platform::cpu>));
    handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(xla::handler<Platform::cuda>));
    handlers["ROCM"] = nb::capsule(reinterpret_cast<void*>(xla::handler<Platform::hip>));
    return handlers;
  });
  module.def("xla_register", [](const std::string& name, nb::handle op) {
    xla::Targets::all().add(name, to_op(op));
  });
}

}  // namespace pk::python
