// all_reduce and barrier: they check their arguments, and launch the steps of an algorithm.
#include <cstring>

#include "common/checks.h"
#include "device/all_reduce.h"
#include "endpoint.h"

namespace pk::kernels {
namespace {

constexpr int sum_threads = 256;

constexpr DType summands[] = {dtype_of<float>, dtype_of<half>, dtype_of<bfloat16>,
                              dtype_of<fp8_e4m3>, dtype_of<fp8_e5m2>};

template <class Body>
void dispatch_summand(DType dtype, Body body) {
  dispatch<float, half, bfloat16, fp8_e4m3, fp8_e5m2>(dtype, body);
}

template <class T, class Acc>
void launch_sum(Collective& call, const SumProblem& problem, const Copy& staging) {
  const Algorithm algorithm = call.group.call.algorithm;
  const int64_t warps = ceil_div((problem.end - problem.begin) * sizeof(T), 16 * warp_size);
  constexpr auto from_peers = all_reduce_kernel<T, Acc, false>;
  if (algorithm == Algorithm::one_shot && warps <= call.one_block(most_sum_threads)) {
    return call.launch<from_peers, most_sum_threads>(warps, call.group, problem, true, staging);
  }
  call.launch<enter_kernel, copy_threads>(staging.warps(), call.group, staging);
  if constexpr (Multimem<T, Acc>::exists) {
    if (algorithm == Algorithm::nvls) {
      constexpr auto in_switch = all_reduce_kernel<T, Acc, true>;
      return call.launch<in_switch, sum_threads>(warps, call.group, problem, false, staging);
    }
  }
  call.launch<from_peers, sum_threads>(warps, call.group, problem, false, staging);
}

void launch_sum(Collective& call, const SumProblem& problem, const Copy& staging) {
  const DType accumulate = call.group.call.accumulate;
  dispatch_summand(call.group.call.dtype, [&]<class T>() {
    if (accumulate == dtype_of<T>) return launch_sum<T, T>(call, problem, staging);
    if constexpr (sizeof(T) == 1) {
      if (accumulate == dtype_of<half>) return launch_sum<T, half>(call, problem, staging);
    }
    launch_sum<T, float>(call, problem, staging);
  });
}

/// Where an array is used as it stands, or nothing if it has to pass through the staging buffer.
Symmetric in_place(const Endpoint& end, const void* data, int64_t bytes, Algorithm algorithm) {
  const Symmetric found = bytes && aligned(16, data) ? end.locate(data, bytes) : Symmetric{};
  return algorithm != Algorithm::nvls || found.multicast ? found : Symmetric{};
}

void run(Endpoint& end, const void* x, void* out, int64_t bytes, DType dtype, Plan plan) {
  const bool is_one_shot = plan.algorithm == Algorithm::one_shot;
  const int64_t item = size_of(dtype);
  // In a one-shot, a rank writes only its own output, and while the others still read its input.
  const Symmetric input =
      is_one_shot && x == out ? Symmetric{} : in_place(end, x, bytes, plan.algorithm);
  const Symmetric output = is_one_shot ? Symmetric{} : in_place(end, out, bytes, plan.algorithm);
  const bool stages_output = !is_one_shot && !output;
  const bool sends_sums = output || plan.algorithm == Algorithm::nvls;
  const int64_t most = input && !stages_output ? bytes : end.staging_bytes;

  Collective call(end, {.operation = Operation::all_reduce,
                        .algorithm = plan.algorithm,
                        .dtype = dtype,
                        .accumulate = plan.accumulate,
                        .size = bytes / item,
                        .placement = mix(mix(0, input.placement), output.placement)});
  const int rank = end.group.rank, ranks = end.group.size;
  char* const staging = end.staging.peers.addresses[rank];
  int64_t done = 0;
  do {  // An empty array meets the other ranks too, as they may disagree on its size.
    const int64_t piece = std::min(most, bytes - done);
    const char* own_input = static_cast<const char*>(x) + done;
    char* own_output = static_cast<char*>(out) + done;
    const Symmetric from = input ? end.locate(own_input, piece) : end.staging;
    const Symmetric to = output ? end.locate(own_output, piece) : end.staging;
    const int64_t slice = 16 * ceil_div(piece, 16 * ranks);
    char* const own_sums = stages_output ? staging : own_output;
    launch_sum(call,
               {.inputs = from.peers,
                .outputs = sends_sums ? to.peers : Peers{{own_sums}},
                .output_count = sends_sums ? ranks : 1,
                .own_output = own_sums,
                .multicast_input = from.multicast,
                .multicast_output = to.multicast,
                .begin = is_one_shot ? 0 : std::min(rank * slice, piece) / item,
                .end = (is_one_shot ? piece : std::min((rank + 1) * slice, piece)) / item,
                .total = piece / item},
               {own_input, staging, input ? 0 : piece});
    if (stages_output) {
      GatherProblem gather{to.peers, reinterpret_cast<uint8_t*>(own_output), slice, piece,
                           uint8_t(PK_FP8_FNUZ && item == 1 ? 0x80 : 0xff)};
      if (sends_sums) std::ranges::fill(gather.sources.addresses, staging);
      call.launch<gather_kernel, copy_threads>(ceil_div(slice, 16 * warp_size), call.group, gather);
    }
    done += piece;
  } while (done < bytes);
  call.finish();
}

/// Sums 0s and 1s, which every type does exactly in any order. The size leaves a tail.
template <class T>
bool switch_agrees(Endpoint& end, DType accumulate) {
  std::vector<T> terms(4099), by_switch(terms.size()), by_peers(terms.size());
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = T(static_cast<float>(mix(mix(1, end.group.rank), i) >> 63));
  }
  const int64_t bytes = terms.size() * sizeof(T);
  char* memory = scratch<char>(bytes);
  const auto sum = [&](Algorithm algorithm, std::vector<T>& result) {
    transfer(memory, terms.data(), bytes);
    run(end, memory, memory, bytes, dtype_of<T>, {algorithm, accumulate});
    transfer(result.data(), memory, bytes);
    end.check_health();
  };
  sum(Algorithm::nvls, by_switch);
  sum(Algorithm::two_shot, by_peers);
  return std::memcmp(by_switch.data(), by_peers.data(), bytes) == 0;
}

}  // namespace

