// Barriers, clusters and the tensor memory accelerator (TMA), from sm_90 on.
// Shared memory is addressed by 32-bit offsets.
#pragma once

#include <cuda.h>
#include <polykern/device.h>

namespace pk::kernels::gemm {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// True in one lane of a whole warp, always the same one.
__device__ inline bool elect() {
  uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

/// A warpgroup hands registers to the block's others, or takes theirs.
template <int Count>
__device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
__device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// A phase ends when all arrivals, and all the bytes that they announced, have come.
struct Barrier {
  uint32_t address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// A whole warp arrives once, here and, in a cluster of two `blocks`, in the other block too.
  /// With no `blocks`, it does nothing.
  __device__ void arrive_in(int blocks) const {
    asm volatile(
        "{.reg .pred first, here, there; .reg .b32 remote; elect.sync _|first, 0xffffffff;"
        "setp.gt.and.s32 here, %1, 0, first; setp.gt.and.s32 there, %1, 1, first;"
        "@here mbarrier.arrive.shared::cta.b64 _, [%0];"
        "@there mapa.shared::cluster.u32 remote, %0, %2;"
        "@there mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(address),
        "r"(blocks), "r"(~blockIdx.x & (blocks > 1))
        : "memory");
  }
  /// Waits for the end of a phase. A new barrier counts as having ended one of parity 1.
  __device__ void wait(int parity) const {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
        "@!p bra.uni again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Makes new barriers visible to the cluster, once it has synchronised.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
/// A barrier for all threads of the cluster's `blocks`.
__device__ inline void sync_cluster(int blocks) {
  __syncthreads();
  if (blocks > 1)
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// A barrier for the 128 threads of one warpgroup.
__device__ inline void sync_warpgroup(int index) {
  asm volatile("bar.sync %0, 128;" ::"r"(index + 1) : "memory");
}

/// The corner of a box in a tensor map, innermost axis first.
struct Corner {
  int x, y, z;
};

__device__ inline void prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__device__ inline void prefetch_box(const CUtensorMap& map, Corner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(at.x), "r"(at.y), "r"(at.z));
}

__device__ inline void load_box(uint32_t to, const CUtensorMap& map, Corner at, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(done.address)
      : "memory");
}

/// One read of L2 fills the same place, and signals the same barrier, in both blocks of a cluster.
__device__ inline void load_box_for_pair(uint32_t to, const CUtensorMap& map, Corner at,
                                         Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(done.address), "h"(uint16_t{3})
      : "memory");
}

/// Every thread that wrote a box calls this, and then synchronises, before `store_box` reads it.
__device__ inline void publish_box() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void store_box(const CUtensorMap& map, Corner at, uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(from)
      : "memory");
}

/// Waits until at most `Pending` of this thread's stores still read shared memory.
template <int Pending>
__device__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Writes four 8x8 matrices of 16-bit values. Lane `8 * i + r` says where row `r` of matrix `i`
/// goes, after any transposition.
template <bool Transposed>
__device__ void store_matrices(uint32_t to, const Vec<uint32_t, 4>& matrices) {
#define PK_STORE(form)                                                                \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form                                   \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),                       \
               "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3]) \
               : "memory")
  if constexpr (Transposed) {
    PK_STORE(".trans");
  } else {
    PK_STORE("");
  }
#undef PK_STORE
}

}  // namespace pk::kernels::gemm
