// grouped_gemm: checks its arguments, and runs the tile that the selector or the caller chose.
#include <array>

#include "common/checks.h"
#include "launchers.h"
#include "schedule.h"

namespace pk::kernels::gemm {

using Element = OneOf<bfloat16, half, fp8_e4m3, fp8_e5m2>;
using Result = OneOf<bfloat16, half>;
using Offsets = In<Index, 1>;
using Factors = std::optional<In<float>>;

/// Leaves 32-bit indices room to run a tile past the end.
constexpr int64_t size_limit = int64_t{1} << 30;

/// Checks that the operands fit together.
static Extents<any_rank> result_shape(const In<Element, 2>& a, const In<Element>& b,
                                      const Offsets& offsets, Layout layout) {
  check(a.dtype() == b.dtype(), "expected a and b to have one dtype, got ", a.dtype(), " and ",
        b.dtype());
  check(offsets.size() > 0, "expected offsets to have one more entry than there are groups");
  const int64_t groups = offsets.size() - 1;
  if (layout == Layout::tn) {
    check(b.rank() == 2 && b.shape(0) == a.shape(0), "expected b to have the shape (", a.shape(0),
          ", N) for the layout tn, got ", b.shape());
    return {{groups, a.shape(1), b.shape(1)}, 3};
  }
  const bool nt = layout == Layout::nt;
  check(b.rank() == 3 && b.shape(nt ? 2 : 1) == a.shape(1), "expected b to have the shape (G, ",
        nt ? "N, " : "", a.shape(1), nt ? ") for the layout nt" : ", N) for the layout nn",
        ", got ", b.shape());
  check(b.shape(0) == groups, "expected ", b.shape(0) + 1, " offsets for the ", b.shape(0),
        " groups of b, the first group's start and then every group's end, got ", offsets.size());
  return {{a.shape(0), b.shape(nt ? 1 : 2)}, 2};
}

static void set_block_scales(Problem& p, const In<float>& a, const In<float>& b) {
  p.blockwise = true;
  if (p.variable_k()) {
    // Only the device knows how many blocks the groups make, so it stays within those given.
    const int64_t blocks = a.shape(0);
    check_shape("a_scales", a, shape_of(blocks, p.a_columns));
    check_shape("b_scales", b, shape_of(blocks, p.columns));
    p.scale_blocks = static_cast<int>(std::min(blocks, size_limit));
    p.a_scales = {.data = a.data(), .index_stride = 1, .block_stride = p.a_columns};
    p.b_scales = {.data = b.data(), .index_stride = 1, .block_stride = p.columns};
    return;
  }
  const int64_t deep = ceil_div(p.a_columns, scale_block), wide = ceil_div(p.columns, scale_block);
  const bool nt = p.layout == Layout::nt;
  check_shape("a_scales", a, shape_of(p.a_rows, deep));
  check_shape("b_scales", b, nt ? shape_of(p.groups, wide, deep) : shape_of(p.groups, deep, wide));
  p.scale_blocks = static_cast<int>(deep);
  p.a_scales = {.data = a.data(), .index_stride = deep, .block_stride = 1};
  p.b_scales = {.data = b.data(),
                .group_stride = wide * deep,
                .index_stride = nt ? deep : 1,
                .block_stride = nt ? 1 : wide,
                .index_shift = 7};
}

/// The shapes of the scales tell their mode.
static void set_scales(Problem& p, const Factors& a, const Factors& b) {
  if (p.dtype.bits != 8) {
    return check(!a && !b, "expected no scales, as a and b are ", p.dtype);
  }
  check(a && b, "expected a_scales and b_scales, as a and b are ", p.dtype);
  if (a->rank() == 2 && b->rank() == (p.variable_k() ? 2 : 3)) return set_block_scales(p, *a, *b);

  p.a_scales = {.data = a->data(), .index_stride = a->size() != 1};
  p.b_scales = {.data = b->data(), .index_stride = b->size() != 1};
  if (a->size() != 1) {
    check_shape("a_scales", *a, shape_of(p.variable_k() ? p.a_columns : p.a_rows));
  }
  if (b->size() != 1 && p.variable_k()) {
    check_shape("b_scales", *b, shape_of(p.columns));
  } else if (b->size() != 1) {
    check_shape("b_scales", *b, shape_of(p.groups, p.columns));
    p.b_scales.group_stride = p.columns;
  }
}

static Workload workload_of(Layout layout, DType dtype, int64_t groups, int64_t a_rows,
                            int64_t a_columns, int64_t columns, bool blockwise, int units) {
  const int bytes = static_cast<int>(size_of(dtype));
  const int64_t mean = ceil_div(a_rows, std::max<int64_t>(groups, 1));
  return {.groups = groups,
          .m = layout == Layout::tn ? a_columns : mean,
          .n = columns,
          .k = layout == Layout::tn ? mean : a_columns,
          .element_bytes = bytes,
          .variable_k = layout == Layout::tn,
          .blockwise = blockwise,
          .copyable = groups && a_rows && a_columns && a_columns * bytes % 16 == 0 &&
                      columns % 8 == 0 && (bytes == 2 || layout == Layout::nt),
          .units = units};
}

static void choose_and_launch(const Problem& p) {
  static constexpr auto table = table_of(target);
  Workload work = workload_of(p.layout, p.dtype, p.groups, p.a_rows, p.a_columns, p.columns,
                              p.blockwise, device().units);
  work.copyable &= aligned(16, p.a, p.b, p.out);

  // The selector's tile goes first, which makes it the default.
  const size_t best = &select_tile(table, work) - table.data();
  const auto tile_at = [&](size_t i) -> auto& { return table[(best + i) % table.size()]; };
  const auto variants = [&]<size_t... I>(std::index_sequence<I...>) {
    return std::array{Variant(tile_at(I).name, needs_of(tile_at(I), work))...};
  }(std::make_index_sequence<table.size()>());
  const TileChoice& tile = tile_at(choose(variants));

  if (p.out_rows() == 0 || p.columns == 0) return;
  check(Tiling{tile.rows, 64}.most_tiles(p) <= size_limit, "expected at most 2^30 tiles");
  if constexpr (table[0].engine == Engine::pipelined) {
    if (tile.engine == Engine::pipelined) return launch_pipelined(p, tile);
  }
  launch_tiled(p, tile);
}

void grouped_gemm_into(In<Element, 2> a, In<Element> b, Offsets offsets, Out<Result> out,
                       Layout layout, Factors a_scales, Factors b_scales) {
  const auto shape = result_shape(a, b, offsets, layout);
  check_shape("out", out, shape);
  check_apart("out", out, a, b, offsets, a_scales, b_scales);
  const int64_t groups = offsets.size() - 1;
  check(std::max({a.shape(0), a.shape(1), shape[-1], groups}) <= size_limit &&
            (layout != Layout::tn || groups * a.shape(1) <= size_limit),
        "expected at most 2^30 groups, rows and columns, got a of shape ", a.shape(),
        " and a result of shape ", shape);

  Problem problem{.a = a.data(),
                  .b = b.data(),
                  .out = static_cast<uint16_t*>(out.data()),
                  .offsets = offsets,
                  .layout = layout,
                  .dtype = a.dtype(),
                  .groups = static_cast<int>(groups),
                  .a_rows = static_cast<int>(a.shape(0)),
                  .a_columns = static_cast<int>(a.shape(1)),
                  .columns = static_cast<int>(shape[-1]),
                  .half_out = out.dtype() == dtype_of<half>};
  set_scales(problem, a_scales, b_scales);
  choose_and_launch(problem);
}
PK_EXPORT(grouped_gemm_into, "a", "b", "offsets", "out", "layout=nt", "a_scales=None",
          "b_scales=None", doc("grouped_gemm, into an array that the caller provides."));

New<> grouped_gemm(In<Element, 2> a, In<Element> b, Offsets offsets, Layout layout,
                   Factors a_scales, Factors b_scales, std::optional<DType> out_dtype) {
  const DType dtype = out_dtype.value_or(a.dtype().bits == 8 ? dtype_of<bfloat16> : a.dtype());
  check(dtype == dtype_of<bfloat16> || dtype == dtype_of<half>,
        "expected out_dtype to be bfloat16 or float16, got ", dtype);
  const auto out = empty(dtype, result_shape(a, b, offsets, layout));
  grouped_gemm_into(a, b, offsets, Out<Result>(out.array()), layout, a_scales, b_scales);
  return out;
}
PK_EXPORT(grouped_gemm, "a", "b", "offsets", "layout=nt", "a_scales=None", "b_scales=None",
          "out_dtype=None", doc("Multiplies each group's rows of a by that group's part of b."));

const char* grouped_gemm_tile(std::string_view target_name, int units, int groups, int a_rows,
                              int a_columns, int columns, Layout layout, DType dtype,
                              bool blockwise) {
  check(units > 0 && std::min({groups, a_rows, a_columns, columns}) >= 0,
        "expected at least one unit, and no negative size");
  const Workload work =
      workload_of(layout, dtype, groups, a_rows, a_columns, columns, blockwise, units);
  return select_tile(table_of(target_name), work).name;
}
PK_EXPORT(grouped_gemm_tile, "target", "units", "groups", "a_rows", "a_columns", "columns",
          "layout", "dtype", "blockwise",
          doc("The variant that grouped_gemm picks on any target, for aligned arrays."));

}  // namespace pk::kernels::gemm
