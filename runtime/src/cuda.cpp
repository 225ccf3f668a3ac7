// NVIDIA GPUs, through the driver API. The numbers are those of cuda.h.
#include <atomic>
#include <memory>

#include "gpu.h"

namespace pk::detail {
namespace {

class Cuda final : public Gpu {
 public:
  Cuda() : Gpu(Platform::cuda, "libcuda.so.1") {
    constexpr int stub_library = 34;
    const int status = init_.status(0);
    if (status == stub_library) {
      fail(PK_DRIVER_ERROR, "libcuda.so.1 is the toolkit's stub: install the NVIDIA driver");
    }
    if (status != no_device) require(status, "cuInit");
    int driver = 0, count = 0;
    driver_version_(&driver);
    version = concat(driver / 1000, '.', driver % 1000 / 10);
    if (status != no_device) device_count_(&count);
    states_ = std::make_unique<State[]>(count);
    for (int index = 0; index < count; ++index) describe(index, driver);
  }

  const Device& current() override {
    int index = 0;
    const bool known = has_context() && context_device_.status(&index) == 0;
    return known ? device_at(Platform::cuda, index) : devices[0];
  }

  Context enter(const Device& device) override {
    State& state = states_[device.index];
    unsigned long long id = 0;
    if (has_context() && context_id_.status(nullptr, &id) == 0) {
      if (id == state.last_context.load(std::memory_order_relaxed)) return {id};
      // A context of the caller's own serves as well as the primary one.
      if (int index = -1; context_device_.status(&index) == 0 && index == device.index) {
        state.last_context.store(id, std::memory_order_relaxed);
        return {id};
      }
    }
    void* primary = state.primary.load(std::memory_order_acquire);
    // After cudaDeviceReset, it has to be retained again.
    if (!primary || context_id_.status(primary, &id) != 0) {
      retain_primary_(&primary, device.index);
      state.primary.store(primary, std::memory_order_release);
      context_id_(primary, &id);
    }
    push_context_(primary);
    return {id, 0};
  }

  void leave(int) noexcept override {
    void* popped = nullptr;
    pop_context_.status(&popped);
  }

  void launch(const Work& work, void** params, void* stream) override {
    const pk_launch& sizes = work.sizes;
    void* function = function_for(work);
    const int64_t cluster = sizes.cluster[0] * sizes.cluster[1] * sizes.cluster[2];
    // Before sm_90 a dependent launch is an ordinary one, which is slower but as right.
    const bool has_hopper_launches = states_[work.device.index].major >= 9;
    const bool dependent = sizes.dependent && has_hopper_launches;
    if (cluster == 1 && !sizes.cooperative && !dependent) {
      return launch_plain(function, sizes, params, stream);
    }
    if (cluster > 1 && !has_hopper_launches) {
      fail(PK_OP_ERROR, "clusters need sm_90 or newer, not ", work.device.target);
    }
    if (cluster > 8) set_attribute_(function, non_portable_clusters, 1);

    Attribute attributes[3];
    Config config{narrow(sizes.grid),
                  narrow(sizes.block),
                  static_cast<unsigned>(sizes.shared_bytes),
                  stream,
                  attributes,
                  0};
    if (sizes.cooperative) attributes[config.count++] = {launch_cooperative, {1, 0, 0}, {}};
    if (cluster > 1) attributes[config.count++] = {launch_cluster, narrow(sizes.cluster), {}};
    if (dependent) attributes[config.count++] = {launch_dependent, {1, 0, 0}, {}};
    launch_with_(&config, function, params, nullptr);
  }

  void copy(void* to, const void* from, size_t bytes) override { copy_(to, from, bytes); }

  bool reaches(void* memory) override {
    void* mapped = nullptr;
    return pointer_attribute_.status(&mapped, device_pointer, memory) == 0 && mapped == memory;
  }

  bool is_unmanaged(void* memory) override {
    unsigned managed = 0;
    return pointer_attribute_.status(&managed, is_managed, memory) == 0 && !managed;
  }

 private:
  enum { warp_size = 10, units = 16, l2_bytes = 38, major = 75, minor = 76, shared_bytes = 97 };
  enum { dynamic_shared_limit = 8, non_portable_clusters = 14 };
  enum { launch_cooperative = 2, launch_cluster = 4, launch_dependent = 6 };
  enum { device_pointer = 3, is_managed = 8 };

  struct Triple {
    unsigned x, y, z;
  };
  struct Attribute {  // CUlaunchAttribute
    int id;
    alignas(8) Triple value;
    char rest_of_value[52];
  };
  struct Config {  // CUlaunchConfig
    Triple grid, block;
    unsigned shared_bytes;
    void* stream;
    Attribute* attributes;
    unsigned count;
  };
  struct State {
    int major = 0;
    std::atomic<void*> primary{nullptr};
    std::atomic<uint64_t> last_context{~uint64_t{0}};  ///< An ID is never used twice.
  };

  static Triple narrow(const int64_t (&sizes)[3]) {
    return {unsigned(sizes[0]), unsigned(sizes[1]), unsigned(sizes[2])};
  }

  /// Other questions about a missing context are errors, which compute-sanitizer reports.
  bool has_context() {
    void* context = nullptr;
    return current_context_.status(&context) == 0 && context;
  }

  void describe(int index, int driver) {
    const auto fact = [&](int attribute) {
      int value = 0;
      device_attribute_(&value, attribute, index);
      return value;
    };
    char name[256] = {};
    device_name_(name, sizeof name - 1, index);
    states_[index].major = fact(major);
    add_device({index, fact(units), fact(warp_size), driver, fact(shared_bytes), fact(l2_bytes)},
               concat("sm_", states_[index].major, fact(minor)), name);
  }

  std::string error_text(int status) override {
    const char* text = nullptr;
    return error_string_.status(status, &text) == 0 && text ? text : "unknown error";
  }

  void* resolve(const pk_kernel& kernel) override {
    void* function = nullptr;
    require(kernel.resolve(kernel.entry, &function), "loading a kernel");
    return function;
  }

  void allow_shared(void* function, int bytes) override {
    set_attribute_(function, dynamic_shared_limit, bytes);
  }

  std::unique_ptr<State[]> states_;

  Function<unsigned> init_{this, "cuInit"};
  Function<int*> driver_version_{this, "cuDriverGetVersion"};
  Function<int, const char**> error_string_{this, "cuGetErrorString"};
  Function<int*> device_count_{this, "cuDeviceGetCount"};
  Function<char*, int, int> device_name_{this, "cuDeviceGetName"};
  Function<int*, int, int> device_attribute_{this, "cuDeviceGetAttribute"};
  Function<void**, int> retain_primary_{this, "cuDevicePrimaryCtxRetain"};
  Function<void*, unsigned long long*> context_id_{this, "cuCtxGetId"};
  Function<void**> current_context_{this, "cuCtxGetCurrent"};
  Function<int*> context_device_{this, "cuCtxGetDevice"};
  Function<void*> push_context_{this, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context_{this, "cuCtxPopCurrent_v2"};
  Function<void*, int, int> set_attribute_{this, "cuFuncSetAttribute"};
  Function<const Config*, void*, void**, void**> launch_with_{this, "cuLaunchKernelEx"};
  Function<void*, const void*, size_t> copy_{this, "cuMemcpy"};
  Function<void*, int, void*> pointer_attribute_{this, "cuPointerGetAttribute"};
};

}  // namespace

Backend* open_cuda() { return new Cuda; }

}  // namespace pk::detail
