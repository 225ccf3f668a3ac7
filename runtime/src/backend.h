// What the runtime asks of a platform. Back ends live until the process ends.
#pragma once

#include <polykern/caller/device.h>

namespace pk::detail {

/// The state of a thread that has entered a device.
struct Context {
  uint64_t id = 0;    ///< Kernels are loaded once for each.
  int previous = -1;  ///< What `leave` needs, or -1 if there is nothing to restore.
};

/// One launch, whose sizes have been checked.
struct Work {
  const Device& device;
  uint64_t context;
  pk_kernel& kernel;
  const pk_launch& sizes;
};

/// The defaults are right for the host, where all work is done when its call returns.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Device& current() { return devices[0]; }
  /// False for managed memory, and for an address that the driver does not know. CUDA alone says.
  virtual bool is_unmanaged(void* /*memory*/) { return true; }
  virtual Context enter(const Device&) { return {}; }
  virtual void leave(int /*previous*/) noexcept {}

  // The rest need an entered device.
  virtual void launch(const Work&, void** /*params*/, void* /*stream*/) {}
  virtual int64_t resident_blocks(const Work& work) = 0;

  /// Memory that is ready at once, or in the order of `stream`.
  virtual void* allocate(size_t bytes, std::optional<void*> stream) = 0;
  virtual void release(void* memory, std::optional<void*> stream) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Whether kernels can use this address of host memory.
  virtual bool reaches(void* /*memory*/) { return true; }

  virtual void synchronize() {}
  virtual void synchronize(void* /*stream*/) {}
  virtual bool capturing(void* /*stream*/) { return false; }
  /// Makes later work on `waiter` follow the work that `stream` has now.
  virtual void order(void* /*stream*/, void* /*waiter*/) {}

  std::vector<Device> devices;
  std::string version;
};

/// Makes a device current, and restores the previous one.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device)
      : backend_(*device.backend), context_(backend_.enter(device)) {}
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (context_.previous >= 0) backend_.leave(context_.previous);
  }

  Backend* operator->() const { return &backend_; }
  uint64_t context() const { return context_.id; }

 private:
  Backend& backend_;
  Context context_;
};

// Each throws a driver error that says what is missing.
Backend* open_cpu();
Backend* open_cuda();
Backend* open_hip();

/// Opens it on first use. A failure is not remembered, as the driver may be loaded later.
Backend& backend(Platform platform);
/// The first of these platforms that has a device. Throws with each one's problem.
Backend& first_with_devices(const std::vector<Platform>& platforms);

const Device& device_at(Platform platform, int index);
/// The device that holds an array. Pinned memory counts as the host's.
const Device& device_of(const pk_array& array);
pk_memory memory_of(const Device& device);

}  // namespace pk::detail
