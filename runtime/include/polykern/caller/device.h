// The machine's devices, and the rule for which code runs on which.
#pragma once

#include <polykern/abi.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pk {
namespace detail {
class Backend;
}

enum class Platform { cpu, cuda, hip };

struct Device : pk_device {
  Platform platform;
  std::string target;  ///< As the driver reports it: sm_90, gfx942:sramecc+:xnack-.
  std::string name;
  std::string fp8;  ///< "ocp", "fnuz", "none", or "unknown" for a processor that is not listed.
  detail::Backend* backend;
};

struct Driver {
  Platform platform;
  std::string version;  ///< Empty if the driver could not be started.
  std::string problem;  ///< Why it offers no device.
};

inline bool operator==(const Device& a, const Device& b) {
  return a.platform == b.platform && a.index == b.index;
}
inline bool operator!=(const Device& a, const Device& b) { return !(a == b); }

std::string to_string(Platform platform);
/// "cpu", "cuda:0" or "hip:1".
std::string to_string(const Device& device);

/// The GPUs of both vendors. A missing driver is no error. This starts the drivers.
std::vector<Device> devices();
std::vector<Driver> drivers();
const Device& cpu_device();
/// "cpu", "cuda:0" or "hip:1". "gpu" is either vendor, and without an index it is the current one.
const Device& find_device(std::string_view name);

/// Waits for all work on the device.
void synchronize(const Device& device);

/// The best of the `available` targets for a device, which is named by its own target.
std::optional<std::string> select(std::string_view device,
                                  const std::vector<std::string>& available);
/// Why code built for `target` does not run on that device, or nothing if it does.
std::optional<std::string> refusal(std::string_view device, std::string_view target);

/// Folders such as Python's site-packages, whose vendor libraries win over the system's.
void set_package_folders(std::vector<std::string> folders);

}  // namespace pk
