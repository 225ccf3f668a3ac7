// The machine behind both stand-ins. It runs no kernel, and refuses what a real driver refuses.
//
// The including file first defines `Status`, the errors named below and `devices_setting`.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "images.h"
#include "record.h"

namespace {

/// The calling thread's device, or -1, and whatever its kernels are loaded into.
struct Current {
  int device;
  uint64_t context;
};
Current current();

constexpr Status ok{};

struct Triple {
  unsigned x, y, z;

  unsigned volume() const { return x * y * z; }
  std::string json() const {
    return '[' + std::to_string(x) + ',' + std::to_string(y) + ',' + std::to_string(z) + ']';
  }
};

struct Launch {
  Triple grid, block;
  size_t shared_bytes;
  void* stream;
  void** params;
  Triple cluster{1, 1, 1};
  bool cooperative = false, dependent = false;
};

struct Kernel {
  const void* image;
  std::string name;
  uint64_t context = 0;
  int dynamic_shared_limit = 48 * 1024;
  bool allows_large_clusters = false;
};

enum class Memory { device, pooled, pinned, managed };

struct Block {
  size_t size;
  Memory memory;
};

std::vector<std::string> words(const char* text) {
  std::vector<std::string> all;
  for (size_t size; text += strspn(text, " "), (size = strcspn(text, " ")); text += size) {
    all.emplace_back(text, size);
  }
  return all;
}

struct Machine {
  const std::vector<std::string> targets = words(setting(devices_setting));
  std::recursive_mutex mutex;
  pid_t started_by = 0;
  std::map<const void*, Kernel> registered;
  std::map<std::pair<uint64_t, const void*>, Kernel> loaded;
  std::map<const char*, Block> blocks;
  std::map<void*, bool> captures;  ///< Whether each is still valid.
  std::map<void*, void*> events;   ///< The stream that each was recorded on.
  uintptr_t events_made = 0;
}& machine = *new Machine;  // Slices unregister their code at exit.

thread_local bool relaxed_capture = false;

// The facts differ from each other and by device, so that a test sees any mix-up.
int units_of(int device) { return 100 + device; }
int l2_bytes_of(int device) { return (40 + device) << 20; }
constexpr int threads_per_unit = 2048;

bool exists(int device) { return static_cast<size_t>(device) < machine.targets.size(); }
int static_shared_bytes() { return std::atoi(setting("STANDIN_STATIC_SHARED")); }

/// STANDIN_FAIL is `FUNCTION=STATUS`, or `*=STATUS` for all functions.
Status planned_failure(const char* function) {
  const std::string_view plan = setting("STANDIN_FAIL"), name = plan.substr(0, plan.find('='));
  if (name != function && name != "*") return ok;
  return static_cast<Status>(std::atoi(&plan[name.size() + 1]));
}

template <class Body>
Status recorded(const char* function, const char* kind, Body body) {
  const std::lock_guard lock(machine.mutex);
  Record record(function, kind);
  record.number("device", current().device);
  Status status = planned_failure(function);
  if (status == ok) status = body(record);
  record.number("status", status);
  return status;
}

const void* register_code(const char* function, const void* wrapper) {
  Record(function, "register").text("code", target_of(unwrapped(wrapper)));
  return unwrapped(wrapper);
}

void register_kernel(const void* image, const void* entry, const char* name) {
  const std::lock_guard lock(machine.mutex);
  machine.registered[entry] = {image, name};
}

template <class Handle>
Status load_registered(Record& record, Handle* handle, const void* entry) {
  const auto known = machine.registered.find(entry);
  if (known == machine.registered.end()) return not_found;
  Kernel& kernel =
      machine.loaded.try_emplace({current().context, entry}, known->second).first->second;
  kernel.context = current().context;
  record.text("kernel", kernel.name).text("code", target_of(kernel.image));
  *handle = reinterpret_cast<Handle>(&kernel);
  return ok;
}

template <class Module>
Status load_module(Record& record, Module* module, const void* image) {
  record.text("image", hexadecimal(image, 64));
  *module = reinterpret_cast<Module>(new Kernel{image, "", current().context});
  return ok;
}

template <class Handle>
Status load_by_name(Record& record, Handle* handle, void* module, const char* name) {
  auto* kernel = new Kernel(*static_cast<Kernel*>(module));
  record.text("kernel", kernel->name = name);
  *handle = reinterpret_cast<Handle>(kernel);
  return ok;
}

/// STANDIN_PARAMS lists the sizes of the parameters to record.
void describe(Record& record, const Kernel& kernel, const Launch& sizes) {
  std::string params;
  void** param = sizes.params;
  for (const std::string& size : words(setting("STANDIN_PARAMS"))) {
    params += (params.empty() ? "\"" : ",\"") + hexadecimal(*param++, std::stoi(size)) + '"';
  }
  record.text("kernel", kernel.name).text("code", target_of(kernel.image));
  record.text("image", hexadecimal(kernel.image, 64)).json("params", '[' + params + ']');
  record.json("grid", sizes.grid.json()).json("block", sizes.block.json());
  record.json("cluster", sizes.cluster.json()).number("shared_bytes", sizes.shared_bytes);
  record.number("cooperative", sizes.cooperative).number("dependent", sizes.dependent);
  record.address("stream", sizes.stream);
}

Status launch(Record& record, const Kernel& kernel, const Launch& sizes) {
  if (record.is_kept()) describe(record, kernel, sizes);
  if (kernel.context != current().context) return invalid_handle;
  if (!sizes.grid.volume() || !sizes.block.volume()) return invalid_value;
  const unsigned resident = units_of(current().device) * (threads_per_unit / sizes.block.volume());
  return sizes.cooperative && sizes.grid.volume() > resident ? cooperative_too_large : ok;
}

/// For a call that no graph capture survives.
Status break_captures() {
  for (auto& capture : machine.captures) capture.second = false;
  return machine.captures.empty() ? ok : capture_unsupported;
}

/// "Device" memory is the host's, so that copies work.
template <class Pointer>
Status allocate(Record& record, Pointer* pointer, size_t size, Memory memory) {
  record.number("bytes", size);
  if (memory != Memory::pooled && !relaxed_capture && break_captures()) return capture_unsupported;
  if (size == 0) return invalid_value;
  if (size > size_t{1} << 32) return out_of_memory;
  void* start = std::aligned_alloc(256, (size + 255) & -256);
  machine.blocks[static_cast<char*>(start)] = {size, memory};
  record.address("address", start);
  *pointer = reinterpret_cast<Pointer>(start);
  return ok;
}

Status release(Record& record, void* start, bool in_stream_order) {
  record.address("address", start);
  if (!in_stream_order && !relaxed_capture && break_captures()) return capture_unsupported;
  if (!machine.blocks.erase(static_cast<char*>(start))) return invalid_value;
  std::free(start);
  return ok;
}

/// The allocation that holds an address, or null for pageable memory.
const Block* block_at(const void* address) {
  const char* const byte = static_cast<const char*>(address);
  auto found = machine.blocks.upper_bound(byte);
  if (found == machine.blocks.begin()) return nullptr;
  --found;
  return byte < found->first + found->second.size ? &found->second : nullptr;
}

Status copy(Record& record, void* to, const void* from, size_t size) {
  record.address("to", to).address("source", from).number("bytes", size);
  std::memcpy(to, from, size);
  return ok;
}

Status synchronize(Record& record, void* stream) {
  record.address("stream", stream);
  return machine.captures.count(stream) ? break_captures() : ok;
}

Status begin_capture(void* stream) {
  return stream && machine.captures.emplace(stream, true).second ? ok : capture_unsupported;
}

Status end_capture(void* stream) {
  const auto capture = machine.captures.extract(stream);
  return capture && capture.mapped() ? ok : capture_invalidated;
}

template <class Event>
Status create_event(Record& record, Event* event, bool is_timed) {
  record.number("timed", is_timed);
  machine.events[*event = reinterpret_cast<Event>(++machine.events_made)] = nullptr;
  return ok;
}

Status record_event(void* event, void* stream) {
  if (!machine.events.count(event)) return invalid_handle;
  machine.events[event] = stream;
  return ok;
}

Status wait_for_event(Record& record, void* stream, void* event) {
  if (!machine.events.count(event)) return invalid_handle;
  record.address("stream", stream).address("after", machine.events[event]);
  const bool crosses =
      machine.captures.count(stream) != machine.captures.count(machine.events[event]);
  return crosses ? break_captures() : ok;
}

Status destroy_event(void* event) { return machine.events.erase(event) ? ok : invalid_handle; }

}  // namespace
