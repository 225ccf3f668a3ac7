// AMD GPUs, through the HIP runtime. The numbers are those of hip_runtime_api.h.
#include <pthread.h>

#include <cstring>

#include "gpu.h"
#include "vendor.h"

namespace pk::detail {
namespace {

class Hip final : public Gpu {
 public:
  Hip() : Gpu(Platform::hip, library) {
    int runtime = 0, count = 0;
    runtime_version_(&runtime);
    version = concat(runtime / 10'000'000, '.', runtime / 100'000 % 100);
    if (runtime < 60'200'000) {
      fail(PK_DRIVER_ERROR, library, " is HIP ", version, ", and polykern needs 6.2 or newer");
    }
    const int status = device_count_.status(&count);
    if (status == no_device) return;
    require(status, "hipGetDeviceCount");
    pthread_atfork(nullptr, nullptr, [] { is_forked_child_ = true; });
    for (int index = 0; index < count; ++index) describe(index, runtime);
  }

  const Device& current() override { return device_at(Platform::hip, current_index()); }

  Context enter(const Device& device) override {
    const int previous = current_index();
    if (previous != device.index) set_device_(device.index);
    return {static_cast<uint64_t>(device.index), previous == device.index ? -1 : previous};
  }

  void leave(int previous) noexcept override { set_device_.status(previous); }

  void launch(const Work& work, void** params, void* stream) override {
    const pk_launch& sizes = work.sizes;
    if (sizes.cluster[0] * sizes.cluster[1] * sizes.cluster[2] > 1) {
      fail(PK_OP_ERROR, work.device.target, " has no clusters");
    }
    void* function = function_for(work);
    if (!sizes.cooperative) return launch_plain(function, sizes, params, stream);
    // An older runtime runs the kernel at once, and leaves it out of the graph.
    if (work.device.driver < 60'400'000 && stream && capturing(stream)) {
      fail(PK_DRIVER_ERROR, "HIP ", version, " cannot capture a cooperative launch; update ROCm");
    }
    launch_cooperative_(function, sizes.grid[0], sizes.grid[1], sizes.grid[2], sizes.block[0],
                        sizes.block[1], sizes.block[2], sizes.shared_bytes, stream, params);
  }

  void copy(void* to, const void* from, size_t bytes) override {
    constexpr int by_address = 4;
    copy_(to, from, bytes, by_address);
  }

  bool reaches(void* memory) override {
    void* mapped = nullptr;
    return device_pointer_.status(&mapped, memory, 0) == 0 && mapped == memory;
  }

 private:
  static constexpr char library[] = "libamdhip64.so";

  /// hipDeviceProp_tR0600. The attributes' numbers differ between releases, and this does not.
  struct Properties {
    template <class T>
    T at(size_t offset) const {
      T value;
      std::memcpy(&value, bytes + offset, sizeof value);
      return value;
    }

    alignas(8) char bytes[1472] = {};
  };
  enum {
    name = 0,
    shared_bytes = 296,
    warp_size = 308,
    units = 388,
    l2_bytes = 616,
    target = 1160
  };

  int current_index() {
    // A child has none of its parent's queues or threads, and HIP itself does not check.
    if (is_forked_child_) fail(PK_DRIVER_ERROR, fork_advice);
    int index = 0;
    get_device_(&index);
    return index;
  }

  void describe(int index, int runtime) {
    Properties all;
    properties_(&all, index);
    add_device({index, all.at<int>(units), all.at<int>(warp_size), runtime,
                all.at<int64_t>(shared_bytes), all.at<int>(l2_bytes)},
               all.bytes + target, all.bytes + name);
  }

  std::string error_text(int status) override {
    return reinterpret_cast<const char* (*)(int)>(vendor_symbol(library, "hipGetErrorString"))(
        status);
  }

  // The runtime is shared, and its next user would take this error for their own.
  void forget_error() override { take_last_error_(); }

  void* resolve(const pk_kernel& kernel) override {
    void* function = nullptr;
    function_of_(&function, kernel.entry);
    return function;
  }

  static inline bool is_forked_child_ = false;
  int (*const take_last_error_)() = reinterpret_cast<int (*)()>(vendor_symbol(library,
                                                                              "hipGetLastError"));

  using U = unsigned;
  Function<int*> runtime_version_{this, "hipRuntimeGetVersion"};
  Function<int*> device_count_{this, "hipGetDeviceCount"};
  Function<Properties*, int> properties_{this, "hipGetDevicePropertiesR0600"};
  Function<int*> get_device_{this, "hipGetDevice"};
  Function<int> set_device_{this, "hipSetDevice"};
  Function<void**, const void*> function_of_{this, "hipGetFuncBySymbol"};
  Function<void*, U, U, U, U, U, U, U, void*, void**> launch_cooperative_{
      this, "hipModuleLaunchCooperativeKernel"};
  Function<void*, const void*, size_t, int> copy_{this, "hipMemcpy"};
  Function<void**, void*, U> device_pointer_{this, "hipHostGetDevicePointer"};
};

}  // namespace

Backend* open_hip() { return new Hip; }

}  // namespace pk::detail
