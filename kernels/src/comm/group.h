// What the ranks of a communicator share, as both the host code and the kernels see it.
#pragma once

#include <polykern/dtype.h>

#include <array>

namespace pk::kernels {

inline constexpr int max_ranks = 8, max_channels = 255;

/// One place in a symmetric buffer, on each rank.
struct Peers {
  template <class T>
  PK_HOST_DEVICE T* at(int rank) const {
    return reinterpret_cast<T*>(addresses[rank]);
  }

  char* addresses[max_ranks];
};

enum class Operation { barrier, all_reduce, dispatch, combine };
enum class Algorithm { nvls, one_shot, two_shot };

/// All that the ranks must agree on in one call.
struct Call {
  Operation operation;
  Algorithm algorithm = {};
  DType dtype = {}, accumulate = {};
  int64_t size = 0;  ///< The elements of an all-reduce, or of a token.
  int64_t capacity = 0, top_k = 0, experts_per_rank = 0, scales = 0, weights = 0;
  uint64_t placement = 0;  ///< A hash of where the symmetric arrays are.
};

constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15 + 1;
  return hash ^ hash >> 29;
}

enum class Fault : uint32_t { none, timeout, abandoned, disagreement, too_few_rows };

/// Why a kernel gave up. It is in host memory, so that a call can look without waiting.
struct Report {
  uint32_t fault;
  uint32_t ranks;  ///< A bit for each rank at fault.
  Call ours, theirs;
};

/// Where one warp of each rank meets the others.
struct alignas(128) Gate {
  /// Two sets, for odd and even epochs, as a rank can be one barrier ahead of another.
  uint64_t inboxes[2][max_ranks];
  uint32_t epoch;  ///< Counted on the device, so that a graph can be replayed.
};

/// The head of each rank's first buffer. Only the inboxes are written by other ranks.
struct Control {
  Gate gates[1 + max_channels];  ///< That of whole kernels, and then the channels'.
  uint32_t finished_blocks;
  uint32_t failed;
  int32_t sent[max_ranks];  ///< The rows of this dispatch for each rank.
  Call call;
};

/// The first parameter of every kernel that meets the other ranks.
struct Group {
  PK_HOST_DEVICE Control& control(int of) const { return *controls.at<Control>(of); }
  PK_HOST_DEVICE Control& own() const { return control(rank); }

  Peers controls;
  Report* report;
  int rank, size;
  uint64_t patience_ns;
  uint64_t digest;  ///< Of `call`.
  Call call;
};

}  // namespace pk::kernels
