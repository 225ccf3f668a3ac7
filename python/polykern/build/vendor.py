"""The vendors' shared libraries. A slice never links one; it binds to it on first use."""

import difflib
import re
from dataclasses import dataclass

from polykern.errors import BuildError


@dataclass(frozen=True)
class VendorLibrary:
    name: str
    platform: str
    functions: str
    """A pattern for the start of its functions' names."""
    soname: str | dict[int, str]
    """Where it depends on the CUDA major, a soname for each."""
    header: str
    wheel: str = ""
    """The NAME of its wheel, nvidia-NAME."""
    device_header: str = ""
    """What kernels include in place of `header`."""

    def soname_for(self, major: int) -> str:
        if isinstance(self.soname, str):
            return self.soname.format(major=major)
        if major not in self.soname:
            raise BuildError(f"polykern does not know which {self.name} goes with CUDA {major}")
        return self.soname[major]

    def is_in_shared_folder(self, major: int) -> bool:
        """Whether its wheel is one of the CUDA toolkit's, in the layout that began with CUDA 13."""
        return major >= 13 and self.wheel not in ("cudnn", "nccl")

    def package(self, major: int) -> str:
        """What to install for its headers."""
        if not self.wheel:
            return f"{self.name}'s development package"
        if self.is_in_shared_folder(major):
            return f"them with pip install nvidia-{self.wheel}"
        return f"them with pip install nvidia-{self.wheel}-cu{major}"


def _cuda(name: str, functions: str, soname: str | dict[int, str], **other: str) -> VendorLibrary:
    header, wheel = other.get("header", f"{name}.h"), other.get("wheel", name)
    device_header = other.get("device_header", "")
    return VendorLibrary(name, "cuda", functions, soname, header, wheel, device_header)


def _hip(name: str, functions: str, header: str = "") -> VendorLibrary:
    return VendorLibrary(name, "hip", functions, f"lib{name}.so", header or f"{name}/{name}.h")


HIP_RUNTIME = _hip("amdhip64", r"(__)?hip[A-Z]", "hip/hip_runtime_api.h")

# The first match owns a function, so a longer prefix comes before a shorter one.
LIBRARIES = (
    _cuda("cuda", r"cu[A-Z]", "libcuda.so.1", wheel="cuda-runtime"),
    _cuda("cublasLt", r"cublasLt[A-Z]", "libcublasLt.so.{major}", wheel="cublas"),
    _cuda("cublas", r"cublas[A-Z]", "libcublas.so.{major}", header="cublas_v2.h"),
    _cuda("cudnn", r"cudnn[A-Z]", "libcudnn.so.9"),
    _cuda("cufft", r"cufft[A-Z]", {12: "libcufft.so.11", 13: "libcufft.so.12"}),
    _cuda("curand", r"curand[A-Z]", "libcurand.so.10", device_header="curand_kernel.h"),
    _cuda(
        "cusolver",
        r"cusolver[A-Z]",
        {12: "libcusolver.so.11", 13: "libcusolver.so.12"},
        header="cusolverDn.h",
    ),
    _cuda("cusparse", r"cusparse(?!Lt)[A-Z]", "libcusparse.so.12"),
    _cuda("nccl", r"nccl[A-Z]", "libnccl.so.2"),
    _cuda("nvtx", r"nvtx[A-Z]", "libnvtx3interop.so.1", header="nvtx3/nvToolsExt.h"),
    HIP_RUNTIME,
    _hip("hipblaslt", r"hipblasLt[A-Z]"),
    _hip("hipblas", r"hipblas[A-Z]"),
    _hip("hipfft", r"hipfft[A-Z]"),
    _hip("hiprand", r"hiprand[A-Z]"),
    _hip("hipsolver", r"hipsolver[A-Z]"),
    _hip("hipsparse", r"hipsparse(?!Lt)[A-Z]"),
    _hip("rocblas", r"rocblas_"),
    _hip("rccl", r"nccl[A-Z]"),
)


def find_library(name: str) -> VendorLibrary:
    """The library that a user named, as `cublasLt`, `CUBLASLT` or `libcublasLt.so`."""
    by_name = {library.name.lower(): library for library in LIBRARIES}
    key = re.sub(r"^lib|\.so.*", "", name.strip().lower())
    if key not in by_name:
        nearest = by_name[difflib.get_close_matches(key[:64], by_name, n=1, cutoff=0)[0]].name
        known = ", ".join(library.name for library in LIBRARIES)
        raise BuildError(
            f"unknown vendor library {name!r}; did you mean {nearest!r}? polykern knows {known}"
        )
    return by_name[key]


def owner(symbol: str, platform: str) -> VendorLibrary | None:
    """The library that an undefined function comes from, if it is a vendor's."""
    found = [library for library in LIBRARIES if re.match(library.functions, symbol)]
    return next((library for library in found if library.platform == platform), None)
