"""Links that tie a binary to one driver, one vendor runtime or one framework release."""

import re
from collections.abc import Iterator

from polykern.build.vendor import LIBRARIES
from polykern.readers import Binary

# Each with a function that gives it away under any file name.
_RUNTIMES = {
    "cuda": "cuInit",
    "cudart": "__cudaRegisterFatBinary",
    "nvidia-ml": "nvmlInit_v2",
    "amdhip64": "__hipRegisterFatBinary",
    "hsa-runtime64": "hsa_init",
}
_ON_TOP = {"nvrtc", "nvJitLink", "hiprtc", *(library.name for library in LIBRARIES)}
# auditwheel renames libcudart.so.12 to libcudart-1a2b3c4d.so.12.
_FILE = re.compile(r"(?:.*[/!])?lib([\w-]+?)(?:-[\da-f]{8})*\.so[.\d]*", re.ASCII)
_NAMESPACES = {
    "PyTorch": "3c10|2at|5torch|6caffe2",
    "TensorFlow": "10tensorflow|3tsl",
    "XLA": "3xla",
    "Paddle": "6paddle|3phi",
}


def problems(binary: Binary) -> Iterator[tuple[str, str]]:
    """Each problem's kind and message."""
    if binary.format not in ("shared object", "executable"):
        return
    symbols = binary.symbols()
    names = {_library(binary.path), _library(binary.soname or "")}
    for runtime, function in _RUNTIMES.items():
        if runtime in names or (function in symbols.defined and not binary.codes):
            yield "bundled", f"a copy of lib{runtime}, which must come from the user's machine"
            return
    linked = [name for name in binary.needed if _library(name) in {*_RUNTIMES, *_ON_TOP}]
    if linked:
        yield "needed", f"does not load without {', '.join(linked)}"
    for runtime, function in _RUNTIMES.items():
        if function in symbols.undefined and not linked:
            yield "needed", f"imports {function}, so it does not load without lib{runtime}"
    for framework, imports in frameworks(binary).items():
        more = f" and {len(imports) - 1} more" if len(imports) > 1 else ""
        message = f"imports {imports[0][:120]}{more}, so it loads with one {framework} release only"
        yield "framework", message


def frameworks(binary: Binary) -> dict[str, list[str]]:
    """The C++ symbols that it imports, by framework. Stable C interfaces do not count."""
    undefined = sorted(binary.symbols().undefined)
    patterns = {name: re.compile(rf"_Z[A-Z]*N[A-Z]*({n})") for name, n in _NAMESPACES.items()}
    found = {name: list(filter(pattern.match, undefined)) for name, pattern in patterns.items()}
    return {name: imports for name, imports in found.items() if imports}


def _library(file: str) -> str | None:
    found = _FILE.fullmatch(file)
    return found[1] if found else None
