// Telling traces and profilers what runs. While nobody listens, it costs one load.
#pragma once

#include <polykern/caller/device.h>
#include <polykern/caller/trace.h>

#include <atomic>

namespace pk::detail {

extern std::atomic<int> open_traces;
extern std::atomic<bool> ranges_enabled;

inline bool tracing() { return open_traces.load(std::memory_order_relaxed) != 0; }
void record(const LaunchRecord& launch);

/// The kernel's own name, out of the text that a slice has for it.
std::string kernel_name(std::string_view recorded);

/// An NVTX or ROCTX range, if those are enabled.
class Range {
 public:
  Range(Platform platform, const std::string& name) {
    if (ranges_enabled.load(std::memory_order_relaxed)) push(platform, name);
  }
  Range(const Range&) = delete;
  ~Range() {
    if (pop_) pop_();
  }

 private:
  void push(Platform platform, const std::string& name);

  int (*pop_)() = nullptr;
};

}  // namespace pk::detail
