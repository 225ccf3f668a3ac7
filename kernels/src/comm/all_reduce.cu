// all_reduce and barrier: they check their arguments, and launch the steps of an algorithm.
#include <bit>

#include "common/checks.h"
#include "device/relay.h"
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

/// Calls `body<T, Acc>()`, for a type that `widen` gave.
template <class Body>
void dispatch_types(DType dtype, DType accumulate, Body body) {
  dispatch_summand(dtype, [&]<class T>() {
    if (accumulate == dtype_of<T>) return body.template operator()<T, T>();
    if constexpr (sizeof(T) == 1) {
      if (accumulate == dtype_of<half>) return body.template operator()<T, half>();
    }
    body.template operator()<T, float>();
  });
}

/// Calls `body<T, Acc, Nvls>()`.
template <class Body>
void dispatch_call(const Call& call, Body body) {
  dispatch_types(call.dtype, call.accumulate, [&]<class T, class Acc>() {
    if constexpr (Multimem<T, Acc>::exists) {
      if (call.algorithm == Algorithm::nvls) return body.template operator()<T, Acc, true>();
    }
    body.template operator()<T, Acc, false>();
  });
}

void enter(Collective& call, const Copy& staging = {}) {
  call.launch<enter_kernel, copy_threads>(staging.warps(), call.group, staging);
}

void launch_sum(Collective& call, const SumProblem& problem, const Copy& staging = {}) {
  dispatch_call(call.group.call, [&]<class T, class Acc, bool Nvls>() {
    constexpr auto kernel = all_reduce_kernel<T, Acc, Nvls>;
    const int64_t warps = ceil_div((problem.end - problem.begin) * sizeof(T), 16 * warp_size);
    if (call.group.call.algorithm == Algorithm::one_shot &&
        warps <= call.one_block(most_sum_threads)) {
      return call.launch<kernel, most_sum_threads>(warps, call.group, problem, true, staging);
    }
    enter(call, staging);
    call.launch<kernel, sum_threads>(warps, call.group, problem, false, staging);
  });
}

/// The size of a rank's slice of `bytes`. No cache line is then written by two ranks.
int64_t slice_of(int64_t bytes, int64_t slices) { return 128 * ceil_div(bytes, 128 * slices); }

/// Each rank sums all the inputs, which pass through the staging buffer unless they are symmetric.
void one_shot(Collective& call, const Endpoint& end, const Symmetric& input, const char* x,
              char* out) {
  const int64_t item = size_of(call.group.call.dtype), bytes = call.group.call.size * item;
  int64_t done = 0;
  do {  // An empty array meets the other ranks too, as they may disagree on its size.
    const int64_t piece = input ? bytes : std::min(end.staging_bytes, bytes - done);
    launch_sum(call,
               {.inputs = (input ? input : end.staging).peers,
                .outputs = {{out + done}},
                .output_count = 1,
                .own_output = out + done,
                .end = piece / item,
                .total = piece / item},
               {x + done, end.staging.peers.addresses[call.group.rank], input ? 0 : piece});
    done += piece;
  } while (done < bytes);
}

/// Each rank sums a slice of the symmetric inputs into all the symmetric outputs.
void in_slices(Collective& call, const Symmetric& input, const Symmetric& output) {
  const Group& group = call.group;
  const int64_t item = size_of(group.call.dtype), total = group.call.size;
  const int64_t slice = slice_of(total * item, group.size) / item;
  launch_sum(call, {.inputs = input.peers,
                    .outputs = output.peers,
                    .output_count = group.size,
                    .own_output = output.peers.addresses[group.rank],
                    .multicast_input = input.multicast,
                    .multicast_output = output.multicast,
                    .begin = std::min(group.rank * slice, total),
                    .end = std::min((group.rank + 1) * slice, total),
                    .total = total});
}

