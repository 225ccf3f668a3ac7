// reduce_rows: checks its arguments and chooses a kernel.
#include "common/sums.h"
#include "kernel.h"

namespace pk::kernels {

using Rows = In<OneOf<fp8_e4m3, bfloat16>, 2>;
using Floats = std::optional<In<float, 2>>;

template <class T>
static void launch_generic(const ReduceProblem& problem, bool wide) {
  constexpr int width = 16 / sizeof(T);
  if (!wide) return launch_reduce<T, 3, 8, 0, false>(problem);
  if (problem.columns % width || !aligned(16, problem.q)) return launch_reduce<T, 4, 8>(problem);
  // The smallest batch that takes no more rounds, as its unused slots cost instructions.
  if (problem.slots <= 2) return launch_reduce<T, 2, width>(problem);
  const bool four = ceil_div(problem.slots, 4) == ceil_div(problem.slots, 6);
  four ? launch_reduce<T, 4, width>(problem) : launch_reduce<T, 6, width>(problem);
}

static void choose_and_launch(const ReduceProblem& problem, int block) {
  const Need wide =
      need(problem.columns % 8 == 0, "a multiple of 8 columns") &&
      need(aligned(block ? 8 : 16, problem.q) && aligned(16, problem.out), "aligned arrays");
  const size_t variant = choose_sum(block, problem.slots, wide);
  constexpr void (*vec8[])(const ReduceProblem&) = {
      launch_reduce<fp8_e4m3, 8, 8, 128>, launch_reduce<fp8_e4m3, 8, 8, 256>,
      launch_reduce<fp8_e4m3, 9, 8, 128>, launch_reduce<fp8_e4m3, 9, 8, 256>};
  if (variant < std::size(vec8)) return vec8[variant](problem);
  (block ? launch_generic<fp8_e4m3> : launch_generic<bfloat16>)(problem, !wide.unmet);
}

void reduce_rows_into(Rows q, In<Index, 2> rows, Out<bfloat16, 2> out, Floats scales,
                      Floats weights) {
  const int block = block_of(q, scales);
  const int64_t tokens = rows.shape(0), columns = q.shape(1);
  check_shape("out", out, shape_of(tokens, columns));
  if (weights) check_shape("weights", *weights, rows.shape());
  check_apart("out", out, q, rows, scales, weights);
  check(q.shape(0) <= INT32_MAX && columns <= INT32_MAX && rows.shape(1) <= 1 << 30 &&
            tokens * ceil_div(columns, 8) <= INT32_MAX,
        "expected fewer than 2^31 rows and columns, 2^30 slots and 2^34 results, got q of shape ",
        q.shape(), " and rows of shape ", rows.shape());

  choose_and_launch({.q = q.data(),
                     .scales = scales ? scales->data() : nullptr,
                     .weights = weights ? weights->data() : nullptr,
                     .rows = rows,
                     .out = out.data(),
                     .tokens = tokens,
                     .row_count = static_cast<unsigned>(q.shape(0)),
                     .columns = static_cast<unsigned>(columns),
                     .scales_per_row = static_cast<unsigned>(scales ? scales->shape(1) : 0),
                     .slots = static_cast<int>(rows.shape(1)),
                     .block_shift = block == 128 ? 7 : 8},
                    block);
}
PK_EXPORT(reduce_rows_into, "q", "rows", "out", "scales=None", "weights=None",
          doc("reduce_rows, into an array that the caller provides."));

New<bfloat16, 2> reduce_rows(Rows q, In<Index, 2> rows, Floats scales, Floats weights) {
  const auto out = empty<bfloat16>(rows.shape(0), q.shape(1));
  reduce_rows_into(q, rows, out, scales, weights);
  return out;
}
PK_EXPORT(reduce_rows, "q", "rows", "scales=None", "weights=None",
          doc("For each token t, the sum over j of weights[t, j] times the row rows[t, j] of q."));

}  // namespace pk::kernels
