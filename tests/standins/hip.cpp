// A recording libamdhip64. Its names, numbers and layouts all come from AMD's header.
#include <hip/hip_runtime_api.h>

namespace {
using Status = hipError_t;
constexpr char devices_setting[] = "STANDIN_HIP";
constexpr Status invalid_value = hipErrorInvalidValue;
constexpr Status invalid_handle = hipErrorInvalidHandle;
constexpr Status not_found = hipErrorInvalidDeviceFunction;
constexpr Status out_of_memory = hipErrorOutOfMemory;
constexpr Status cooperative_too_large = hipErrorCooperativeLaunchTooLarge;
constexpr Status capture_unsupported = hipErrorStreamCaptureUnsupported;
constexpr Status capture_invalidated = hipErrorStreamCaptureInvalidated;
}  // namespace

#include "model.h"

namespace {

thread_local int device = 0;
thread_local Status last_error = ok;
thread_local Launch pushed;

Current current() { return {device, static_cast<uint64_t>(device)}; }

bool is(int index, const char* prefix) { return machine.targets[index].rfind(prefix, 0) == 0; }
size_t shared_bytes_of(int index) { return 1024 * (is(index, "gfx950") ? 160 : 64); }

/// Any call starts the runtime. An error stays, for whoever in the process next asks for the last.
template <class Body>
Status started(const char* function, const char* kind, Body body) {
  const Status status = recorded(function, kind, [&](Record& record) {
    if (machine.targets.empty()) return hipErrorNoDevice;
    if (!machine.started_by) machine.started_by = getpid();
    // The real runtime does not check, and a child has none of its parent's queues or threads.
    if (machine.started_by != getpid()) std::abort();
    return body(record);
  });
  if (status != ok) last_error = status;
  return status;
}

Status checked_launch(const char* function, hipFunction_t kernel, const Launch& sizes) {
  return started(function, "launch", [&](Record& record) {
    if (sizes.shared_bytes > shared_bytes_of(device)) return invalid_value;
    // The real runtime leaves the sum to the GPU, whose refusal ends the process.
    if (sizes.shared_bytes + static_shared_bytes() > shared_bytes_of(device)) std::abort();
    return launch(record, *reinterpret_cast<Kernel*>(kernel), sizes);
  });
}

}  // namespace

extern "C" {

const void* __hipRegisterFatBinary(const void* wrapper) { return register_code(__func__, wrapper); }
void __hipUnregisterFatBinary(const void*) { Record(__func__, "unregister"); }
void __hipRegisterVar() {}
void __hipRegisterFunction(const void* image, const void* entry, char*, const char* name) {
  register_kernel(image, entry, name);
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
  pushed = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared, stream, nullptr};
  return ok;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t* stream) {
  *grid = {pushed.grid.x, pushed.grid.y, pushed.grid.z};
  *block = {pushed.block.x, pushed.block.y, pushed.block.z};
  *shared = pushed.shared_bytes;
  *stream = static_cast<hipStream_t>(pushed.stream);
  return ok;
}

hipError_t hipRuntimeGetVersion(int* version) {
  return recorded(__func__, "query", [&](Record&) {
    const int given = std::atoi(setting("STANDIN_HIP_VERSION"));
    return *version = given ? given : HIP_VERSION, ok;
  });
}

hipError_t hipPeekAtLastError() { return last_error; }
hipError_t hipGetLastError() { return std::exchange(last_error, ok); }

const char* hipGetErrorString(hipError_t error) {
  return error == out_of_memory ? "out of memory" : "the stand-in refuses";
}

hipError_t hipGetDeviceCount(int* count) {
  return started(__func__, "start", [&](Record&) { return *count = machine.targets.size(), ok; });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* facts, int index) {
  return started(__func__, "query", [&](Record&) {
    if (!exists(index)) return hipErrorInvalidDevice;
    std::memset(facts, 0x55, sizeof *facts);
    std::snprintf(facts->name, sizeof facts->name, "AMD stand-in %d", index);
    std::strcpy(facts->gcnArchName, machine.targets[index].c_str());
    facts->warpSize = is(index, "gfx9") ? 64 : 32;
    facts->multiProcessorCount = units_of(index);
    facts->l2CacheSize = l2_bytes_of(index);
    facts->sharedMemPerBlock = shared_bytes_of(index);
    return ok;
  });
}

hipError_t hipGetDevice(int* index) {
  return started(__func__, "query", [&](Record&) { return *index = device, ok; });
}

