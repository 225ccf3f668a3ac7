// Seeing what ran.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace pk {

struct LaunchRecord {
  std::string op;
  std::string target;
  std::string variant;  ///< Empty if the op has none.
  /// The variants before the chosen one, each with what it needs.
  std::vector<std::pair<std::string, std::string>> refused;
  std::string kernel;
  std::array<int64_t, 3> grid;
  std::array<int64_t, 3> block;
  int64_t shared_bytes;
};

/// Collects every `pk::launch` of every thread while it lives.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  std::vector<LaunchRecord> launches() const;

 private:
  std::vector<LaunchRecord> launches_;
};

/// Wraps each GPU call in an NVTX or ROCTX range. POLYKERN_RANGES=1 turns this on from the start.
void set_ranges(bool enabled);

}  // namespace pk
