// Finding devices.
#include <atomic>
#include <mutex>

#include "backend.h"
#include "text.h"

namespace pk {
namespace detail {
namespace {

constexpr Platform gpu_platforms[] = {Platform::cuda, Platform::hip};

Driver probe(Platform platform) {
  try {
    const Backend& opened = backend(platform);
    const char* vendor = platform == Platform::cuda ? "NVIDIA" : "AMD";
    return {platform, opened.version,
            opened.devices.empty() ? concat("no ", vendor, " GPU is visible") : ""};
  } catch (const Error& error) {
    return {platform, "", error.what()};
  }
}

}  // namespace

Backend& backend(Platform platform) {
  static std::atomic<Backend*> backends[3];
  auto& slot = backends[static_cast<int>(platform)];
  if (Backend* opened = slot.load(std::memory_order_acquire)) return *opened;
  return [&]() __attribute__((cold, noinline)) -> Backend& {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    constexpr Backend* (*open[])() = {open_cpu, open_cuda, open_hip};
    if (!slot) slot = open[static_cast<int>(platform)]();
    return *slot;
  }();
}

Backend& first_with_devices(const std::vector<Platform>& platforms) {
  std::vector<std::string> problems;
  for (Platform platform : platforms) {
    problems.push_back(probe(platform).problem);
    if (problems.back().empty()) return backend(platform);
  }
  fail(PK_DRIVER_ERROR, join(problems, "; "));
}

const Device& device_at(Platform platform, int index) {
  const auto& all = backend(platform).devices;
  if (static_cast<size_t>(index) >= all.size()) {
    fail(PK_DRIVER_ERROR, "there is no device ", platform, ':', index, "; the driver shows ",
         all.size());
  }
  return all[index];
}

const Device& device_of(const pk_array& array) {
  switch (array.memory) {
    case PK_MEMORY_CUDA:
    case PK_MEMORY_MANAGED:
      return device_at(Platform::cuda, array.device);
    case PK_MEMORY_HIP:
      return device_at(Platform::hip, array.device);
    case PK_MEMORY_HOST:
    case PK_MEMORY_CUDA_PINNED:
    case PK_MEMORY_HIP_PINNED:
      return cpu_device();
  }
  fail(PK_ARGUMENT_ERROR, "polykern cannot use an array on DLPack device type ", array.memory);
}

pk_memory memory_of(const Device& device) {
  constexpr pk_memory kinds[] = {PK_MEMORY_HOST, PK_MEMORY_CUDA, PK_MEMORY_HIP};
  return kinds[static_cast<int>(device.platform)];
}

}  // namespace detail

std::string to_string(Platform platform) {
  constexpr const char* names[] = {"cpu", "cuda", "hip"};
  return names[static_cast<int>(platform)];
}

std::string to_string(const Device& device) {
  if (device.platform == Platform::cpu) return "cpu";
  return detail::concat(device.platform, ':', device.index);
}

std::vector<Driver> drivers() {
  return {detail::probe(Platform::cuda), detail::probe(Platform::hip)};
}

std::vector<Device> devices() {
  std::vector<Device> all;
  for (const Driver& driver : drivers()) {
    if (!driver.problem.empty()) continue;
    const auto& found = detail::backend(driver.platform).devices;
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

const Device& cpu_device() { return detail::backend(Platform::cpu).devices[0]; }

const Device& find_device(std::string_view name) {
  using namespace detail;
  const std::string text = normalized(name);
  if (text == "cpu" || text == "cpu:0") return cpu_device();
  const auto parts = split(text, ':');
  const std::string_view kind = parts[0] == "rocm" ? "hip" : parts[0];
  std::vector<Platform> platforms;
  for (Platform platform : gpu_platforms) {
    if (kind == "gpu" || kind == to_string(platform)) platforms.push_back(platform);
  }
  const auto index = number<int>(trimmed(parts.back()));
  if (platforms.empty() || parts.size() != (index ? 2 : 1)) {
    fail(PK_ARGUMENT_ERROR, "expected a device such as cpu, gpu, cuda:0 or hip:1, got ",
         quote(name));
  }
  Backend& found = first_with_devices(platforms);
  return index ? device_at(found.devices[0].platform, *index) : found.current();
}

void synchronize(const Device& device) { detail::DeviceScope(device)->synchronize(); }

}  // namespace pk
