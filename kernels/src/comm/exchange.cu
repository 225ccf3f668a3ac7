// dispatch and combine: they check their arguments and choose their kernels.
#include "common/sums.h"
#include "device/combine.h"
#include "device/dispatch.h"
#include "endpoint.h"

namespace pk::kernels {
namespace {

using Floats = std::optional<In<float, 2>>;
using OutFloats = std::optional<Out<float, 2>>;
using Wire = InOut<OneOf<bfloat16, fp8_e4m3>, 2>;
using WireFloats = std::optional<InOut<float, 2>>;

template <class Array>
auto* data_of(const std::optional<Array>& array) {
  return array ? array->data() : nullptr;
}

/// Finds a call's symmetric arrays on all ranks.
struct Locator {
  template <class Array>
  Peers operator()(const char* name, const Array& array, int64_t rows, int64_t columns) {
    check_shape(name, array, shape_of(rows, columns));
    const Symmetric found = end.locate(array.data(), array.bytes());
    check(found && aligned(16, array.data()), "expected ", name,
          " to be an aligned, symmetric array of this communicator");
    placement = mix(placement, found.placement);
    return found.peers;
  }

  template <class Array>
  Peers operator()(const char* name, const std::optional<Array>& array, int64_t rows,
                   int64_t columns) {
    check(array.has_value() == (columns > 0), "expected ", columns ? "" : "no ", name);
    return array ? (*this)(name, *array, rows, columns) : Peers{};
  }

