// A recording libcuda.so.1. Its names, numbers and layouts all come from NVIDIA's header.
#include <cuda.h>

namespace {
using Status = CUresult;
constexpr char devices_setting[] = "STANDIN_CUDA";
constexpr Status invalid_value = CUDA_ERROR_INVALID_VALUE;
constexpr Status invalid_handle = CUDA_ERROR_INVALID_HANDLE;
constexpr Status not_found = CUDA_ERROR_NOT_FOUND;
constexpr Status out_of_memory = CUDA_ERROR_OUT_OF_MEMORY;
constexpr Status cooperative_too_large = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
constexpr Status capture_unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
constexpr Status capture_invalidated = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}  // namespace

#include "model.h"

struct CUctx_st {
  int device;
  uint64_t id;  ///< 0 for a primary context that is not active.
};

namespace {

CUctx_st primaries[64];
uint64_t contexts_made = 0;
thread_local CUcontext stack[16];
thread_local size_t depth = 0;

Current current() {
  return depth ? Current{stack[depth - 1]->device, stack[depth - 1]->id} : Current{-1, 0};
}

int sm_of(int device) { return std::atoi(&machine.targets[device][3]); }

int shared_bytes_of(int device) {
  const int sm = sm_of(device);
  return 1024 * (sm == 80 ? 163 : sm >= 90 && sm < 120 ? 227 : 99);
}

/// For a call that needs `cuInit`, which a forked child can neither inherit nor repeat.
template <class Body>
Status started(const char* function, const char* kind, Body body) {
  return recorded(function, kind, [&](Record& record) {
    return machine.started_by == getpid() ? body(record) : CUDA_ERROR_NOT_INITIALIZED;
  });
}

template <class Body>
Status in_context(const char* function, const char* kind, Body body) {
  return started(function, kind, [&](Record& record) {
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
    return current().context ? body(record) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
}

Kernel& kernel_of(CUfunction function) { return *reinterpret_cast<Kernel*>(function); }

Status checked_launch(Record& record, const Kernel& kernel, const Launch& sizes) {
  if (const Status status = launch(record, kernel, sizes)) return status;
  if (sizes.shared_bytes > static_cast<size_t>(kernel.dynamic_shared_limit)) return invalid_value;
  if (sm_of(current().device) < 90 && (sizes.cluster.volume() > 1 || sizes.dependent)) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const unsigned largest = kernel.allows_large_clusters ? 16 : 8;
  return sizes.cluster.volume() > largest ? CUDA_ERROR_INVALID_CLUSTER_SIZE : ok;
}

}  // namespace

// For cudart.cpp.
extern "C" const void* standin_register_code(const void* wrapper) {
  return register_code("__cudaRegisterFatBinary", wrapper);
}
extern "C" void standin_register_kernel(const void* image, const void* entry, const char* name) {
  register_kernel(image, entry, name);
}
extern "C" CUresult standin_function(CUfunction* function, const void* entry) {
  return in_context("cudaGetFuncBySymbol", "load",
                    [&](Record& record) { return load_registered(record, function, entry); });
}

CUresult cuInit(unsigned flags) {
  return recorded(__func__, "start", [&](Record&) {
    if (flags) return invalid_value;
    if (*setting("STANDIN_CUDA_STUB")) return CUDA_ERROR_STUB_LIBRARY;
    if (machine.targets.empty()) return CUDA_ERROR_NO_DEVICE;
    if (!machine.started_by) machine.started_by = getpid();
    return machine.started_by == getpid() ? ok : CUDA_ERROR_NOT_INITIALIZED;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return recorded(__func__, "query", [&](Record&) {
    const int given = std::atoi(setting("STANDIN_CUDA_VERSION"));
    *version = given ? given : CUDA_VERSION;
    return ok;
  });
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == out_of_memory ? "out of memory" : "the stand-in refuses";
  return ok;
}

CUresult cuDeviceGetCount(int* count) {
  return started(__func__, "query", [&](Record&) { return *count = machine.targets.size(), ok; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return started(__func__, "query", [&](Record&) {
    if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
    std::snprintf(name, size, "NVIDIA stand-in %d", device);
    return ok;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return started(__func__, "query", [&](Record&) {
    if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
    const std::pair<CUdevice_attribute, int> facts[] = {
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, units_of(device)},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, l2_bytes_of(device)},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, sm_of(device) / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, sm_of(device) % 10},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_bytes_of(device)},
    };
    for (const auto& [name, fact] : facts) {
      if (name == attribute) return *value = fact, ok;
    }
    return invalid_value;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return started(__func__, "context", [&](Record& record) {
    record.number("of", device);
    if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
    if (!primaries[device].id) primaries[device] = {device, ++contexts_made};
    *context = &primaries[device];
    return ok;
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return started(__func__, "context", [&](Record&) { return primaries[device].id = 0, ok; });
}

/// cuCtxCreate's parameters differ between CUDA 12 and 13.
extern "C" CUresult standin_push_new_context(CUdevice device) {
  return cuCtxPushCurrent(new CUctx_st{device, ++contexts_made});
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return started(__func__, "query",
                 [&](Record&) { return *context = depth ? stack[depth - 1] : nullptr, ok; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return started(__func__, "query", [&](Record&) {
    if (!context && !depth) return CUDA_ERROR_INVALID_CONTEXT;
    *id = context ? context->id : current().context;
    return *id ? ok : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return in_context(__func__, "query", [&](Record&) { return *device = current().device, ok; });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return started(__func__, "switch", [&](Record&) {
    if (!context || depth == std::size(stack)) return invalid_value;
    stack[depth++] = context;
    return ok;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return started(__func__, "switch", [&](Record&) {
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
    *context = stack[--depth];
    return ok;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context(__func__, "module", [&](Record& r) { return load_module(r, module, image); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context(__func__, "load",
                    [&](Record& record) { return load_by_name(record, function, module, name); });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  return in_context(__func__, "query", [&](Record&) {
    *value = static_shared_bytes();
    return attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? ok : invalid_value;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return in_context(__func__, "opt-in", [&](Record& record) {
    record.number("value", value);
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
      return kernel_of(function).allows_large_clusters = value, ok;
    }
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        value + static_shared_bytes() > shared_bytes_of(current().device)) {
      return invalid_value;
    }
    return kernel_of(function).dynamic_shared_limit = value, ok;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  return in_context(__func__, "query", [&](Record&) {
    const bool fits = shared_bytes <= static_cast<size_t>(kernel_of(function).dynamic_shared_limit);
    return *blocks = fits ? threads_per_unit / threads : 0, ok;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared_bytes, CUstream stream,
                        void** params, void** extra) {
  return in_context(__func__, "launch", [&](Record& record) {
    const Launch sizes{{gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, params};
    return extra ? invalid_value : checked_launch(record, kernel_of(function), sizes);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** params,
                          void** extra) {
  return in_context(__func__, "launch", [&](Record& record) {
    Launch sizes{{config->gridDimX, config->gridDimY, config->gridDimZ},
                 {config->blockDimX, config->blockDimY, config->blockDimZ},
                 config->sharedMemBytes,
                 config->hStream,
                 params};
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      const CUlaunchAttributeID id = config->attrs[i].id;
      const CUlaunchAttributeValue& value = config->attrs[i].value;
      if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
        sizes.cooperative = value.cooperative;
      } else if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
        sizes.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      } else if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
        sizes.dependent = value.programmaticStreamSerializationAllowed;
      } else {
        return invalid_value;
      }
    }
    return extra ? invalid_value : checked_launch(record, kernel_of(function), sizes);
  });
}

#include "cuda_memory.h"
