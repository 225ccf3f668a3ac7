// The pipelined kernel's plan, and what its producer and its consumers share.
//
// A block's tile is made of strips of 64 columns, one or two for each consumer warpgroup. It
// multiplies transposed: B is the instruction's left operand, whose height is fixed, and A its
// right one, whose size is free. So a tile costs what its own rows cost, however few a group has.
#pragma once

#include "gemm/sm90_ptx.h"
#include "schedule.h"
#include "select.h"

namespace pk::kernels::gemm {

inline constexpr int warpgroup = 128, consumers = 2, producer_warps = 4;
inline constexpr int most_rows = 256, most_stages = 12;
/// TMA moves boxes of 64 lines of 128 bytes. A strip of B is one box for each step.
inline constexpr int box_lines = 64, box_bytes = box_lines * step_bytes;
/// Two strips each halve the loads of A, but leave registers for fewer rows. Such tiles are never
/// chosen for short groups, so those get no code of their own.
template <int Strips>
inline constexpr int most_rows_of = Strips == 1 ? most_rows : 192;
template <int Strips>
inline constexpr int least_rows_of = Strips == 1 ? row_unit : least_wide_rows;

/// What a kernel is compiled for.
template <class T, Layout Form, bool Blockwise = false>
struct Mode {
  using Element = T;
  static constexpr bool fp8 = sizeof(T) == 1, blockwise = Blockwise;
  static constexpr bool a_transposed = Form == Layout::tn, b_transposed = Form != Layout::nt;
  static constexpr int depth = step_bytes / sizeof(T);
  /// A is loaded in multiples of this many rows of the result.
  static constexpr int a_unit = a_transposed ? box_lines : row_unit;
  /// Each consumer's boxes of results. The stages' scales take the place of one.
  static constexpr int out_boxes = Blockwise ? 1 : 2;
  static constexpr int scale_bytes = Blockwise ? most_rows * sizeof(float) : 0;
};

struct Plan {
  CUtensorMap a, a_rest, b, out;  ///< The boxes of `a_rest` have `row_unit` lines.
  Problem problem;
  Tiling tiling;  ///< Of a cluster, whose blocks sit side by side and share A.
  int cluster;
  int strips;  ///< Of a block.
  int stages, stage_bytes;
};

/// A window moves only `count` rows of a matrix, which a map's own bounds could not do for a count
/// that only the device knows. The map's second and third axes both step by a row, and the second
/// is one box long.
///
/// A load starts before that axis, so its first lines are zeros.
__device__ inline Corner load_window(int column, int row, int count) {
  return {column, count - box_lines, row};
}

/// A store may not. It starts part of the way along, in a map that starts a box before the matrix.
/// Such a map would not do for loads, which touch a map's start for each line that they leave out.
__device__ inline Corner store_window(int column, int row, int count) {
  return {column, box_lines - count, row + count};
}

/// Scales of A are kept in an order that gives a consumer's lane its four of each 16 side by side.
__device__ inline int row_of_scale(int position) {
  return (position & ~14) | (position >> 1 & 6) | (position << 2 & 8);
}

__device__ inline int position_of_scale(int row) {
  return (row & ~14) | (row << 1 & 12) | (row >> 2 & 2);
}

/// Whether a tile of this height is multiplied as it stands. Transposed, a lane has to read a block
/// scale for every other sum, which costs more than rounding a nearly full tile up to 128 rows.
template <class M>
__device__ constexpr bool upright(int rows) {
  return M::blockwise && (rows > 192 || (rows > 96 && rows <= 128));
}

/// The consumers take turns at an upright tile's parts, each 64 rows of both strips.
__device__ inline int first_upright_row(int consumer, int part) {
  return box_lines * (consumers * part + consumer);
}

/// The start of shared memory. Boxes of results follow it, and then the stages.
struct Control {
  uint64_t full[most_stages], empty[most_stages];
  Tile tiles[most_stages];  ///< A tile travels with its first step.
  alignas(16) float row_scales[consumers][most_rows];
};

/// A swizzled box starts on a multiple of 1024 bytes.
inline constexpr int boxes_start = ceil_div(sizeof(Control), 1024) * 1024;
template <class M>
inline constexpr int stages_start = boxes_start + consumers * M::out_boxes * box_bytes;

/// One thread's position in the ring of stages. A stage holds any scales, then B, then A.
template <class M>
class Ring {
 public:
  __device__ Ring(const Plan& plan, Control& control) : plan_(plan), control_(control) {}

  __device__ Barrier full() const { return {shared_address(control_.full) + 8 * stage_}; }
  __device__ Barrier empty() const { return {shared_address(control_.empty) + 8 * stage_}; }
  __device__ void wait_until_full() const { full().wait(parity_); }
  __device__ void wait_until_empty() const { empty().wait(parity_ ^ 1); }

  __device__ Tile& tile() const { return control_.tiles[stage_]; }
  __device__ float* scales() const {
    return reinterpret_cast<float*>(reinterpret_cast<char*>(&control_) + start());
  }
  __device__ uint32_t b(int strip) const {
    return shared_address(&control_) + start() + M::scale_bytes + strip * box_bytes;
  }
  __device__ uint32_t a() const { return b(M::fp8 ? consumers : plan_.strips); }

  __device__ void advance() {
    stage_ = stage_ + 1 == plan_.stages ? 0 : stage_ + 1;
    parity_ ^= stage_ == 0;
  }

 private:
  __device__ int start() const { return stages_start<M> + stage_ * plan_.stage_bytes; }

  const Plan& plan_;
  Control& control_;
  int stage_ = 0, parity_ = 0;
};

/// An empty group of `tn` takes a step too, on zeros.
template <class M>
__device__ int steps_of(int depth) {
  return max(1u, (depth + M::depth - 1u) / M::depth);
}

}  // namespace pk::kernels::gemm
