// One rank's end of a communicator, and one call on it.
#pragma once

#include <algorithm>
#include <mutex>

#include "host/buffer.h"

namespace pk::kernels {

/// An address in a symmetric buffer.
struct Symmetric {
  Peers peers{};
  char* multicast = nullptr;
  uint64_t placement = 0;  ///< The same on all ranks if they mean the same place, and never 0.

  explicit operator bool() const { return placement != 0; }
};

struct Endpoint {
  Endpoint(int rank, int size, double timeout);
  ~Endpoint() { wait_for_device(); }

  /// Empty unless all of the array is in one of this communicator's buffers.
  Symmetric locate(const void* data, int64_t bytes) const;
  /// Raises why a kernel gave up, if one has.
  void raise_fault();
  void check_health() {
    check(is_ready, "the communicator is closed, or comm_connect has not yet returned None");
    raise_fault();
  }

  std::mutex mutex;
  Group group{};
  Rounds rounds;
  Order order;
  std::shared_ptr<Report> report = make_report();
  std::vector<Buffer> buffers;
  Symmetric staging;  ///< Where all-reduce passes on arrays that are not symmetric.
  int64_t staging_bytes = 0;
  /// How many of this rank's blocks may wait for other ranks, and the most that their tiles hold.
  int64_t channels = 0, relay_bytes = 0;
  Nvls nvls = Nvls::none;
  std::vector<int64_t> resident;  ///< The blocks that fill the device, for each of `loaders()`.
  int blocks = 0, warps_per_block = 0;  ///< The caller's choices, or 0.
  bool is_ready = false, is_mid_call = false, has_raised = false;
};

/// Loading a kernel can wait for those that run, which may be waiting for this rank. So all are
/// listed here when the library starts, and loaded when a communicator is set up.
std::vector<int64_t (*)()>& loaders();

template <auto Kernel, int Threads>
inline const size_t loader_index = [] {
  loaders().push_back([] { return resident_blocks<Kernel>(Threads); });
  return loaders().size() - 1;
}();

/// The launches of one call, for which the caller holds the endpoint's mutex.
class Collective {
 public:
  Collective(Endpoint& endpoint, const Call& call);

  /// Starts a kernel that could keep `warps` warps busy, in blocks of at most `Threads`.
  template <auto Kernel, int Threads, class... Argument>
  void launch(int64_t warps, const Argument&... arguments) {
    int64_t per_block = std::clamp<int64_t>(warps, 1, Threads / warp_size);
    if (end_.warps_per_block) per_block = std::min<int64_t>(per_block, end_.warps_per_block);
    const int64_t most = end_.blocks ? end_.blocks : end_.resident[loader_index<Kernel, Threads>];
    const int64_t grid = std::clamp<int64_t>(ceil_div(warps, per_block), 1, most);
    pk::launch<Kernel>({.grid = grid, .block = per_block * warp_size}, arguments...);
    end_.is_mid_call = true;
  }

  /// The most warps that a kernel can be given if it is to run as one block.
  int64_t one_block(int threads) const {
    return std::min(threads / warp_size, end_.warps_per_block ? end_.warps_per_block : threads);
  }

  void finish();

  Group group;

 private:
  Endpoint& end_;
};

/// How many blocks that hold a channel fill the device.
int64_t resident_relays();
/// What the code that runs on this device can have a switch sum, if there is one.
Nvls probe_code();
/// How much of `offered` gives the peer-to-peer result. All ranks call.
Nvls verify_nvls(Endpoint& endpoint, Nvls offered);

}  // namespace pk::kernels
