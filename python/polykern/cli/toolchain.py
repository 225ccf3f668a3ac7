"""`polykern toolchain`: install the pinned compilers, or show which ones a build would use."""

import argparse
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from polykern import toolchain
from polykern.errors import ToolchainError
from polykern.targets import lookup, parse_targets


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    install = actions.add_parser("install", help="download pinned compilers into the user cache")
    install.add_argument(
        "components",
        nargs="*",
        type=_component,
        metavar="{host,cuda,hip,aarch64}",
        help="what to install (default: all but the aarch64 cross compiler)",
    )
    _add_targets(install, "install only what this machine lacks to build these")
    install.add_argument("--channel", default="conda-forge", help="a mirror of conda-forge")
    show = actions.add_parser("show", help="show the compilers that a build would use")
    _add_targets(show, "show what builds these, and fail if nothing does")
    show.add_argument("--json", action="store_true", help="print JSON instead of text")


def _add_targets(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("-t", "--targets", nargs="+", action="extend", metavar="LIST", help=effect)


def run(args: argparse.Namespace) -> int:
    targets = [] if args.targets is None else parse_targets(args.targets)
    return _install(args, targets) if args.action == "install" else _show(args, targets)


def _component(text: str) -> str:
    if text.lower() not in (*toolchain.COMPONENTS, toolchain.CROSS):
        raise argparse.ArgumentTypeError(f"{text!r} is not host, cuda, hip or aarch64")
    return text.lower()


def _needed(targets: Sequence[str]) -> list[str]:
    platforms = {"host", *(lookup(name).platform for name in targets)}
    return [name for name in toolchain.COMPONENTS if name in platforms or not targets]


def _find(
    component: str, targets: Sequence[str]
) -> toolchain.Host | toolchain.Cuda | toolchain.Hip:
    if component == "cuda":
        toolchain.find_cuda(targets)  # A missing nvcc comes before a missing host compiler.
        return toolchain.find_cuda(targets, host=toolchain.find_host(targets))
    others = [name for name in targets if lookup(name).platform != "cuda"]
    try:
        host = toolchain.find_host(targets)
    except ToolchainError:
        host = toolchain.find_host(others)
    return host if component == "host" else toolchain.find_hip(targets, host=host)


def _install(args: argparse.Namespace, targets: Sequence[str]) -> int:
    try:
        from polykern.toolchain.install import install
    except ModuleNotFoundError as error:
        raise ToolchainError(f"{error}; install polykern with its `build` extra") from None

    def add(components: Sequence[str]) -> None:
        for component in components:
            print(f"{component:<5} {install(component, channel=args.channel)}", flush=True)

    add(args.components or ([] if targets else toolchain.COMPONENTS))
    for component in _needed(targets) if targets else ():
        try:
            found = _find(component, targets)
            print(f"{component:<5} {_summary(found)}")
        except ToolchainError:
            add(["host", "cuda"] if component == "cuda" else [component])
            _find(component, targets)
    return 0


def _show(args: argparse.Namespace, targets: Sequence[str]) -> int:
    report, lines = survey(targets)
    print(json.dumps(report, indent=2, default=str) if args.json else "\n".join(lines))
    return int(bool(targets) and any("problem" in report[name] for name in _needed(targets)))


def survey(targets: Sequence[str] = ()) -> tuple[dict[str, Any], list[str]]:
    """The compilers that would build these targets, as data and as lines of text."""
    report: dict[str, Any] = {"cache": toolchain.cache_dir()}
    lines = []
    for component in _needed(targets):
        try:
            found = _find(component, targets)
            report[component], text = dataclasses.asdict(found), _summary(found)
        except ToolchainError as error:
            report[component], text = {"problem": str(error)}, str(error)
        lines += (f"{component:<5} " + text.replace("\n", "\n      ")).splitlines()
    return report, lines


def _summary(found: toolchain.Host | toolchain.Cuda | toolchain.Hip) -> str:
    if isinstance(found, toolchain.Host):
        what, path = f"{found.name} {found.version}, glibc {found.glibc}", found.cxx
    elif isinstance(found, toolchain.Cuda):
        what, path = f"nvcc {found.version}", found.nvcc
    else:
        what, path = f"clang {found.version}, HIP {found.hip_version}", found.clang
    return f"{what} ({found.origin}): {path}"
