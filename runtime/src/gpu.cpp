#include "gpu.h"

#include <memory>

#include "select.h"
#include "vendor.h"

namespace pk::detail {
namespace {

/// The vendors' "not supported": stream-ordered allocation is an optional feature of a device.
constexpr int no_memory_pools = 801;

void* open_driver(const char* library) {
  try {
    return open_vendor_library(library);
  } catch (const Error& error) {
    fail(PK_DRIVER_ERROR, error.what());
  }
}

pk_function* cached_function(const Work& work) {
  pk_function* function = __atomic_load_n(&work.kernel.functions, __ATOMIC_ACQUIRE);
  while (function && function->context != work.context) function = function->next;
  return function;
}

}  // namespace

Gpu::Gpu(Platform platform, const char* library)
    : platform_(platform), library_(open_driver(library)) {}

void Gpu::report(int status, const char* what) {
  if (status == absent) fail(PK_DRIVER_ERROR, "the driver is too old: it has no ", what);
  // polykern starts the driver before all else, so this is how CUDA refuses a forked child.
  constexpr int not_initialized = 3;
  fail(PK_DRIVER_ERROR, what, " failed: ", error_text(status), " (error ", status, ')',
       status == not_initialized ? concat("; ", fork_advice) : "");
}

void Gpu::add_device(const pk_device& facts, std::string target, std::string name) {
  const Row* row = row_of(target);
  const std::string fp8(row ? row->fp8 : "unknown");
  devices.push_back({facts, platform_, std::move(target), std::move(name), fp8, this});
}

void* Gpu::function_for(const Work& work) {
  const pk_function* function = cached_function(work);
  const bool ready = function && work.sizes.shared_bytes <=
                                     __atomic_load_n(&function->shared_bytes, __ATOMIC_ACQUIRE);
  return ready ? function->handle : prepare(work);
}

void* Gpu::prepare(const Work& work) {
  const std::lock_guard lock(mutex_);
  pk_kernel& kernel = work.kernel;
  pk_function* function = cached_function(work);
  if (!function) {
    void* handle = nullptr;
    if (kernel.image) {
      void*& module = modules_[{work.context, kernel.image}];
      if (!module) load_module_(&module, kernel.image);
      module_function_(&handle, module, kernel.name);
    } else {
      handle = resolve(kernel);
    }
    function = new pk_function{kernel.functions, work.context, handle, 0};
    __atomic_store_n(&kernel.functions, function, __ATOMIC_RELEASE);
  }
  if (work.sizes.shared_bytes > function->shared_bytes) {
    // HIP leaves the sum to the GPU, whose refusal ends the process.
    constexpr int static_shared_bytes = 1;
    int used = 0;
    function_attribute_(&used, static_shared_bytes, function->handle);
    const int limit = static_cast<int>(work.device.shared_bytes) - used;
    allow_shared(function->handle, limit);
    __atomic_store_n(&function->shared_bytes, limit, __ATOMIC_RELEASE);
    if (work.sizes.shared_bytes > limit) {
      fail(PK_OP_ERROR, "a launch asks for ", work.sizes.shared_bytes,
           " bytes of dynamic shared memory, and the kernel's static arrays leave ", limit);
    }
  }
  return function->handle;
}

void Gpu::launch_plain(void* function, const pk_launch& sizes, void** params, void* stream) {
  launch_(function, sizes.grid[0], sizes.grid[1], sizes.grid[2], sizes.block[0], sizes.block[1],
          sizes.block[2], sizes.shared_bytes, stream, params, nullptr);
}

int64_t Gpu::resident_blocks(const Work& work) {
  const auto& block = work.sizes.block;
  int per_unit = 0;
  occupancy_(&per_unit, function_for(work), block[0] * block[1] * block[2],
             work.sizes.shared_bytes);
  return int64_t{per_unit} * work.device.units;
}

void* Gpu::allocate(size_t bytes, std::optional<void*> stream) {
  void* memory = nullptr;
  int status = stream ? allocate_on_.status(&memory, bytes, *stream) : no_memory_pools;
  if (status == no_memory_pools) {
    // Only the relaxed mode allows a plain allocation while a graph is being captured.
    int mode = 2;
    swap_capture_mode_(&mode);
    status = allocate_.status(&memory, bytes);
    swap_capture_mode_(&mode);
  }
  if (status != 0) report(status, concat("allocating ", bytes, " bytes").c_str());
  return memory;
}

void Gpu::release(void* memory, std::optional<void*> stream) {
  const int status = stream ? free_on_.status(memory, *stream) : no_memory_pools;
  if (status != no_memory_pools) return require(status, "freeing memory");
  synchronize();  // Any stream may still be using it.
  free_(memory);
}

bool Gpu::capturing(void* stream) {
  // Asking about the default stream fails while a stream that it waits for is being captured.
  constexpr int would_join_capture = 906;
  int state = 0;
  const int status = is_capturing_.status(stream, &state);
  if (status == would_join_capture) return true;
  require(status, "asking about a stream");
  return state != 0;
}

void Gpu::order(void* stream, void* waiter) {
  constexpr unsigned without_timing = 2;
  void* event = nullptr;
  create_event_(&event, without_timing);
  const std::shared_ptr<void> destroyer(event, [this](void* done) { destroy_event_.status(done); });
  record_event_(event, stream);
  wait_event_(waiter, event, 0);
}

}  // namespace pk::detail
