// The table of targets, and how well code for one fits a device.
#pragma once

#include <polykern/caller/device.h>

#include <array>

namespace pk::detail {

struct Row {
  std::string_view name;
  int warp_size;
  int shared_kib;
  std::string_view fp8;
  bool tegra;
  std::string_view members;
};

/// The row of a target's processor, or null if it is not listed.
const Row* row_of(std::string_view target);

struct Fit {
  std::string refusal;        ///< Empty if the code runs.
  std::array<int, 3> rank{};  ///< Among code that runs, the greatest is the best.
};

/// Both names are normalized.
Fit fit(std::string_view device, std::string_view target);

std::optional<Platform> platform_of(std::string_view target);

}  // namespace pk::detail
