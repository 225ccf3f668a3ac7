// Grids, shared memory, barriers, atomics and waits between blocks, in the vendors' own spelling.
#pragma once

#include <polykern/device.h>
#include <polykern/device/grid.h>
#include <polykern/kernel.h>

__global__ void index_kernel(int* out) {
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  int* row = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + pk::thread_rank());
  __syncthreads();  // The indices must survive a wait.
  row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
  row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
}

/// The shape of `out` is that of the grid, then that of the block, then 6.
void indices(pk::Out<int, 7> out) {
  const auto& n = out.shape();
  pk::launch<index_kernel>({.grid = {n[2], n[1], n[0]}, .block = {n[5], n[4], n[3]}}, out.data());
}
PK_EXPORT(indices, "out");

__global__ void transpose_kernel(pk::In<float, 2> x, pk::Out<float, 2> out) {
  __shared__ alignas(16) float tile[32][33];
  const int top = 32 * blockIdx.y, left = 32 * blockIdx.x, i = threadIdx.y, j = threadIdx.x;
  if (top + i < x.shape(0) && left + j < x.shape(1)) tile[i][j] = x(top + i, left + j);
  __syncthreads();
  if (left + i < x.shape(1) && top + j < x.shape(0)) out(left + i, top + j) = tile[j][i];
}

void transpose(pk::In<float, 2> x, pk::Out<float, 2> out) {
  const pk::Dim grid(pk::ceil_div(x.shape(1), 32), pk::ceil_div(x.shape(0), 32));
  pk::launch<transpose_kernel>({.grid = grid, .block = {32, 32}}, x, out);
}
PK_EXPORT(transpose, "x", "out");

__global__ void reverse_kernel(int* values, int columns) {
  extern __shared__ int row[];
  values += blockIdx.x * columns;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) row[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < columns; i += blockDim.x) values[i] = row[columns - 1 - i];
}

void reverse_rows(pk::InOut<int, 2> x) {
  pk::launch<reverse_kernel>({.grid = x.shape(0), .block = 100, .shared_bytes = 4 * x.shape(1)},
                             x.data(), x.shape(1));
}
PK_EXPORT(reverse_rows, "x");

__global__ void barrier_kernel(int* out, unsigned stay) {
  if (threadIdx.x >= stay) return;
  const int count = __syncthreads_count(threadIdx.x % 3 == 0);
  const int any = __syncthreads_or(threadIdx.x == 70), all = __syncthreads_and(threadIdx.x < 100);
  if (threadIdx.x == 0) out[0] = count, out[1] = any != 0, out[2] = all != 0;
}

/// Of 256 threads, only the first `stay` reach the barriers.
void barrier_votes(pk::Out<int, 1> out, int stay) {
  pk::launch<barrier_kernel>({.block = 256}, out.data(), stay);
}
PK_EXPORT(barrier_votes, "out", "stay");

__global__ void atomic_kernel(const int* x, int* counts, int* results, float* total) {
  __shared__ int local[16];
  if (threadIdx.x < 16) local[threadIdx.x] = 0;
  __syncthreads();
  const int value = x[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&local[value & 15], 1);
  atomicMin(&results[0], value);
  atomicMax(&results[1], value);
  atomicXor(&results[2], value);
  atomicSub(&results[3], value);
  atomicInc(reinterpret_cast<unsigned*>(&results[4]), 999);
  atomicAdd(total, float(value & 15));
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

void atomics(pk::In<int, 1> x, pk::InOut<int, 1> counts, pk::InOut<int, 1> results,
             pk::InOut<float, 1> total) {
  pk::launch<atomic_kernel>({.grid = x.size() / 256, .block = 256}, x.data(), counts.data(),
                            results.data(), total.data());
}
PK_EXPORT(atomics, "x", "counts", "results", "total");

__global__ void lock_kernel(int* lock, volatile int* count) {
  if (pk::lane() != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  const int seen = *count;
  for (int i = 0; i < 20; ++i) __threadfence();  // Long enough for others to get a turn.
  *count = seen + 1;
  __threadfence();
  atomicExch(lock, 0);
}

/// `state` is a lock and a count of the warps that have held it.
void count_under_lock(pk::InOut<int, 1> state, int blocks) {
  pk::launch<lock_kernel>({.grid = blocks, .block = 4 * pk::warp_size}, state.data(),
                          state.data() + 1);
}
PK_EXPORT(count_under_lock, "state", "blocks");

__global__ void rotate_blocks_kernel(int* values, int rounds) {
  const int size = gridDim.x * blockDim.x, at = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < rounds; ++round) {
    const int next = values[(at + blockDim.x) % size];
    pk::grid_sync();
    values[at] = next;
    pk::grid_sync();
  }
}

void rotate_blocks(pk::InOut<int, 2> values, int rounds, bool cooperative) {
  pk::launch<rotate_blocks_kernel>(
      {.grid = values.shape(0), .block = values.shape(1), .cooperative = cooperative},
      values.data(), rounds);
}
PK_EXPORT(rotate_blocks, "values", "rounds", "cooperative=True");

template <class Flag, pk::Scope Among>
__global__ void chain_kernel(int* values, Flag* flags) {
  const unsigned block = blockIdx.x;
  if (block + 1 < gridDim.x) {
    while (pk::load_acquire<Among>(&flags[block + 1]) == 0) {
    }
    values[block] += values[block + 1];
  }
  pk::store_release<Among>(&flags[block], Flag{1} << (8 * sizeof(Flag) - 2));
}

/// Sums from the end. Each block waits for the next, so all have to be resident.
void suffix_sums(pk::InOut<int, 1> values, pk::InOut<pk::OneOf<int32_t, uint64_t>, 1> flags,
                 bool system) {
  const pk::Launch config{.grid = values.size(), .cooperative = true};
  pk::dispatch(flags, [&]<class Flag>() {
    Flag* data = static_cast<Flag*>(flags.data());
    if (system)
      return pk::launch<chain_kernel<Flag, pk::Scope::system>>(config, values.data(), data);
    pk::launch<chain_kernel<Flag, pk::Scope::device>>(config, values.data(), data);
  });
}
PK_EXPORT(suffix_sums, "values", "flags", "system");

__global__ void step_kernel(int* value) {
  pk::allow_next_kernel();
  pk::wait_for_previous_kernel();
  *value = 2 * *value + 1;
}

void dependent_steps(pk::InOut<int, 1> value, int steps) {
  for (int i = 0; i < steps; ++i) pk::launch<step_kernel>({.dependent = true}, value.data());
}
PK_EXPORT(dependent_steps, "value", "steps");

__global__ void intrinsic_kernel(pk::In<uint32_t, 2> x, pk::Out<uint32_t, 2> out) {
  const int t = threadIdx.x;
  const unsigned a = x(t, 0), b = x(t, 1);
  out(t, 0) = __popc(a);
  out(t, 1) = __clz(a);
  out(t, 2) = __ffs(a);
  out(t, 3) = __brev(a);
  out(t, 4) = __byte_perm(a, b, 0x7250);
  out(t, 5) = __funnelshift_r(a, b, t);
  out(t, 6) = __umulhi(a, b);
  out(t, 7) = __float2int_rn(__uint2float_rn(a & 255) / 2);
}

void intrinsics(pk::In<uint32_t, 2> x, pk::Out<uint32_t, 2> out) {
  pk::launch<intrinsic_kernel>({.block = x.shape(0)}, x, out);
}
PK_EXPORT(intrinsics, "x", "out");
