// AMD GPUs: regions are shared through HIP's IPC handles.
#include <bit>

#include "platform.h"

namespace pk::kernels {

void Region::allocate(size_t at_least) {
  bytes = at_least;
  owner = device().index;
  // Other GPUs' writes do not reach this one's caches.
  void* memory = nullptr;
  check(hipExtMallocWithFlags(&memory, bytes, hipDeviceMallocUncached),
        "allocating symmetric memory");
  data = static_cast<char*>(memory);
  hipIpcMemHandle_t handle;
  check(hipIpcGetMemHandle(&handle, data), "sharing memory");
  ipc = std::bit_cast<decltype(ipc)>(handle);
}

void Region::open() {
  void* memory = nullptr;
  check(hipIpcOpenMemHandle(&memory, std::bit_cast<hipIpcMemHandle_t>(ipc),
                            hipIpcMemLazyEnablePeerAccess),
        "importing another rank's memory");
  data = static_cast<char*>(memory);
  is_imported = true;
}

void Region::admit() const {
  const int other = static_cast<int>(owner);
  if (other == device().index) return;
  const hipError_t status = hipDeviceEnablePeerAccess(other, 0);
  check(status == hipErrorPeerAccessAlreadyEnabled ? hipSuccess : status,
        "getting peer access to a GPU");
  static_cast<void>(hipGetLastError());
}

Region::~Region() {
  if (data) static_cast<void>(is_imported ? hipIpcCloseMemHandle(data) : hipFree(data));
}

}  // namespace pk::kernels
