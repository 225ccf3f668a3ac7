// What CUDA's and HIP's runtimes do alike.
#include "platform.h"

#if PK_CUDA
#define GPU(name) cuda##name
#else
#define GPU(name) hip##name
#endif

namespace pk::kernels {
namespace {

using Event = GPU(Event_t);

bool is_capturing() {
  auto status = GPU(StreamCaptureStatusNone);
  check(GPU(StreamIsCapturing)(stream(), &status), "asking about the stream");
  return status != GPU(StreamCaptureStatusNone);
}

}  // namespace

Order::Order() {
  Event event = nullptr;
  check(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)), "making an event");
  event_ = event;
}

Order::~Order() { static_cast<void>(GPU(EventDestroy)(static_cast<Event>(event_))); }

// A graph's place among the other calls is known only when it is replayed.
void Order::begin() {
  if (stream() == last_ || is_capturing()) return;
  check(GPU(StreamWaitEvent)(stream(), static_cast<Event>(event_), 0), "ordering two streams");
}

void Order::end() {
  if (is_capturing()) return;
  check(GPU(EventRecord)(static_cast<Event>(event_), last_ = stream()), "recording an event");
}

void Order::wait() {
  check(GPU(EventSynchronize)(static_cast<Event>(event_)), "waiting for the last call");
  check(GPU(StreamSynchronize)(stream()), "waiting for the stream");
}

std::array<char, 32> gpu_name() {
  std::array<char, 32> name{};
  check(GPU(DeviceGetPCIBusId)(name.data(), name.size() - 1, device().index), "naming the GPU");
  return name;
}

std::shared_ptr<Report> make_report() {
  void* memory = nullptr;
#if PK_CUDA
  check(cudaMallocHost(&memory, sizeof(Report)), "allocating pinned memory");
  return {new (memory) Report{}, cudaFreeHost};
#else
  check(hipHostMalloc(&memory, sizeof(Report), hipHostMallocCoherent), "allocating pinned memory");
  return {new (memory) Report{}, [](Report* report) { static_cast<void>(hipHostFree(report)); }};
#endif
}

void transfer(void* to, const void* from, size_t bytes) {
  // A copy to pageable memory that waits for the stream would hold up this process's other ranks.
  check(GPU(StreamSynchronize)(stream()), "waiting for the stream");
  check(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), stream()), "copying");
  check(GPU(StreamSynchronize)(stream()), "waiting for a copy");
}

void wait_for_device() noexcept { static_cast<void>(GPU(DeviceSynchronize)()); }

}  // namespace pk::kernels