/// The same for ordinary arrays. All ranks must come to the same channels and slices.
void relay(Collective& call, const Endpoint& end, const void* x, void* out) {
  const int64_t ranks = call.group.size;
  const int64_t bytes = call.group.call.size * size_of(call.group.call.dtype);
  const int64_t room = std::min(end.staging_bytes / 2, end.relay_bytes) / ranks;
  const int64_t channels = std::clamp<int64_t>(room / 512, 1, end.channels);
  const int64_t slice = std::clamp<int64_t>(slice_of(bytes, ranks * channels), 16,
                                            std::bit_floor<uint64_t>(room / channels));
  const RelayProblem problem{.x = static_cast<const uint8_t*>(x),
                             .out = static_cast<uint8_t*>(out),
                             .staging = end.staging.peers,
                             .multicast = end.staging.multicast,
                             .bytes = bytes,
                             .wide_bytes = aligned(16, x, out) ? bytes / 16 * 16 : 0,
                             .slice = static_cast<unsigned>(slice),
                             .channels = static_cast<unsigned>(channels)};
  enter(call);
  dispatch_call(call.group.call, [&]<class T, class Acc, bool Nvls>() {
    call.launch<relay_kernel<T, Acc, Nvls>, relay_threads>(channels * relay_threads / warp_size,
                                                           call.group, problem);
  });
}

/// Where an array is used as it stands, or nothing if it has to pass through the staging buffer.
Symmetric in_place(const Endpoint& end, const void* data, int64_t bytes, Algorithm algorithm) {
  const Symmetric found = bytes && aligned(16, data) ? end.locate(data, bytes) : Symmetric{};
  return algorithm != Algorithm::nvls || found.multicast ? found : Symmetric{};
}

void run(Endpoint& end, const void* x, void* out, int64_t bytes, DType dtype, Plan plan) {
  const bool is_one_shot = plan.algorithm == Algorithm::one_shot;
  // In a one-shot, a rank writes only its own output, and while the others still read its input.
  const Symmetric input =
      is_one_shot && x == out ? Symmetric{} : in_place(end, x, bytes, plan.algorithm);
  const Symmetric output = is_one_shot ? Symmetric{} : in_place(end, out, bytes, plan.algorithm);
  Collective call(end, {.operation = Operation::all_reduce,
                        .algorithm = plan.algorithm,
                        .dtype = dtype,
                        .accumulate = plan.accumulate,
                        .size = bytes / static_cast<int64_t>(size_of(dtype)),
                        .placement = mix(mix(0, input.placement), output.placement)});
  if (is_one_shot) {
    one_shot(call, end, input, static_cast<const char*>(x), static_cast<char*>(out));
  } else if (input && output) {
    in_slices(call, input, output);
  } else {
    relay(call, end, x, out);
  }
  call.finish();
}

/// Sums 0s and 1s, which every type does exactly in any order. The size leaves a tail. Ordinary and
/// symmetric arrays take different kernels, and the staging buffer serves as a symmetric one.
template <class T>
bool switch_agrees(Endpoint& end, DType accumulate) {
  std::vector<T> terms(std::min<size_t>(4099, end.staging_bytes / sizeof(T) - 1));
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = T(static_cast<float>(mix(mix(1, end.group.rank), i) >> 63));
  }
  const int64_t bytes = terms.size() * sizeof(T);
  const auto sum = [&](Algorithm algorithm, char* memory) {
    std::vector<char> result(bytes);
    transfer(memory, terms.data(), bytes);
    run(end, memory, memory, bytes, dtype_of<T>, {algorithm, accumulate});
    transfer(result.data(), memory, bytes);
    end.check_health();
    return result;
  };
  char* const ordinary = scratch<char>(bytes);
  const auto relayed = sum(Algorithm::nvls, ordinary);
  const auto direct = sum(Algorithm::nvls, end.staging.peers.addresses[end.group.rank]);
  const auto by_peers = sum(Algorithm::two_shot, ordinary);
  return relayed == by_peers && direct == by_peers;
}

}  // namespace

int64_t resident_relays() {
  int64_t least = INT64_MAX;
  for (const DType dtype : summands) {
    for (const DType accumulate : summands) {
      dispatch_types(dtype, accumulate, [&]<class T, class Acc>() {
        least = std::min(least, resident_blocks<relay_kernel<T, Acc, false>>(relay_threads));
      });
    }
  }
  return least;
}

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
  enter(call);
  call.finish();
}
PK_EXPORT(comm_barrier, "communicator", blocking,
          doc("Later work on the stream waits for all ranks' earlier work."));

}  // namespace pk::kernels