hipError_t hipSetDevice(int index) {
  return started(__func__, "switch", [&](Record&) {
    return exists(index) ? (device = index, ok) : hipErrorInvalidDevice;
  });
}

hipError_t hipGetFuncBySymbol(hipFunction_t* function, const void* entry) {
  return started(__func__, "load", [&](Record& r) { return load_registered(r, function, entry); });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return started(__func__, "module", [&](Record& r) { return load_module(r, module, image); });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return started(__func__, "load",
                 [&](Record& record) { return load_by_name(record, function, module, name); });
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t) {
  return started(__func__, "query", [&](Record&) {
    *value = static_shared_bytes();
    return attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? ok : invalid_value;
  });
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, hipFunction_t,
                                                              int threads, size_t) {
  return started(__func__, "query",
                 [&](Record&) { return *blocks = threads_per_unit / threads, ok; });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz,
                                 unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                 hipStream_t stream, void** params, void** extra) {
  if (extra) return invalid_value;
  return checked_launch(__func__, function, {{gx, gy, gz}, {bx, by, bz}, shared, stream, params});
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned gx, unsigned gy,
                                            unsigned gz, unsigned bx, unsigned by, unsigned bz,
                                            unsigned shared, hipStream_t stream, void** params) {
  Launch sizes{{gx, gy, gz}, {bx, by, bz}, shared, stream, params};
  sizes.cooperative = true;
  return checked_launch(__func__, function, sizes);
}

hipError_t hipLaunchKernel(const void* entry, dim3 grid, dim3 block, void** params, size_t shared,
                           hipStream_t stream) {
  hipFunction_t function = nullptr;
  if (const Status status = hipGetFuncBySymbol(&function, entry)) return status;
  const Launch sizes{{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared, stream, params};
  return checked_launch(__func__, function, sizes);
}

hipError_t hipMalloc(void** pointer, size_t size) {
  return started(__func__, "allocate",
                 [&](Record& r) { return allocate(r, pointer, size, Memory::device); });
}

hipError_t hipMallocAsync(void** pointer, size_t size, hipStream_t stream) {
  return started(__func__, "allocate", [&](Record& record) {
    return allocate(record.address("stream", stream), pointer, size, Memory::pooled);
  });
}

hipError_t hipHostMalloc(void** pointer, size_t size, unsigned) {
  return started(__func__, "allocate",
                 [&](Record& r) { return allocate(r, pointer, size, Memory::pinned); });
}

hipError_t hipFree(void* pointer) {
  return started(__func__, "free", [&](Record& r) { return release(r, pointer, false); });
}

hipError_t hipFreeAsync(void* pointer, hipStream_t stream) {
  return started(__func__, "free",
                 [&](Record& r) { return release(r.address("stream", stream), pointer, true); });
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
  return started(__func__, "copy", [&](Record& record) {
    return kind == hipMemcpyDefault ? copy(record, to, from, size) : invalid_value;
  });
}

hipError_t hipHostGetDevicePointer(void** mapped, void* pointer, unsigned flags) {
  return started(__func__, "query", [&](Record&) {
    return block_at(pointer) && !flags ? (*mapped = pointer, ok) : invalid_value;
  });
}

hipError_t hipDeviceSynchronize() {
  return started(__func__, "synchronize", [](Record&) { return break_captures(); });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return started(__func__, "synchronize", [&](Record& r) { return synchronize(r, stream); });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
  return started(__func__, "capture", [&](Record&) { return begin_capture(stream); });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t*) {
  return started(__func__, "capture", [&](Record&) { return end_capture(stream); });
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* state) {
  return started(__func__, "query", [&](Record&) {
    if (!stream && !machine.captures.empty()) return hipErrorStreamCaptureImplicit;
    const bool is_active = machine.captures.count(stream);
    return *state = is_active ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone, ok;
  });
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return started(__func__, "mode", [&](Record&) {
    const bool was = std::exchange(relaxed_capture, *mode == hipStreamCaptureModeRelaxed);
    return *mode = was ? hipStreamCaptureModeRelaxed : hipStreamCaptureModeGlobal, ok;
  });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return started(__func__, "event", [&](Record& record) {
    return create_event(record, event, flags != hipEventDisableTiming);
  });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return started(__func__, "event", [&](Record&) { return record_event(event, stream); });
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
  return started(__func__, "wait", [&](Record& r) { return wait_for_event(r, stream, event); });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return started(__func__, "event", [&](Record&) { return destroy_event(event); });
}

}  // extern "C"
