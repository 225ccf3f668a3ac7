// The barriers between ranks. The last block of a kernel to finish meets the other ranks, so one
// warp is all that waits for a late rank: grids need not be resident, nor of one size on all ranks.
#pragma once

#include "../group.h"
#include "signal.h"

namespace pk::kernels {

/// A flag holds the low bits of an epoch, then this bit, then most of the call's digest.
inline constexpr uint64_t gave_up = 1 << 16, epoch_mask = gave_up - 1;

/// Whether an earlier barrier failed. The other ranks' memory is then off limits.
__device__ inline bool failed(const Group& group) { return group.own().failed; }

/// One whole warp calls.
__device__ inline void copy_call(Call& to, const Call& from) {
#pragma unroll 1
  for (unsigned i = lane(); i < sizeof(Call); i += warp_size) {
    reinterpret_cast<char*>(&to)[i] = reinterpret_cast<const char*>(&from)[i];
  }
}

/// Tells the host, and stops this rank for good. One whole warp calls.
__device__ inline void give_up(const Group& group, Fault fault, LaneMask ranks) {
  if (warp_any(lane() == 0 && atomicExch(&group.own().failed, 1u))) return;  // The first tells.
  copy_call(group.report->ours, group.call);
  if (fault == Fault::disagreement) {
    copy_call(group.report->theirs, group.control(first_lane(ranks)).call);
  }
  sync_warp();
  if (lane() == 0) {
    group.report->ranks = static_cast<uint32_t>(ranks);
    store_release<Scope::system>(&group.report->fault, static_cast<uint32_t>(fault));
  }
  // Every rank sees a disagreement for itself. Of other faults, they learn here.
  if (lane() < group.size && fault != Fault::disagreement && fault != Fault::abandoned) {
    for (auto& inbox : group.control(lane()).gates[0].inboxes) post(&inbox[group.rank], gave_up);
  }
  sync_warp();
}

__device__ inline Fault await(const uint64_t* flag, uint64_t expected, uint64_t deadline) {
  for (;;) {
    const uint64_t seen = load_acquire<Scope::system>(flag);
    if (seen == expected) return Fault::none;
    if (seen & gave_up) return Fault::abandoned;
    if (((seen ^ expected) & epoch_mask) == 0) return Fault::disagreement;
    const uint64_t now = now_ns();
    if (now >= deadline) return Fault::timeout;
    rest(flag, seen, deadline - now);
  }
}

/// True once every rank has come to the gate with the same call. One whole warp calls.
__device__ inline bool pass(const Group& group, unsigned gate, uint32_t epoch) {
  Gate& own = group.own().gates[gate];
  const int peer = lane();
  const uint64_t flag = group.digest * 2 * gave_up | (epoch & epoch_mask);
  if (peer < group.size)
    post(&group.control(peer).gates[gate].inboxes[epoch % 2][group.rank], flag);
  if (lane() == 0) own.epoch = epoch;
  const uint64_t deadline = now_ns() + group.patience_ns;
  sync_warp();

  Fault fault = Fault::none;
  if (peer < group.size) fault = await(&own.inboxes[epoch % 2][peer], flag, deadline);
  sync_warp();
  if (!warp_any(fault != Fault::none)) return true;
  // A disagreement can explain a timeout, and a timeout why others gave up.
  const Fault cause = warp_any(fault == Fault::disagreement) ? Fault::disagreement
                      : warp_any(fault == Fault::timeout)    ? Fault::timeout
                                                             : Fault::abandoned;
  give_up(group, cause, ballot(fault == cause));
  return false;
}

/// Returns once every rank has come with the same call, or gives up. One whole warp calls.
__device__ inline void meet(const Group& group) {
  Control& own = group.own();
  const uint32_t epoch = own.gates[0].epoch + 1;
  if (own.failed) return;
  copy_call(own.call, group.call);
  sync_warp();
  pass(group, 0, epoch);
}

/// A later release by one thread of the block then covers what all have written.
__device__ inline void sync_stores() {
#if PK_HIP
  __threadfence_system();  // A block's barrier does not wait for its stores to land.
#endif
  __syncthreads();
}

/// The first thread's value, in all of the block. A barrier must come before the next call.
__device__ inline bool as_first_thread(bool value) {
  __shared__ bool told;
  if (threadIdx.x == 0) told = value;
  __syncthreads();
  return told;
}

/// A barrier between one block of each rank. Waiting holds a whole block's place on the GPU, so a
/// kernel uses it only after a `meet`, and in few enough blocks for those of all ranks to fit.
class Channel {
 public:
  __device__ Channel(const Group& group, unsigned index)
      : group_(group), gate_(1 + index), epoch_(group.own().gates[gate_].epoch) {}

  /// The whole block calls. If it is false, the block must stop.
  __device__ bool meet() {
    sync_stores();
    return as_first_thread(warp_index() == 0 && pass(group_, gate_, ++epoch_));
  }

 private:
  const Group& group_;
  const unsigned gate_;
  uint32_t epoch_;
};

/// Every thread calls this after its work. It is true in one warp, once all that work is visible.
__device__ inline bool finishes_last(const Group& group) {
  sync_stores();
  if (warp_index() != 0) return false;
  if (gridDim.x == 1) return true;
  bool is_last = false;
  if (lane() == 0) {
    __threadfence();  // The last block's release then carries this block's work to the system.
    is_last = atomicInc(&group.own().finished_blocks, gridDim.x - 1) == gridDim.x - 1;
    if (is_last) __threadfence();
  }
  return warp_any(is_last);
}

/// Ends a kernel. What follows it on the stream sees what every rank did up to its own call.
__device__ inline void finish(const Group& group) {
  if (finishes_last(group)) meet(group);
}

}  // namespace pk::kernels
