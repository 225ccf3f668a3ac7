"""The order in which compilers are tried, and what to say when none fits."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, TypeVar

from polykern.errors import ToolchainError
from polykern.toolchain import _kit

T = TypeVar("T")
Origin = Literal["named", "system", "kit"]


class Unfit(Exception):
    """Why one compiler cannot do the job."""


def ask(*command: str | Path, check: bool = True) -> str:
    """What a compiler prints, on both streams."""
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
        )
    except OSError as error:
        raise Unfit(f"does not run: {error.strerror}") from None
    if check and result.returncode:
        errors = [line for line in result.stdout.splitlines() if "error" in line or "fatal" in line]
        raise Unfit(f"fails: {(errors[0] if errors else result.stdout).strip()}")
    return result.stdout


def named(explicit: str | Path | None, variables: Mapping[str, str]) -> tuple[str, Path] | None:
    """The compiler that the user chose, and how.

    `variables` gives, for each one, the compiler's path inside the folder that it names, or ""
    if it names the compiler itself.
    """
    if explicit:
        return "the compiler given", _program(str(explicit))
    for variable, inside in variables.items():
        if value := os.environ.get(variable, "").strip():
            path = Path(value).expanduser() / inside if inside else _program(value)
            if not inside or path.exists():  # A runtime-only install sets CUDA_HOME too.
                return f"{variable}={value}", path.absolute()
    return None


def _program(value: str) -> Path:
    """The compiler in a value such as `g++-13`, `ccache g++` or `nvcc -O2`."""
    words = [value] if shutil.which(value) else shlex.split(value)
    program = next((word for word in words if Path(word).name not in ("ccache", "sccache")), value)
    return Path(shutil.which(program) or program).absolute()


def choose(
    component: str,
    title: str,
    probe: Callable[[Path, Origin], T],
    *,
    chosen: tuple[str, Path] | None,
    system: Iterable[str | Path],
    in_kit: str,
    kit_first: bool = False,
    settled: bool = False,
) -> T:
    """The first compiler `probe` accepts: the user's alone, else installed, else the kit's.

    With `settled`, the build uses the chosen one already, so POLYKERN_TOOLCHAIN comes too late.
    """
    kit = _kit.installed(component)
    from_kit: list[tuple[Path, Origin]] = [(kit / in_kit, "kit")] if kit else []
    way_out = f"run `polykern toolchain install {component}`"
    if _kit.is_forced(component) and not settled:
        candidates, title = from_kit, f"{title} in the kit, which POLYKERN_TOOLCHAIN asks for"
    elif chosen:
        candidates = [(chosen[1], "kit" if kit and chosen[1] == kit / in_kit else "named")]
        title += f" ({chosen[0]})"
        way_out = f"name another, or {way_out} and set POLYKERN_TOOLCHAIN=kit-{component}"
    else:
        found = dict.fromkeys(filter(None, (shutil.which(path) for path in system)))
        candidates = [(Path(path).absolute(), "system") for path in found]
        kit_first = kit_first or _kit.is_preferred()
        candidates = from_kit + candidates if kit_first else candidates + from_kit

    reasons = []
    for path, origin in candidates:
        try:
            return probe(path, origin)
        except Unfit as reason:
            reasons.append(f"\n  {path} {reason}")
            if origin == "kit":
                way_out = (
                    "install one that can, since that of `polykern toolchain install` cannot "
                    "(`polykern toolchain show` lists what is found)"
                )
    raise ToolchainError(f"found no usable {title}{''.join(reasons)}\nTo go on, {way_out}.")
