// The all-reduce of arrays that the other ranks cannot reach. Each block of a channel passes one
// tile after another through a slot of the staging buffer, in step with that channel's blocks on
// the other ranks. So copying overlaps the traffic between ranks, and the slots can stay in the L2.
#pragma once

#include "all_reduce.h"

namespace pk::kernels {

inline constexpr int relay_threads = 512;

struct RelayProblem {
  const uint8_t* x;
  uint8_t* out;
  Peers staging;
  char* multicast;
  int64_t bytes;
  int64_t wide_bytes;  ///< Those of `x` and `out` that can move 16 at a time.
  unsigned slice;      ///< The bytes of a tile that each rank sums.
  unsigned channels;
};

/// One tile. Its slot holds the terms and then the sums, each laid out as the tile is.
class Tile {
 public:
  __device__ Tile(const RelayProblem& p, const Group& group, unsigned channel, int64_t start)
      : p_(p), rank_(group.rank), ranks_(group.size), x_(p.x + start), out_(p.out + start) {
    // Adding a zero that the compiler cannot foresee keeps it from holding every rank's addresses
    // in registers from one tile to the next, where they would not fit.
    slice_ = p.slice + static_cast<unsigned>(start >> 62);
    const int64_t whole = slice_ * ranks_;
    terms_ = 2 * channel * static_cast<unsigned>(whole);
    sums_ = terms_ + static_cast<unsigned>(whole);
    size_ = static_cast<unsigned>(min(p.bytes - start, whole));
    wide_ = static_cast<unsigned>(min(max(p.wide_bytes - start, int64_t{0}), whole));
  }

  /// Between peers, a rank's own slice need not pass through the slot.
  template <bool Nvls>
  __device__ void offer() const {
    move<Nvls, Cache::streaming, Cache::normal>([&](int) { return x_; }, slot(rank_, terms_));
  }

  template <bool Nvls>
  __device__ void collect() const {
    const auto sums = [&](int rank) { return slot(Nvls ? rank_ : rank, sums_); };
    move<Nvls, Cache::normal, Cache::streaming>(sums, out_);
  }

  template <class T, class Acc>
  __device__ void sum_from_peers() const {
    const unsigned end = min((rank_ + 1) * slice_, size_);
    for (unsigned at = rank_ * slice_ + 16 * threadIdx.x; at < end; at += 16 * blockDim.x) {
      const Vec<T, 16 / sizeof(T)> sum = sum_in_rank_order<T, Acc>(ranks_, [&](int rank) {
        const uint8_t* terms = rank == rank_ && at < wide_ ? x_ : slot(rank, terms_);
        return reinterpret_cast<const T*>(terms + at);
      });
      store(reinterpret_cast<T*>(slot(rank_, sums_) + at), sum);
      if (at < wide_) store<Cache::streaming>(reinterpret_cast<T*>(out_ + at), sum);
    }
  }

  template <class T, class Acc>
  __device__ void sum_in_switch() const {
    sum_packets<T, Acc, unsigned>(p_.multicast + terms_, p_.multicast + sums_,
                                  rank_ * slice_ + 16 * threadIdx.x,
                                  min((rank_ + 1) * slice_, size_), 16 * blockDim.x);
  }

 private:
  __device__ uint8_t* slot(int rank, unsigned part) const {
    return p_.staging.at<uint8_t>(rank) + part;
  }

  /// Copies each rank's slice from `from(rank)`, and of its own only the narrow part unless `Nvls`.
  template <bool Nvls, Cache Read, Cache Write, class From>
  __device__ void move(From from, uint8_t* to) const {
    // With a switch the copies are local, and half as many in flight leave it enough registers.
    constexpr int batch = Nvls ? max_ranks / 2 : max_ranks;
    for (unsigned first = 16 * threadIdx.x; first < slice_; first += 16 * blockDim.x) {
      const auto at = [&](int rank) { return rank * slice_ + first; };
      const auto moves = [&](int rank) { return at(rank) < wide_ && (Nvls || rank != rank_); };
#pragma unroll 1
      for (int done = 0; done < max_ranks; done += batch) {
        Vec<uint8_t, 16> parts[batch] = {};
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (moves(done + i)) parts[i] = load<16, Read>(from(done + i) + at(done + i));
        }
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (moves(done + i)) store<Write>(to + at(done + i), parts[i]);
        }
      }
    }
#pragma unroll 1
    for (unsigned at = wide_ + threadIdx.x; at < size_; at += blockDim.x) {
      to[at] = from(static_cast<int>(at / slice_))[at];
    }
  }

  const RelayProblem& p_;
  const int rank_, ranks_;
  const uint8_t* const x_;
  uint8_t* const out_;
  unsigned slice_, terms_, sums_, size_, wide_;
};

/// A block takes adjacent channels, so every rank gets to them in one order whatever its grid.
template <class T, class Acc, bool Nvls>
__global__ void __launch_bounds__(relay_threads, 2)
    relay_kernel(const __grid_constant__ Group group, const __grid_constant__ RelayProblem p) {
  if (as_first_thread(failed(group))) {  // Another block may be giving up just now.
    return poison(reinterpret_cast<T*>(p.out), p.bytes / int64_t{sizeof(T)});
  }
  const int64_t whole = p.slice * group.size;
  const unsigned end = (blockIdx.x + 1) * p.channels / gridDim.x;
  for (unsigned index = blockIdx.x * p.channels / gridDim.x; index < end; ++index) {
    Channel channel(group, index);
    for (int64_t start = index * whole; start < p.bytes; start += p.channels * whole) {
      const Tile tile(p, group, index, start);
      tile.offer<Nvls>();
      if (!channel.meet()) return;
      if constexpr (Nvls) {
        tile.sum_in_switch<T, Acc>();
      } else {
        tile.sum_from_peers<T, Acc>();
      }
      if (!channel.meet()) return;
      tile.collect<Nvls>();
    }
  }
  finish(group);
}

}  // namespace pk::kernels
