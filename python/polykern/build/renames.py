"""Headers that stand in for CUDA's and PyTorch's. Each includes one of polykern's, or none."""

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
_PROFILER = "cuda_profiler_api nvToolsExt nvtx3/nvToolsExt nvtx3/nvToolsExtCudaRt"
_TORCH = (
    "ATen/cuda/CUDAContext ATen/cuda/Exceptions c10/cuda/CUDAException c10/cuda/CUDAStream "
    "c10/util/BFloat16 c10/util/Exception c10/util/Half"
)


def cuda_headers(folder: Path) -> Path:
    """The include folder of HIPIFY."""
    ours = {f"{name}.h": "" for name in _COVERED.split()}
    ours["cuda_fp8.h"] = "hipify/fp8"
    ours |= {f"{name}.h": f"hipify/{name}" for name in ("cooperative_groups", "math_constants")}
    ours |= {f"{name}.h": "hipify/profiler" for name in _PROFILER.split()}
    for prefix, names in _CUB.items():
        ours |= {f"cub/{prefix}{name}.cuh": "hipify/cub" for name in names.split()}
    return _write(folder, ours)


def torch_headers(folder: Path) -> Path:
    """The include folder of TORCH_NAMES."""
    return _write(folder, {f"{name}.h": "torch_names" for name in _TORCH.split()})


def _write(folder: Path, ours: dict[str, str]) -> Path:
    for name, header in ours.items():
        update(folder / name, f"#include <polykern/{header}.h>\n" if header else "")
    return folder
