// NVTX's ranges and the profiler's switches, which do nothing here. polykern marks each op itself.
#pragma once

inline int nvtxRangePushA(const char*) { return 0; }
inline int nvtxRangePush(const char*) { return 0; }
inline int nvtxRangePop() { return 0; }
inline void nvtxMarkA(const char*) {}
inline void nvtxMark(const char*) {}

#if PK_HIP
inline hipError_t cudaProfilerStart() { return hipSuccess; }
inline hipError_t cudaProfilerStop() { return hipSuccess; }
inline void nvtxNameCudaStreamA(hipStream_t, const char*) {}
inline void nvtxNameCudaEventA(hipEvent_t, const char*) {}
#endif