  const Endpoint& end;
  uint64_t placement = 0;
};

void check_sizes(int64_t capacity, int64_t columns, int64_t top_k) {
  check(top_k >= 1 && top_k <= warp_size, "expected 1 to ", warp_size, " experts per token, got ",
        top_k);
  check(capacity >= 1 && capacity < 1 << 28 && columns >= 1 &&
            capacity * ceil_div(columns, 128) < 1 << 30,
        "expected room for 1 to 2^28 rows and for up to 2^37 elements, got ", capacity, " rows of ",
        columns);
}

template <int Block, bool Wide>
void launch_offer(Collective& call, const OfferProblem& problem) {
  const int64_t row_bytes = problem.y         ? 2 * problem.columns
                            : problem.weights ? 4 * problem.top_k
                                              : 0;
  const int64_t warps = Copy{nullptr, nullptr, problem.given * row_bytes}.warps();
  call.launch<offer_kernel<Block, Wide>, combine_threads>(warps, call.group, problem);
}

void offer(Collective& call, const OfferProblem& problem, int block) {
  if (!block || !problem.y) return launch_offer<0, true>(call, problem);
  const bool wide = problem.columns % 8 == 0 && aligned(16, problem.y);
  if (block == 128)
    return (wide ? launch_offer<128, true> : launch_offer<128, false>)(call, problem);
  (wide ? launch_offer<256, true> : launch_offer<256, false>)(call, problem);
}

template <class T, int TopK = 0, int Block = 0, bool Wide = true>
void launch_combine(Collective& call, const CombineProblem& problem) {
  call.launch<combine_kernel<T, TopK, Block, Wide>, combine_threads>(problem.spans.count,
                                                                     call.group, problem);
}

auto choose_combine(const CombineProblem& problem, int block) {
  const Need wide = need(problem.columns % 8 == 0, "a multiple of 8 columns") &&
                    need(aligned(16, problem.out), "aligned arrays");
  const size_t variant = choose_sum(block, problem.top_k, wide);
  constexpr void (*vec8[])(Collective&, const CombineProblem&) = {
      launch_combine<fp8_e4m3, 8, 128>, launch_combine<fp8_e4m3, 8, 256>,
      launch_combine<fp8_e4m3, 9, 128>, launch_combine<fp8_e4m3, 9, 256>};
  if (variant < std::size(vec8)) return vec8[variant];
  if (block) return wide.unmet ? launch_combine<fp8_e4m3, 0, 0, false> : launch_combine<fp8_e4m3>;
  return wide.unmet ? launch_combine<bfloat16, 0, 0, false> : launch_combine<bfloat16>;
}

}  // namespace

std::tuple<New<int32_t, 3>, New<int32_t, 1>> dispatch_tokens(
    Handle<Endpoint> end, In<void, 2> x, In<Index, 2> experts, int experts_per_rank,
    Out<void, 2> to_x, Out<int32_t, 2> to_experts, Out<int32_t, 2> to_sources, Floats weights,
    OutFloats to_weights, Floats scales, OutFloats to_scales) {
  const int64_t tokens = x.shape(0), capacity = to_x.shape(0), columns = to_x.shape(1);
  const int64_t top_k = to_experts.shape(1), scale_count = to_scales ? to_scales->shape(1) : 0;
  const int ranks = end->group.size;
  check_sizes(capacity, columns, top_k);
  check(experts_per_rank >= 1, "expected at least 1 expert per rank, got ", experts_per_rank);
  check(tokens <= capacity / ranks, "expected at most ", capacity / ranks, " tokens, got ", tokens);
  check(x.dtype() == to_x.dtype(), "expected x to be ", to_x.dtype(), ", got ", x.dtype());
  check(scales.has_value() == to_scales.has_value(), "expected ", scale_count, " scales per token");
  check_shape("x", x, shape_of(tokens, columns));
  check_shape("experts", experts, shape_of(tokens, top_k));
  if (weights) check_shape("weights", *weights, experts.shape());
  if (scales) check_shape("scales", *scales, shape_of(tokens, scale_count));
  const auto check_input = [&](const char* name, const auto& input) {
    check_apart(name, input, to_x, to_experts, to_sources, to_weights, to_scales);
  };
  check_input("x", x);
  check_input("experts", experts);
  if (weights) check_input("weights", *weights);
  if (scales) check_input("scales", *scales);

  const int64_t row_bytes = columns * size_of(x.dtype());
  const Need fits_vec16 = need(row_bytes % 16 == 0, "rows of a multiple of 16 bytes") &&
                          need(aligned(16, x.data()), "aligned arrays");
  const bool wide = choose({{"vec16", fits_vec16}, {"generic"}}) == 0;
  const auto places = empty<int32_t>(tokens, top_k, 2);
  const auto count = empty<int32_t>(1);
  int* const starts = scratch<int>(max_ranks + ranks * tokens);

  const std::lock_guard lock(end->mutex);
  end->check_health();
  Locator locate{*end};
  const SendProblem problem{
      .routes = {experts, static_cast<int>(tokens), static_cast<int>(top_k),
                 static_cast<unsigned>(experts_per_rank), starts + max_ranks, starts, count.data()},
      .spans = Spans(tokens, row_bytes, 16 * warp_size),
      .x = static_cast<const uint8_t*>(x.data()),
      .weights = data_of(weights),
      .scales = data_of(scales),
      .row_bytes = static_cast<unsigned>(row_bytes),
      .scale_count = static_cast<unsigned>(scale_count),
      .capacity = capacity,
      .places = reinterpret_cast<Place*>(places.data()),
      .to_x = locate("to_x", to_x, capacity, columns),
      .to_experts = locate("to_experts", to_experts, capacity, top_k),
      .to_weights = locate("to_weights", to_weights, capacity, weights ? top_k : 0),
      .to_scales = locate("to_scales", to_scales, capacity, scale_count),
      .to_sources = locate("to_sources", to_sources, capacity, 2)};
  Collective call(*end, {.operation = Operation::dispatch,
                         .dtype = x.dtype(),
                         .size = columns,
                         .capacity = capacity,
                         .top_k = top_k,
                         .experts_per_rank = experts_per_rank,
                         .scales = scale_count,
                         .weights = weights ? top_k : 0,
                         .placement = locate.placement});
  call.launch<plan_kernel, most_plan_threads>(
      std::min(ceil_div(tokens, warp_size), call.one_block(most_plan_threads)), call.group,
      problem.routes);
  // A rank with few tokens still has to mark its unused rows.
  const int64_t warps = std::max<int64_t>(problem.spans.count, capacity * top_k / (16 * warp_size));
  if (wide) {
    call.launch<send_kernel<16>, send_threads>(warps, call.group, problem);
  } else {
    call.launch<send_kernel<1>, send_threads>(warps, call.group, problem);
  }
  call.finish();
  return {places, count};
}
PK_EXPORT_AS(dispatch, dispatch_tokens, "communicator", "x", "experts", "experts_per_rank", "to_x",
             "to_experts", "to_sources", "weights=None", "to_weights=None", "scales=None",
             "to_scales=None", blocking,
             doc("Sends each token once to each rank that has one of its experts, into symmetric "
                 "arrays. Returns each slot's rank and row, and the number of rows received."));

void combine_into(Handle<Endpoint> end, In<int32_t, 3> places, In<int32_t, 1> count, Wire wire,
                  Out<bfloat16, 2> out, std::optional<In<bfloat16, 2>> y, WireFloats wire_scales,
                  Floats weights, WireFloats wire_weights, OutFloats out_weights) {
  const int64_t tokens = places.shape(0), top_k = places.shape(1);
  const int64_t capacity = wire.shape(0), columns = wire.shape(1);
  const int block = block_of(wire, wire_scales);
  const int64_t scale_count = block ? ceil_div(columns, block) : 0;
  check_sizes(capacity, columns, top_k);
  check_shape("places", places, shape_of(tokens, top_k, 2));
  check_shape("count", count, shape_of(1));
  check_shape("out", out, shape_of(tokens, columns));
  check_apart("out", out, places, count, wire, y, wire_scales, weights, wire_weights, out_weights);
  check(weights.has_value() == out_weights.has_value(),
        "expected weights and out_weights together");
  int64_t given = capacity;
  if (y) {
    check_shape("y", *y, shape_of(y->shape(0), columns));
    if (block || y->data() != wire.data()) check_apart("y", *y, wire, wire_scales, wire_weights);
    given = std::min(given, y->shape(0));
  }
  if (weights) {
    check_shape("weights", *weights, shape_of(weights->shape(0), top_k));
    check_shape("out_weights", *out_weights, shape_of(tokens, top_k));
    check_apart("out_weights", *out_weights, places, wire, wire_scales, wire_weights);
    given = std::min(given, weights->shape(0));
  }

  const std::lock_guard lock(end->mutex);
  end->check_health();
  Locator locate{*end};
  const CombineProblem problem{
      .spans = Spans(tokens, columns, combine_width * warp_size),
      .places = places.data(),
      .wire = locate("wire", wire, capacity, columns),
      .wire_scales = locate("wire_scales", wire_scales, capacity, scale_count),
      .wire_weights = locate("wire_weights", wire_weights, capacity, weights ? top_k : 0),
      .out = out.data(),
      .out_weights = data_of(out_weights),
      .tokens = tokens,
      .capacity = static_cast<unsigned>(capacity),
      .columns = static_cast<unsigned>(columns),
      .scale_count = static_cast<unsigned>(scale_count),
      .top_k = static_cast<int>(top_k),
      .block_shift = block == 128 ? 7 : 8};
  const auto launch_sum = choose_combine(problem, block);
  Collective call(*end, {.operation = Operation::combine,
                         .dtype = wire.dtype(),
                         .size = columns,
                         .capacity = capacity,
                         .top_k = top_k,
                         .scales = scale_count,
                         .weights = weights ? top_k : 0,
                         .placement = locate.placement});
  offer(call,
        {.count = count.data(),
         .given = given,
         .y = data_of(y) == wire.data() ? nullptr : data_of(y),
         .weights = data_of(weights),
         .wire = wire.data(),
         .wire_scales = data_of(wire_scales),
         .wire_weights = data_of(wire_weights),
         .columns = problem.columns,
         .scale_count = problem.scale_count,
         .top_k = problem.top_k},
        block);
  launch_sum(call, problem);
  call.finish();
}
PK_EXPORT(combine_into, "communicator", "places", "count", "wire", "out", "y=None",
          "wire_scales=None", "weights=None", "wire_weights=None", "out_weights=None", blocking,
          doc("combine, into arrays that the caller provides."));

std::tuple<New<bfloat16, 2>, std::optional<New<float, 2>>> combine(
    Handle<Endpoint> end, In<int32_t, 3> places, In<int32_t, 1> count, Wire wire,
    std::optional<In<bfloat16, 2>> y, WireFloats wire_scales, Floats weights,
    WireFloats wire_weights) {
  const auto out = empty<bfloat16>(places.shape(0), wire.shape(1));
  std::optional<New<float, 2>> out_weights;
  if (weights) out_weights = empty<float>(places.shape(0), places.shape(1));
  combine_into(end, places, count, wire, out, y, wire_scales, weights, wire_weights, out_weights);
  return {out, out_weights};
}
PK_EXPORT(combine, "communicator", "places", "count", "wire", "y=None", "wire_scales=None",
          "weights=None", "wire_weights=None", blocking,
          doc("For each token, the sum of the rows that dispatch's places name. The ranks read "
              "them from the symmetric array wire, into which y is first copied or quantised."));

}  // namespace pk::kernels
