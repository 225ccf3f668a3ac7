// The vendors' rules for which code runs where. docs/targets.md states them.
#include "select.h"

#include <fnmatch.h>

#include "text.h"

namespace pk {
namespace detail {
namespace {

constexpr Row rows[] = {
#include "targets.inc"
};

struct CudaTarget {
  bool ptx;
  int sm;
  char suffix;  ///< 'a', 'f' or 0.
};

std::optional<CudaTarget> cuda_target(std::string_view name) {
  const bool ptx = consume(name, "compute_");
  if ((!ptx && !consume(name, "sm_")) || name.empty()) return std::nullopt;
  const char suffix = name.back() == 'a' || name.back() == 'f' ? name.back() : '\0';
  const auto sm = number<int>(name.substr(0, name.size() - (suffix != 0)));
  if (!sm || *sm < 10) return std::nullopt;
  return CudaTarget{ptx, *sm, suffix};
}

bool is_tegra(int sm) {
  // No compiler that polykern drives builds these, but other people's binaries hold them.
  if (sm == 32 || sm == 53 || sm == 62 || sm == 72 || sm == 101) return true;
  const Row* row = row_of(concat("sm_", sm));
  return row && row->tegra;
}

Fit cuda_fit(int device, CudaTarget code) {
  const std::string own = concat("sm_", code.sm);
  if (code.suffix == 'a' && device != code.sm) {
    return {concat("code with the 'a' suffix runs only on ", own)};
  }
  if (code.ptx && !code.suffix) {
    if (device < code.sm) return {concat("this PTX needs ", own, " or newer")};
  } else if (device != code.sm) {
    if (is_tegra(code.sm)) return {concat("this Tegra code runs only on ", own)};
    if (device / 10 != code.sm / 10 || device < code.sm) {
      return {
          concat("it runs only on ", own, " and later GPUs of the ", code.sm / 10, ".x family")};
    }
    if (is_tegra(device)) return {"a Tegra GPU needs its own machine code, or plain PTX"};
  }
  return {"", {!code.ptx, code.sm, code.suffix == 'a' ? 2 : code.suffix == 'f'}};
}

bool is_member(std::string_view processor, std::string_view generic) {
  const Row* row = row_of(generic);
  if (!row) return false;
  const auto patterns = split(row->members, '|');
  return std::any_of(patterns.begin(), patterns.end(), [&](std::string_view pattern) {
    return fnmatch(std::string(pattern).c_str(), std::string(processor).c_str(), 0) == 0;
  });
}

Fit hip_fit(std::string_view device, std::string_view code) {
  if (code == "amdgcnspirv") return {};
  const auto has = split(device, ':'), needs = split(code, ':');
  const bool exact = has[0] == needs[0];
  if (!exact && !is_member(has[0], needs[0])) {
    const bool generic = needs[0].find("-generic") != code.npos;
    return {generic ? concat(has[0], " is not a member of ", needs[0])
                    : concat("it runs only on ", needs[0])};
  }
  for (auto need = needs.begin() + 1; need != needs.end(); ++need) {
    if (std::find(has.begin(), has.end(), *need) != has.end()) continue;
    const std::string_view feature = need->substr(0, need->size() - 1);
    const auto other = std::find_if(has.begin(), has.end(),
                                    [&](std::string_view part) { return consume(part, feature); });
    return {concat("it needs ", *need, ", and the device reports ",
                   other == has.end() ? concat("no ", feature) : std::string(*other))};
  }
  return {"", {exact ? 2 : 1, static_cast<int>(needs.size()), 0}};
}

std::string device_name(std::string_view typed) {
  std::string name = normalized(typed);
  if (!platform_of(name)) {
    fail(PK_ARGUMENT_ERROR, quote(typed), " is not a device's target, such as sm_90 or gfx942");
  }
  return name;
}

}  // namespace

const Row* row_of(std::string_view target) {
  const std::string_view processor = target.substr(0, target.find(':'));
  for (const Row& row : rows) {
    if (row.name == processor) return &row;
  }
  return nullptr;
}

std::optional<Platform> platform_of(std::string_view target) {
  if (cuda_target(target)) return Platform::cuda;
  if (target == "cpu" || target == "cpu:wave64") return Platform::cpu;
  if (target == "amdgcnspirv" || (consume(target, "gfx") && !target.empty())) return Platform::hip;
  return std::nullopt;
}

Fit fit(std::string_view device, std::string_view target) {
  const auto platform = platform_of(target);
  if (!platform) return {"polykern does not know this kind of code"};
  if (platform != platform_of(device)) {
    constexpr const char* homes[] = {"host arrays", "NVIDIA GPUs", "AMD GPUs"};
    return {concat("it is for ", homes[static_cast<int>(*platform)])};
  }
  if (platform == Platform::cpu) return {"", {device == target, 0, 0}};
  if (platform == Platform::hip) return hip_fit(device, target);
  return cuda_fit(cuda_target(device)->sm, *cuda_target(target));
}

}  // namespace detail

std::optional<std::string> select(std::string_view device,
                                  const std::vector<std::string>& available) {
  const std::string name = detail::device_name(device);
  std::optional<std::pair<std::array<int, 3>, std::string>> best;
  for (const std::string& target : available) {
    const detail::Fit fit = detail::fit(name, detail::normalized(target));
    // The name breaks ties, so that the order of `available` never matters.
    if (fit.refusal.empty() && (!best || std::pair(fit.rank, target) > *best)) {
      best = {fit.rank, target};
    }
  }
  return best ? std::optional(best->second) : std::nullopt;
}

std::optional<std::string> refusal(std::string_view device, std::string_view target) {
  std::string why = detail::fit(detail::device_name(device), detail::normalized(target)).refusal;
  return why.empty() ? std::nullopt : std::optional(why);
}

}  // namespace pk
