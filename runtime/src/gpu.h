// What the CUDA driver and the HIP runtime have in common: most calls differ in name alone.
#pragma once

#include <dlfcn.h>
#include <polykern/error.h>

#include <map>
#include <mutex>

#include "backend.h"

namespace pk::detail {

class Gpu : public Backend {
 public:
  int64_t resident_blocks(const Work& work) override;
  void* allocate(size_t bytes, std::optional<void*> stream) override;
  void release(void* memory, std::optional<void*> stream) override;
  void synchronize() override { synchronize_device_(); }
  void synchronize(void* stream) override { synchronize_stream_(stream); }
  bool capturing(void* stream) override;
  void order(void* stream, void* waiter) override;

 protected:
  /// One of the driver's functions. Calling it throws unless it succeeds.
  template <class... Parameter>
  class Function {
   public:
    Function(Gpu* gpu, const char* name)
        : gpu_(*gpu),
          name_(name),
          address_(reinterpret_cast<int (*)(Parameter...)>(dlsym(gpu->library_, name))) {}

    int status(Parameter... arguments) const {
      const int result = address_ ? address_(arguments...) : absent;
      if (result != 0) gpu_.forget_error();
      return result;
    }
    void operator()(Parameter... arguments) const { gpu_.require(status(arguments...), name_); }

   private:
    Gpu& gpu_;
    const char* name_;
    int (*address_)(Parameter...);
  };

  static constexpr int no_device = 100;
  static constexpr char fork_advice[] =
      "a process that is forked after GPU use cannot use the GPU, so spawn it";

  Gpu(Platform platform, const char* library);

  virtual std::string error_text(int status) = 0;
  /// Follows each call that fails.
  virtual void forget_error() {}
  /// The handle of a kernel that a slice has registered, in the current context.
  virtual void* resolve(const pk_kernel& kernel) = 0;
  /// Lets a kernel use this much dynamic shared memory, where that needs an opt-in.
  virtual void allow_shared(void* /*function*/, int /*bytes*/) {}

  void require(int status, const char* what) {
    if (status != 0) report(status, what);
  }
  void add_device(const pk_device& facts, std::string target, std::string name);
  /// The cached handle, ready for the work's shared memory.
  void* function_for(const Work& work);
  void launch_plain(void* function, const pk_launch& sizes, void** params, void* stream);

 private:
  static constexpr int absent = -1;

  [[noreturn]] void report(int status, const char* what);
  void* prepare(const Work& work);
  const char* pick(const char* cuda, const char* hip) const {
    return platform_ == Platform::cuda ? cuda : hip;
  }

  const Platform platform_;
  void* const library_;
  std::mutex mutex_;
  std::map<std::pair<uint64_t, const void*>, void*> modules_;

  using U = unsigned;
  Function<void*, U, U, U, U, U, U, U, void*, void**, void**> launch_{
      this, pick("cuLaunchKernel", "hipModuleLaunchKernel")};
  Function<int*, void*, int, size_t> occupancy_{
      this, pick("cuOccupancyMaxActiveBlocksPerMultiprocessor",
                 "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor")};
  Function<int*, int, void*> function_attribute_{this,
                                                 pick("cuFuncGetAttribute", "hipFuncGetAttribute")};
  Function<void**, const void*> load_module_{this, pick("cuModuleLoadData", "hipModuleLoadData")};
  Function<void**, void*, const char*> module_function_{
      this, pick("cuModuleGetFunction", "hipModuleGetFunction")};
  Function<void**, size_t> allocate_{this, pick("cuMemAlloc_v2", "hipMalloc")};
  Function<void**, size_t, void*> allocate_on_{this, pick("cuMemAllocAsync", "hipMallocAsync")};
  Function<void*> free_{this, pick("cuMemFree_v2", "hipFree")};
  Function<void*, void*> free_on_{this, pick("cuMemFreeAsync", "hipFreeAsync")};
  Function<> synchronize_device_{this, pick("cuCtxSynchronize", "hipDeviceSynchronize")};
  Function<void*> synchronize_stream_{this, pick("cuStreamSynchronize", "hipStreamSynchronize")};
  Function<void*, int*> is_capturing_{this, pick("cuStreamIsCapturing", "hipStreamIsCapturing")};
  Function<int*> swap_capture_mode_{
      this, pick("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode")};
  Function<void**, U> create_event_{this, pick("cuEventCreate", "hipEventCreateWithFlags")};
  Function<void*, void*> record_event_{this, pick("cuEventRecord", "hipEventRecord")};
  Function<void*, void*, U> wait_event_{this, pick("cuStreamWaitEvent", "hipStreamWaitEvent")};
  Function<void*> destroy_event_{this, pick("cuEventDestroy_v2", "hipEventDestroy")};
};

}  // namespace pk::detail
