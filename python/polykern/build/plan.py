"""Turns one call of polykern_add_library into the variables that cmake/add-library.cmake reads."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from polykern._paths import CMAKE_DIR, ROOT
from polykern.build import code, headers, renames, vendor
from polykern.build._util import checked_path, cmake_quote, run, update
from polykern.build.compilers import OPTIMISE, Compilers, hide_folder, host_options
from polykern.build.request import Request, parse_request
from polykern.build.seal import Seal
from polykern.errors import BuildError
from polykern.targets import Target, lookup, parse_targets, read_targets

Variables = dict[str, Iterable[object]]

_LANGUAGES = {"cuda": "CUDA", "hip": "HIP", "cpu": "CXX"}
_BOOLEANS = dict.fromkeys(("ON", "1", "TRUE", "YES"), True)
_BOOLEANS |= dict.fromkeys(("OFF", "0", "FALSE", "NO"), False)
_SUFFIXES = (".cu", ".hip", ".cpp", ".cc", ".cxx", ".h", ".hpp", ".hh", ".cuh", ".inc", ".inl")
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Context:
    """What CMake knows at the call."""

    folder: str
    source_dir: str
    generator: str
    python: str
    cxx: str
    nvcc: str
    clang: str
    targets: str
    per_target: str
    device_jobs: str
    locks: str

    def override(self, name: str) -> str:
        """A POLYKERN_ setting: the environment's, else the CMake variable's."""
        return os.environ.get(f"POLYKERN_{name.upper()}", "").strip() or getattr(self, name).strip()

    def path(self, typed: str) -> Path:
        return checked_path(Path(os.path.normpath(Path(self.source_dir, typed))))

    @property
    def run(self) -> list[object]:
        return [self.python, "-I", "-S", CMAKE_DIR / "run.py"]


def main(argv: list[str]) -> None:
    split = argv.index("--")
    context = Context(**dict(word.split("=", 1) for word in argv[:split]))
    variables = plan(context, parse_request(*argv[split + 1 :]))
    lines = (f"set(pk_{k} {' '.join(map(cmake_quote, v))})\n" for k, v in variables.items())
    update(Path(context.folder, "plan.cmake"), "".join(lines))


def plan(context: Context, request: Request) -> Variables:
    folder = context.path(context.folder)
    names = sorted(_targets(context, request))  # The order that they were typed in changes no byte.
    targets = [lookup(name) for name in names]
    compilers = Compilers(names, context.cxx, context.nvcc, context.clang)
    platforms = list(dict.fromkeys(target.platform for target in targets))
    sources = {name: _source(context, name) for group in request.groups for name in group.sources}
    inputs = sorted(_HERE.glob("*.py"))
    inputs += map(context.path, request.targets_file)
    if table := os.environ.get("POLYKERN_TARGETS_FILE", "").strip():
        inputs.append(Path(table).expanduser().absolute())
    variables: Variables = {
        "targets": names,
        "slugs": [target.slug for target in targets],
        "platforms": platforms,
        "per_target": [int(_is_per_target(context, request))],
        "sources": sources.values(),
        "cxx17": [sources[name] for group in request.groups for name in group.cxx17_sources],
        "runtime": [ROOT / "runtime"],
        "run": context.run,
        "pool": [_device_jobs(context) if "Ninja" in context.generator else 0],
        "glue_options": [OPTIMISE, hide_folder("cpu", str(ROOT / "runtime"))],
        "host_options": [hide_folder("cpu", "@folder@")],
        "link_options": _link_options(folder),
        "sealer": [_HERE / name for name in ("seal.py", "stubs.py", "vendor.py")],
        "inputs": inputs,
    }
    if "cuda" in platforms:
        variables["cudart"] = [compilers.cuda.library_dir / "libcudart_static.a"]
    for platform in _LANGUAGES:
        variables[f"{platform}_slugs"] = [t.slug for t in targets if t.platform == platform]
    for platform in platforms:
        for key, values in _platform(context, request, compilers, platform).items():
            variables[f"{platform}_{key}"] = values
    for target in targets:
        for key, values in _slice(request, compilers, target, sources).items():
            variables[f"{target.slug}_{key}"] = values
    listed = {t: list(map(sources.__getitem__, request.settings(t).sources)) for t in targets}
    variables |= code.plan(folder, listed, _declared(context, request))
    for target in targets:
        code_driver = str(code.driver_file(folder, target)) if variables["code_inputs"] else ""
        seal = json.dumps(asdict(_seal(request, compilers, target, code_driver)), indent=1)
        update(folder / f"{target.slug}.json", seal)
    return variables


def _declared(context: Context, request: Request) -> list[str]:
    files = map(context.path, request.targets_file)
    return [*(name for file in files for name in read_targets(file)), *request.targets]


def _targets(context: Context, request: Request) -> list[str]:
    listed = context.override("targets") or _declared(context, request)
    if not listed:
        raise BuildError("name the targets after TARGETS, such as `TARGETS sm_90 gfx942 cpu`")
    return parse_targets(listed, present=lambda: _present_gpus(context.python))


def _present_gpus(python: str) -> list[str]:
    """Asking the drivers takes the runtime, which only an installed polykern has."""
    script = "import polykern; print(*(device.target for device in polykern.devices()))"
    try:
        return run(python, "-c", script).split()
    except BuildError as error:
        raise BuildError(f"'native' needs polykern installed in {python}: {error}") from None


def _is_per_target(context: Context, request: Request) -> bool:
    if not (typed := context.override("per_target")):
        return "PER_TARGET" in request.switches
    if typed.upper() not in _BOOLEANS:
        raise BuildError(f"POLYKERN_PER_TARGET takes ON or OFF, not {typed!r}")
    return _BOOLEANS[typed.upper()]


def _device_jobs(context: Context) -> int:
    """How many GPU compiles may run at once, or 0 for any number."""
    if not re.fullmatch(r"\d{0,6}", typed := context.override("device_jobs"), re.A):
        raise BuildError(f"POLYKERN_DEVICE_JOBS takes a whole number, not {typed!r}")
    return int(typed or 0)


def _source(context: Context, typed: str) -> Path:
    if (source := context.path(typed)).suffix not in _SUFFIXES + code.SUFFIXES:
        raise BuildError(
            f"{source.name} is no .cu, .hip or .cpp file; build other sources as a static "
            "library, and link that with target_link_libraries"
        )
    return source


def _platform(context: Context, request: Request, compilers: Compilers, platform: str) -> Variables:
    includes = compilers.include_dirs(platform)
    if libraries := [item for item in request.libraries if item.platform == platform]:
        toolkit, major = compilers.toolkit_headers(platform), compilers.major(platform)
        spare = Path(context.folder, "missing")
        includes += headers.include_dirs(libraries, toolkit, major, context.python, spare)
    if "HIPIFY" in request.switches and platform != "cuda":
        includes.insert(0, renames.cuda_headers(Path(context.folder, "hipify")))
    if "TORCH_NAMES" in request.switches:
        includes.insert(0, renames.torch_headers(Path(context.folder, "torch")))
    jobs = 0 if "Ninja" in context.generator or platform == "cpu" else _device_jobs(context)
    launcher = [*context.run, "compile", platform, jobs, context.locks]
    return {
        "language": [_LANGUAGES[platform]],
        "compiler": [compilers.program(platform)],
        "includes": includes,
        "kernel_options": compilers.source_options(platform),
        "launcher": launcher if jobs or platform == "hip" else [],
    }


def _slice(
    request: Request, compilers: Compilers, target: Target, sources: dict[str, Path]
) -> Variables:
    settings, language = request.settings(target), _LANGUAGES[target.platform]
    defines = [*(f"{k}={v}" for k, v in target.defines.items()), *settings.defines]
    is_hipified = "HIPIFY" in request.switches and target.platform != "cuda"
    options = _together(compilers.kernel_options(target, request.switches) + settings.options)
    return {
        "target": [target.name],
        "sources": dict.fromkeys(sources[name] for name in settings.sources),
        "defines": defines,
        "options": [
            OPTIMISE,
            f"SHELL:-include polykern/{'hipify' if is_hipified else 'target'}.h",
            f"$<$<COMPILE_LANGUAGE:{language}>:{options}>",
            *(f"$<$<COMPILE_LANGUAGE:CXX>:{option}>" for option in host_options(request.switches)),
            *(
                f"$<$<COMPILE_LANGUAGE:{_LANGUAGES[platform]}>:{_hide_include_dirs(platform)}>"
                for platform in dict.fromkeys(("cpu", target.platform))
            ),
        ],
    }


def _hide_include_dirs(platform: str) -> str:
    before, after = hide_folder(platform, "\0").split("\0")
    folders = "$<REMOVE_DUPLICATES:$<TARGET_PROPERTY:INCLUDE_DIRECTORIES>>"
    return f"{before}$<JOIN:{folders},{after}$<SEMICOLON>{before}>{after}"


def _together(options: list[str]) -> str:
    """One compile option, or CMake would drop the second `-Xptxas` of `-Xptxas a -Xptxas b`."""
    words = (
        option[6:] if option.startswith("SHELL:") else re.sub(r"""([\s'"\\])""", r"\\\1", option)
        for option in options
    )
    return "SHELL:" + " ".join(words)


def _seal(request: Request, compilers: Compilers, target: Target, code_driver: str) -> Seal:
    libraries = [vendor.HIP_RUNTIME, *request.libraries]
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
        path=compilers.device_link_path(target.platform) if device_link else [],
        archives=[str(compilers.cuda.library_dir / "libcudadevrt.a")] if with_runtime else [],
        tools=compilers.binutils,
        code_driver=code_driver,
    )


def _link_options(folder: Path) -> list[str]:
    exports = update(folder / "exports.map", "{ global: pk_slice_*; local: *; };\n")
    return [
        "-static-libstdc++",
        "-static-libgcc",
        "LINKER:-z,defs,-z,nodelete,-z,noexecstack,--build-id=sha1,--gc-sections,--as-needed",
        _together(["-Xlinker", f"--version-script={exports}"]),
    ]
