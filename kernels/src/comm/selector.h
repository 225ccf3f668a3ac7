// Which algorithm sums an all-reduce, and in which type.
#pragma once

#include <polykern/kernel.h>

#include "group.h"

namespace pk::kernels {

/// What the ranks' switch can sum: nothing, f32 and the 16-bit types, or FP8 as well.
enum class Nvls { none, basic, fp8 };
PK_ENUM(Nvls, none, basic, fp8);
PK_ENUM(Algorithm, nvls, one_shot, two_shot);

inline constexpr const char* algorithm_names[] = {"nvls", "one_shot", "two_shot"};

struct Plan {
  Algorithm algorithm;
  DType accumulate;
};

inline bool is_fp8(DType dtype) {
  return dtype == dtype_of<fp8_e4m3> || dtype == dtype_of<fp8_e5m2>;
}

/// Whether `wide` holds every value of `narrow`, among the types that an all-reduce has.
inline bool covers(DType wide, DType narrow) {
  const bool is_16_bits = narrow == dtype_of<half> || narrow == dtype_of<bfloat16>;
  return wide == narrow || (wide == dtype_of<half> && is_fp8(narrow)) ||
         (wide == dtype_of<float> && (is_16_bits || is_fp8(narrow)));
}

/// The narrowest type that some algorithm sums `dtype` in, and that is no narrower than `wanted`.
inline DType widen(DType dtype, DType wanted) {
  for (const DType type : {dtype, dtype_of<half>, dtype_of<float>}) {
    if (covers(type, dtype) && covers(type, wanted)) return type;
  }
  throw Error(PK_ARGUMENT_ERROR, "no algorithm accumulates in " + to_string(wanted) +
                                     " or in a wider type; float32 is the widest");
}

/// Peer-to-peer algorithms have every type that `widen` gives.
inline Need supports(Algorithm algorithm, DType dtype, DType accumulate, Nvls nvls) {
  if (algorithm != Algorithm::nvls) return {};
  return need(nvls != Nvls::none, "GPUs with multicast") &&
         need(!is_fp8(dtype) || nvls == Nvls::fp8, "sm_100a or sm_100f code for FP8") &&
         need(!is_fp8(dtype) || accumulate != dtype_of<float>,
              "FP8 to be accumulated in float16 at the widest");
}

/// Without a `wanted` type, each algorithm offers its widest. `variant=` forces an algorithm.
inline Plan select_plan(int64_t bytes, DType dtype, int ranks, std::optional<DType> wanted,
                        Nvls nvls) {
  check(covers(dtype_of<float>, dtype), "expected float32, float16, bfloat16, ", dtype_of<fp8_e4m3>,
        " or ", dtype_of<fp8_e5m2>, ", got ", dtype);
  const DType peers = wanted ? widen(dtype, *wanted) : dtype_of<float>;
  const Plan in_switch{Algorithm::nvls, !wanted && is_fp8(dtype) ? dtype_of<half> : peers};
  const bool is_small = ranks <= 2 || bytes < (ranks <= 4 ? 512 << 10 : 256 << 10);
  const Plan better{is_small ? Algorithm::one_shot : Algorithm::two_shot, peers};
  const Plan worse{is_small ? Algorithm::two_shot : Algorithm::one_shot, peers};
  const auto plans = bytes > 64 << 10 ? std::array{in_switch, better, worse}
                                      : std::array{better, worse, in_switch};

  const auto variant = [&](const Plan& plan) {
    return Variant(algorithm_names[static_cast<int>(plan.algorithm)],
                   supports(plan.algorithm, dtype, plan.accumulate, nvls));
  };
  return plans[choose({variant(plans[0]), variant(plans[1]), variant(plans[2])})];
}

}  // namespace pk::kernels
