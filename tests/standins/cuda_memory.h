// The part of cuda.cpp for memory, streams and events.
#pragma once

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  return in_context(__func__, "allocate",
                    [&](Record& r) { return allocate(r, pointer, size, Memory::device); });
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t size, CUstream stream) {
  return in_context(__func__, "allocate", [&](Record& record) {
    if (*setting("STANDIN_NO_POOLS")) return CUDA_ERROR_NOT_SUPPORTED;
    return allocate(record.address("stream", stream), pointer, size, Memory::pooled);
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  return started(__func__, "allocate",
                 [&](Record& r) { return allocate(r, pointer, size, Memory::pinned); });
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t size, unsigned) {
  return started(__func__, "allocate",
                 [&](Record& r) { return allocate(r, pointer, size, Memory::managed); });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return in_context(__func__, "free",
                    [&](Record& r) { return release(r, reinterpret_cast<void*>(pointer), false); });
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return in_context(__func__, "free", [&](Record& record) {
    if (*setting("STANDIN_NO_POOLS")) return CUDA_ERROR_NOT_SUPPORTED;
    return release(record.address("stream", stream), reinterpret_cast<void*>(pointer), true);
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return in_context(__func__, "copy", [&](Record& record) {
    return copy(record, reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), size);
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
    return started(__func__, "query", [&](Record&) {
      const Block* block = block_at(reinterpret_cast<void*>(pointer));
      if (!block) return invalid_value;
      return *static_cast<unsigned*>(value) = block->memory == Memory::managed, ok;
    });
  }
  return in_context(__func__, "query", [&](Record&) {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return invalid_value;
    if (!block_at(reinterpret_cast<void*>(pointer))) return invalid_value;
    return *static_cast<CUdeviceptr*>(value) = pointer, ok;
  });
}

CUresult cuCtxSynchronize() {
  return in_context(__func__, "synchronize", [](Record&) { return break_captures(); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context(__func__, "synchronize", [&](Record& r) { return synchronize(r, stream); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return started(__func__, "capture", [&](Record&) { return begin_capture(stream); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph*) {
  return started(__func__, "capture", [&](Record&) { return end_capture(stream); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* state) {
  return in_context(__func__, "query", [&](Record&) {
    if (!stream && !machine.captures.empty()) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const bool is_active = machine.captures.count(stream);
    return *state = is_active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, ok;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return started(__func__, "mode", [&](Record&) {
    const bool was = std::exchange(relaxed_capture, *mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    return *mode = was ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL, ok;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context(__func__, "event", [&](Record& record) {
    return create_event(record, event, flags != CU_EVENT_DISABLE_TIMING);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context(__func__, "event", [&](Record&) { return record_event(event, stream); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return in_context(__func__, "wait", [&](Record& r) { return wait_for_event(r, stream, event); });
}

CUresult cuEventDestroy(CUevent event) {
  return in_context(__func__, "event", [&](Record&) { return destroy_event(event); });
}
