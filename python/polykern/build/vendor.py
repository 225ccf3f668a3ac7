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

    def soname_for(self, major: int) -> str:
        if isinstance(self.soname, str):
            return self.soname.format(major=major)
        if major not in self.soname:
            raise BuildError(f"polykern does not know which {self.name} goes with CUDA {major}")
        return self.soname[major]


HIP_RUNTIME = VendorLibrary("amdhip64", "hip", r"(__)?hip[A-Z]", "libamdhip64.so")

# The first match owns a function, so a longer prefix comes before a shorter one.
LIBRARIES = (
    VendorLibrary("cuda", "cuda", r"cu[A-Z]", "libcuda.so.1"),
    VendorLibrary("cublasLt", "cuda", r"cublasLt[A-Z]", "libcublasLt.so.{major}"),
    VendorLibrary("cublas", "cuda", r"cublas[A-Z]", "libcublas.so.{major}"),
    VendorLibrary("cudnn", "cuda", r"cudnn[A-Z]", "libcudnn.so.9"),
    VendorLibrary("cufft", "cuda", r"cufft[A-Z]", {12: "libcufft.so.11", 13: "libcufft.so.12"}),
    VendorLibrary("curand", "cuda", r"curand[A-Z]", "libcurand.so.10"),
    VendorLibrary(
        "cusolver", "cuda", r"cusolver[A-Z]", {12: "libcusolver.so.11", 13: "libcusolver.so.12"}
    ),
    VendorLibrary("cusparse", "cuda", r"cusparse(?!Lt)[A-Z]", "libcusparse.so.12"),
    VendorLibrary("nccl", "cuda", r"nccl[A-Z]", "libnccl.so.2"),
    HIP_RUNTIME,
    VendorLibrary("hipblaslt", "hip", r"hipblasLt[A-Z]", "libhipblaslt.so"),
    VendorLibrary("hipblas", "hip", r"hipblas[A-Z]", "libhipblas.so"),
    VendorLibrary("hipfft", "hip", r"hipfft[A-Z]", "libhipfft.so"),
    VendorLibrary("hiprand", "hip", r"hiprand[A-Z]", "libhiprand.so"),
    VendorLibrary("hipsolver", "hip", r"hipsolver[A-Z]", "libhipsolver.so"),
    VendorLibrary("hipsparse", "hip", r"hipsparse(?!Lt)[A-Z]", "libhipsparse.so"),
    VendorLibrary("rocblas", "hip", r"rocblas_", "librocblas.so"),
    VendorLibrary("rccl", "hip", r"nccl[A-Z]", "librccl.so"),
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
