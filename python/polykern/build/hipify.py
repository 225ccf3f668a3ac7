"""The headers that stand in for CUDA's under HIPIFY. Each includes one of polykern's, or none."""

from pathlib import Path

from polykern.build._util import update

# polykern/hipify.h, which every source gets, already has what these declare.
_COVERED = (
    "cuda cuda_bf16 cuda_fp16 cuda_runtime cuda_runtime_api device_launch_parameters "
    "driver_types vector_functions vector_types"
)
_CUB = {
    "": "cub config util_allocator util_arch util_device util_math util_ptx util_type version",
    "block/block_": "adjacent_difference discontinuity exchange histogram load merge_sort "
    "radix_rank radix_sort reduce scan shuffle store",
    "device/device_": "histogram merge_sort partition radix_sort reduce run_length_encode scan "
    "segmented_radix_sort segmented_reduce segmented_sort select",
    "iterator/": "arg_index_input_iterator counting_input_iterator transform_input_iterator",
    "thread/thread_": "load operators store",
    "warp/warp_": "exchange load merge_sort reduce scan store",
}


def write_headers(folder: Path) -> Path:
    texts = {f"{name}.h": "" for name in _COVERED.split()}
    texts["cuda_fp8.h"] = _include("fp8")
    texts |= {f"{name}.h": _include(name) for name in ("cooperative_groups", "math_constants")}
    for prefix, names in _CUB.items():
        texts |= {f"cub/{prefix}{name}.cuh": _include("cub") for name in names.split()}
    for name, text in texts.items():
        update(folder / name, text)
    return folder


def _include(name: str) -> str:
    return f"#include <polykern/hipify/{name}.h>\n"
