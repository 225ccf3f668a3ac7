"""Turns one call of polykern_add_library into the variables that cmake/add-library.cmake reads."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from polykern._paths import CMAKE_DIR, ROOT
from polykern.build import vendor
from polykern.build._util import cmake_quote, update
from polykern.build.compilers import OPTIMISE, Compilers
from polykern.build.request import Request, parse_request
from polykern.build.seal import Seal
from polykern.errors import BuildError
from polykern.targets import Target, lookup, parse_targets

Variables = dict[str, Iterable[object]]

_LANGUAGES = {"cuda": "CUDA", "hip": "HIP", "cpu": "CXX"}
_KERNELS = (".cu", ".hip")
_OTHERS = (".cpp", ".cc", ".cxx", ".h", ".hpp", ".hh", ".cuh", ".inc", ".inl")
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Context:
    """What CMake knows at the call."""

    folder: str
    source_dir: str
    top_source_dir: str
    top_binary_dir: str
    cxx: str
    nvcc: str
    clang: str
    targets: str


def main(argv: list[str]) -> None:
    split = argv.index("--")
    context = Context(**dict(word.split("=", 1) for word in argv[:split]))
    variables = plan(context, parse_request(*argv[split + 1 :]))
    lines = (f"set(pk_{k} {' '.join(map(cmake_quote, v))})\n" for k, v in variables.items())
    update(Path(context.folder, "plan.cmake"), "".join(lines))


def plan(context: Context, request: Request) -> Variables:
    listed = os.environ.get("POLYKERN_TARGETS", "").strip() or context.targets or request.targets
    if not listed:
        raise BuildError("name the targets after TARGETS, such as `TARGETS sm_90 gfx942 cpu`")
    names = sorted(parse_targets(listed))  # The order that they were typed in changes no byte.
    targets = [lookup(name) for name in names]
    compilers = Compilers(names, context.cxx, context.nvcc, context.clang)
    platforms = list(dict.fromkeys(target.platform for target in targets))
    variables: Variables = {
        "targets": names,
        "slugs": [target.slug for target in targets],
        "platforms": platforms,
        "per_target": [int("PER_TARGET" in request.switches)],
        "runtime": [ROOT / "runtime"],
        "glue_options": [OPTIMISE],
        "link_options": _link_options(Path(context.folder)),
        "sealer": [_HERE / name for name in ("seal.py", "stubs.py", "vendor.py")],
        "inputs": [CMAKE_DIR / "targets.json", *sorted(_HERE.glob("*.py"))],
    }
    if "cuda" in platforms:
        variables["cudart"] = [compilers.cuda.library_dir / "libcudart_static.a"]
    for platform in _LANGUAGES:
        variables[f"{platform}_slugs"] = [t.slug for t in targets if t.platform == platform]
    for platform in platforms:
        variables[f"{platform}_language"] = [_LANGUAGES[platform]]
        variables[f"{platform}_compiler"] = [compilers.program(platform)]
        variables[f"{platform}_includes"] = compilers.include_dirs(platform)
    for target in targets:
        for key, values in _slice(context, request, compilers, target).items():
            variables[f"{target.slug}_{key}"] = values
        seal = json.dumps(asdict(_seal(request, compilers, target)), indent=1)
        update(Path(context.folder, f"{target.slug}.json"), seal)
    return variables


def _slice(context: Context, request: Request, compilers: Compilers, target: Target) -> Variables:
    settings = request.settings(target)
    sources = dict.fromkeys(
        Path(os.path.normpath(Path(context.source_dir, source))) for source in settings.sources
    )
    if not sources:
        raise BuildError(f"no SOURCES apply to {target.name}")
    for source in sources:
        if source.suffix not in _KERNELS + _OTHERS:
            raise BuildError(
                f"{source.name} is no .cu, .hip or .cpp file; build other sources as a static "
                "library, and link that with target_link_libraries"
            )
    options = _together(compilers.kernel_options(target, request.switches) + settings.options)
    return {
        "target": [target.name],
        "kernels": [source for source in sources if source.suffix in _KERNELS],
        "others": [source for source in sources if source.suffix not in _KERNELS],
        "defines": [*(f"{k}={v}" for k, v in target.defines.items()), *settings.defines],
        "options": [
            OPTIMISE,
            "SHELL:-include polykern/target.h",
            f"$<$<COMPILE_LANGUAGE:{_LANGUAGES[target.platform]}>:{options}>",
        ],
    }


def _together(options: list[str]) -> str:
    """One compile option, or CMake would drop the second `-Xptxas` of `-Xptxas a -Xptxas b`."""
    words = (
        option[6:] if option.startswith("SHELL:") else re.sub(r"""([\s'"\\])""", r"\\\1", option)
        for option in options
    )
    return "SHELL:" + " ".join(words)


def _seal(request: Request, compilers: Compilers, target: Target) -> Seal:
    libraries = [vendor.HIP_RUNTIME, *map(vendor.find_library, request.vendor_libraries)]
    device_link = compilers.device_link(target, request.switches)
    with_runtime = device_link and target.platform == "cuda"
    return Seal(
        note={
            "abi": "1",
            "library": request.name,
            "target": target.name,
            "entry": re.sub(r"\W", "_", f"pk_slice_{request.name}_{target.slug}"),
            "toolchain": compilers.description(target.platform),
            "driver": str(compilers.oldest_driver(target)),
        },
        platform=target.platform,
        sonames={
            library.name: library.soname_for(compilers.major(target.platform))
            for library in libraries
            if library.platform == target.platform
        },
        device_link=device_link,
        archives=[str(compilers.cuda.library_dir / "libcudadevrt.a")] if with_runtime else [],
        tools=compilers.binutils,
    )


def _link_options(folder: Path) -> list[str]:
    exports = update(folder / "exports.map", "{ global: pk_slice_*; local: *; };\n")
    return [
        "-static-libstdc++",
        "-static-libgcc",
        "LINKER:-z,defs,-z,nodelete,-z,noexecstack,--build-id=sha1,--gc-sections,--as-needed",
        _together(["-Xlinker", f"--version-script={exports}"]),
    ]
