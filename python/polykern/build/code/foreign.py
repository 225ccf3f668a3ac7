"""What a code object built elsewhere tells about launching its kernels."""

import codecs
import ctypes
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from polykern.errors import BuildError
from polykern.readers import Binary, Kernel, Param, cubin, objects, ptx, scan

_DTYPES = {
    "bool": "bool",
    "signed char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "long long": "int64",
    "unsigned char": "uint8",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "unsigned long": "uint64",
    "unsigned long long": "uint64",
    "float": "float32",
    "double": "float64",
}


@dataclass(frozen=True, kw_only=True)
class Launchable:
    """A kernel, under the name that callers use. The other fields come from Triton's metadata."""

    name: str
    kernel: Kernel
    shared_bytes: int = 0
    cluster: int = 1
    cooperative: bool = False
    dependent: bool = False
    scratch: tuple[int, ...] = ()


@dataclass(frozen=True)
class CodeObject:
    path: Path
    target: str
    driver: int
    data: bytes
    kernels: list[Launchable]


def read(path: Path) -> CodeObject:
    found = []

    def visit(binary: Binary) -> None:
        if binary.format not in ("cubin", "hsaco", "ptx", "bundle") or len(binary.codes) != 1:
            raise BuildError(f"{path} is not one cubin, hsaco or PTX file, for one target")
        (code,) = binary.codes
        kernels = objects.kernels(code)
        if not kernels:
            raise BuildError(f"{path} holds no kernel")
        if code.kind == "cubin":
            typed = {kernel.name: kernel for kernel in ptx.kernels(cubin.source(code.image()))}
            kernels = [_with_params(kernel, typed.get(kernel.name)) for kernel in kernels]
        launchables = [_with_metadata(path, kernel) for kernel in _named(kernels)]
        data = code.image().whole("the code object").removeprefix(codecs.BOM_UTF8)
        driver = objects.provenance([code])[1]
        found.append(CodeObject(path, code.target, driver, data, launchables))

    problems = scan([path], visit)
    if problems or len(found) != 1:
        raise BuildError("\n".join(problems) or f"{path} is not one cubin, hsaco or PTX file")
    return found[0]


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).rstrip("_")
    return name if name.isidentifier() else f"kernel_{name}"


def _with_params(kernel: Kernel, typed: Kernel | None) -> Kernel:
    if typed and [p.size for p in typed.params] == [p.size for p in kernel.params]:
        return replace(kernel, params=typed.params)
    return kernel


def _named(kernels: list[Kernel]) -> list[Launchable]:
    """`ns::scale<float>(…)` is called scale_float. Overloads keep their symbols' names."""
    found = []
    for kernel in kernels:
        name, types = _demangled(kernel.name)
        if len(types) == len(kernel.params):
            kernel = replace(kernel, params=tuple(map(_typed, kernel.params, types)))
        found.append(Launchable(name=identifier(name), kernel=kernel))
    uses = Counter(entry.name for entry in found)
    return [
        replace(entry, name=identifier(entry.kernel.name)) if uses[entry.name] > 1 else entry
        for entry in found
    ]


def _demangled(symbol: str) -> tuple[str, list[str]]:
    """A kernel's name without namespaces, and its parameters' types if the symbol has them."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text = demangle(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    declaration = (text or b"").decode().replace("(anonymous namespace)::", "")
    if not (found := re.fullmatch(r"(?:void )?(?:\w+::)*(.*)\(([^()]*)\)", declaration)):
        return symbol, []
    types = found[2]
    while (plain := re.sub(r"<[^<>]*>", "", types)) != types:
        types = plain
    return found[1], types.split(", ")


def _typed(param: Param, spelling: str) -> Param:
    if pointer := re.fullmatch(r"(.*?)( const)?( volatile)?( AS\d+)?\*", spelling):
        # Kernels take any array's bytes as characters.
        dtype = None if "char" in pointer[1] else _DTYPES.get(pointer[1])
        return replace(param, kind="pointer", dtype=dtype, is_read_only=bool(pointer[2]))
    if dtype := _DTYPES.get(spelling):
        return replace(param, kind="float" if "float" in dtype else "integer", dtype=dtype)
    return replace(param, kind="value")


def _with_metadata(path: Path, entry: Launchable) -> Launchable:
    """Triton keeps the block size and the shared memory in a JSON file beside the object."""
    file = path.with_suffix(".json")
    if not file.exists():
        return entry
    try:
        facts = json.loads(file.read_bytes())
        if facts["name"] != entry.kernel.name:
            raise ValueError(f"it describes {facts['name']}, not {entry.kernel.name}")
        block = (int(facts["num_warps"]) * entry.kernel.warp_size, 1, 1)
        # Since it has had profile scratch, Triton passes both pointers on every platform.
        keys = ["global_scratch_size", "profile_scratch_size"]
        keys = keys if keys[1] in facts else [key for key in keys if key in facts]
        params = entry.kernel.params[: len(entry.kernel.params) - len(keys)]
        if [p.size for p in entry.kernel.params[len(params) :]] != [8] * len(keys):
            raise ValueError("the kernel lacks the scratch parameters that it implies")
        return replace(
            entry,
            kernel=replace(entry.kernel, params=params, block=block),
            shared_bytes=int(facts["shared"]),
            cluster=int(facts.get("num_ctas", 1)),
            cooperative=bool(facts.get("launch_cooperative_grid")),
            dependent=bool(facts.get("launch_pdl")),
            scratch=tuple(int(facts.get(key) or 0) for key in keys),
        )
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BuildError(f"{file} is not Triton's metadata for {path.name}: {cause}") from None
