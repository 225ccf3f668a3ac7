// Shuffles, votes, reductions and scans. Each op writes one row of `out` per thread.
#pragma once

#include <polykern/device.h>
#include <polykern/kernel.h>

constexpr int threads = 128;

/// Wider than a register, and not a whole number of them.
struct Odd {
  int16_t parts[5];
};

template <int Width>
__global__ void shuffle_kernel(pk::In<int64_t, 1> x, pk::Out<int64_t, 2> out, int operand) {
  const int t = pk::thread_rank();
  out(t, 0) = pk::shuffle<Width>(x[t], operand + t);
  out(t, 1) = pk::shuffle_up<Width>(x[t], operand);
  out(t, 2) = pk::shuffle_down<Width>(x[t], operand);
  out(t, 3) = pk::shuffle_xor<Width>(x[t], operand);
  out(t, 4) = pk::shuffle_xor<Width>(Odd{{0, 1, 2, 3, int16_t(t)}}, operand).parts[4];
}

void shuffles(pk::In<int64_t, 1> x, pk::Out<int64_t, 2> out, int operand, bool segments) {
  const pk::Launch config{.block = {8, 4, threads / 32}};
  if (segments) return pk::launch<shuffle_kernel<8>>(config, x, out, operand);
  pk::launch<shuffle_kernel<pk::warp_size>>(config, x, out, operand);
}
PK_EXPORT(shuffles, "x", "out", "operand", "segments");

__global__ void vote_kernel(pk::In<bool, 1> x, pk::Out<int64_t, 2> out) {
  const int t = threadIdx.x;
  assert(t < x.size());  // It needs no header on any target.
  const pk::LaneMask votes = pk::ballot(x[t]);
  out(t, 0) = votes;
  out(t, 1) = pk::warp_any(x[t]);
  out(t, 2) = pk::warp_all(x[t]);
  out(t, 3) = pk::count_lanes(votes & pk::lower_lanes());
  out(t, 4) = pk::first_lane(votes);
  out(t, 5) = pk::warp_index() * pk::warp_size + pk::lane();
}

void votes(pk::In<bool, 1> x, pk::Out<int64_t, 2> out) {
  pk::launch<vote_kernel>({.block = x.size()}, x, out);
}
PK_EXPORT(votes, "x", "out");

template <class T>
__global__ void reduce_kernel(pk::In<T, 1> x, pk::Out<T, 2> out) {
  const int t = threadIdx.x;
  out(t, 0) = pk::warp_sum(x[t]);
  out(t, 1) = pk::warp_max(x[t]);
  out(t, 2) = pk::warp_min(x[t]);
  out(t, 3) = pk::warp_sum<4>(x[t]);
  out(t, 4) = pk::warp_scan(x[t]);
  out(t, 5) = pk::warp_scan<16>(x[t], pk::Max{});
  out(t, 6) = pk::block_reduce<threads>(x[t]);
  out(t, 7) = pk::block_reduce<threads>(T(2 * x[t]));
  const pk::Scan<T> scan = pk::block_scan<threads>(x[t], 7);
  out(t, 8) = scan.before;
  out(t, 9) = scan.total;
}

void reductions(pk::In<pk::OneOf<int32_t, float, double>, 1> x, pk::Out<void, 2> out) {
  pk::dispatch(x, [&]<class T>() {
    pk::launch<reduce_kernel<T>>({.block = threads}, x.as<T>(), out.as<T>());
  });
}
PK_EXPORT(reductions, "x", "out");

__global__ void rotate_kernel(int* values) {
  __shared__ int stage[threads];
  stage[threadIdx.x] = values[threadIdx.x];
  pk::sync_warp();
  values[threadIdx.x] = stage[threadIdx.x - pk::lane() + (pk::lane() + 1) % pk::warp_size];
}

void rotate_in_warps(pk::InOut<int, 1> values) {
  pk::launch<rotate_kernel>({.block = threads}, values.data());
}
PK_EXPORT(rotate_in_warps, "values");

/// HIP's own calls take no mask, and involve whichever lanes make them.
__global__ void branch_kernel(int64_t* out) {
  const bool chosen = threadIdx.x % 3 == 0;
#if PK_CUDA
  const pk::LaneMask lanes = pk::ballot(chosen);
  if (chosen) out[threadIdx.x] = __ballot_sync(lanes, threadIdx.x % 2);
#else
  if (chosen) out[threadIdx.x] = __ballot(threadIdx.x % 2);
#endif
}

void vote_in_branch(pk::InOut<int64_t, 1> out) {
  pk::launch<branch_kernel>({.block = out.size()}, out.data());
}
PK_EXPORT(vote_in_branch, "out");