Nvls probe_code() {
  if (!Multimem<float, float>::exists) return Nvls::none;
  int has_fp8 = 0;
  int* answer = scratch<int>(1);
  launch<probe_kernel>({}, answer);
  transfer(&has_fp8, answer, sizeof has_fp8);
  return has_fp8 && Multimem<fp8_e4m3, half>::exists ? Nvls::fp8 : Nvls::basic;
}

Nvls verify_nvls(Endpoint& end, Nvls offered) {
  Nvls verified = offered;
  for (const DType dtype : summands) {
    for (const DType accumulate : summands) {
      // Every rank makes the same calls, whatever it has found so far.
      if (widen(dtype, accumulate) != accumulate) continue;
      if (supports(Algorithm::nvls, dtype, accumulate, offered).unmet) continue;
      dispatch_summand(dtype, [&]<class T>() {
        if (switch_agrees<T>(end, accumulate)) return;
        verified = std::min(verified, is_fp8(dtype) ? Nvls::basic : Nvls::none);
      });
    }
  }
  return verified;
}

void all_reduce_into(Handle<Endpoint> end, In<> x, Out<> out, std::optional<DType> accumulate) {
  check(out.dtype() == x.dtype(), "expected out to be ", x.dtype(), " as x is, got ", out.dtype());
  check_shape("out", out, x.shape());
  if (out.data() != x.data()) check_apart("out", out, x);
  const Plan plan = select_plan(x.bytes(), x.dtype(), end->group.size, accumulate, end->nvls);
  const std::lock_guard lock(end->mutex);
  run(*end, x.data(), out.data(), x.bytes(), x.dtype(), plan);
}
PK_EXPORT(all_reduce_into, "communicator", "x", "out", "accumulate=None", blocking,
          doc("all_reduce, into an array that the caller provides. It may be x."));

New<> all_reduce(Handle<Endpoint> end, In<> x, std::optional<DType> accumulate) {
  const New<> out = empty_like(x);
  all_reduce_into(end, x, out, accumulate);
  return out;
}
PK_EXPORT(all_reduce, "communicator", "x", "accumulate=None", blocking,
          doc("The sum of x over the ranks. The variants are the algorithms."));

std::tuple<Algorithm, DType> select_all_reduce(int64_t bytes, DType dtype, int ranks,
                                               std::optional<DType> accumulate, Nvls nvls) {
  check(bytes >= 0 && ranks >= 1, "expected a size and at least 1 rank, got ", bytes, " and ",
        ranks);
  const Plan plan = select_plan(bytes, dtype, ranks, accumulate, nvls);
  return {plan.algorithm, plan.accumulate};
}
PK_EXPORT(select_all_reduce, "bytes", "dtype", "ranks", "accumulate=None", "nvls=none",
          doc("The algorithm and the accumulation type that all_reduce would use."));

void comm_barrier(Handle<Endpoint> end) {
  const std::lock_guard lock(end->mutex);
  Collective call(*end, {.operation = Operation::barrier});
  call.launch<enter_kernel, copy_threads>(1, call.group, Copy{});
  call.finish();
}
PK_EXPORT(comm_barrier, "communicator", blocking,
          doc("Later work on the stream waits for all ranks' earlier work."));

}  // namespace pk::kernels
