#include "trace.h"

#include <mutex>
#include <set>

#include "text.h"
#include "vendor.h"

namespace pk {
namespace detail {
namespace {

struct Traces {
  std::mutex mutex;
  std::set<std::vector<LaunchRecord>*> open;
};

Traces& traces() {
  static Traces& state = *new Traces;  // A Trace may be a static too.
  return state;
}

struct Marker {
  Marker(const std::string& prefix, std::string library, const char* older) {
    try {
      open_vendor_library(library);
    } catch (const Error&) {
      library = older;
    }
    push = reinterpret_cast<decltype(push)>(vendor_symbol(library, (prefix + "PushA").c_str()));
    pop = reinterpret_cast<decltype(pop)>(vendor_symbol(library, (prefix + "Pop").c_str()));
  }

  int (*push)(const char*);
  int (*pop)();
};

const Marker& marker_for(Platform platform) {
  if (platform == Platform::cuda) {
    static const Marker nvtx("nvtxRange", "libnvtx3interop.so.1", "libnvToolsExt.so.1");
    return nvtx;
  }
  static const Marker roctx("roctxRange", "librocprofiler-sdk-roctx.so", "libroctx64.so");
  return roctx;
}

bool ranges_asked_for() {
  const char* setting = std::getenv("POLYKERN_RANGES");
  const std::string word = normalized(setting ? setting : "");
  return word == "1" || word == "true" || word == "on" || word == "yes";
}

}  // namespace

std::atomic<int> open_traces{0};
std::atomic<bool> ranges_enabled{ranges_asked_for()};

void record(const LaunchRecord& launch) {
  const std::lock_guard lock(traces().mutex);
  for (auto* launches : traces().open) launches->push_back(launch);
}

std::string kernel_name(std::string_view name) {
  // GCC writes `… [with auto Kernel = k<float>; …]`, and clang `… [Kernel = &k]`.
  constexpr std::string_view marker = "Kernel = ";
  const size_t start = name.find(marker);
  if (start == name.npos) return std::string(name);
  name.remove_prefix(start + marker.size());
  consume(name, "&");
  return std::string(name.substr(0, std::min(name.find(';'), name.rfind(']'))));
}

void Range::push(Platform platform, const std::string& name) {
  if (platform == Platform::cpu || name.empty()) return;  // Closing a handle has no name.
  const Marker& marker = marker_for(platform);
  marker.push(name.c_str());
  pop_ = marker.pop;
}

}  // namespace detail

Trace::Trace() {
  const std::lock_guard lock(detail::traces().mutex);
  detail::traces().open.insert(&launches_);
  ++detail::open_traces;
}

Trace::~Trace() {
  const std::lock_guard lock(detail::traces().mutex);
  detail::traces().open.erase(&launches_);
  --detail::open_traces;
}

std::vector<LaunchRecord> Trace::launches() const {
  const std::lock_guard lock(detail::traces().mutex);
  return launches_;
}

void set_ranges(bool enabled) { detail::ranges_enabled = enabled; }

}  // namespace pk
