"""`polykern wheel`"""

import argparse
import json
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from polykern.cli.matrix import add_project
from polykern.errors import BuildError
from polykern.package.project import MACHINES, chosen_targets, source_digests
from polykern.reports.terminal import size, table


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: the package's dist/")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--fat", action="store_true", help="write one wheel with every target")
    form("--part", action="store_true", help="write one wheel for --from, into wheelhouse/")
    source = parser.add_mutually_exclusive_group().add_argument
    source(
        "--from",
        dest="parts",
        nargs="+",
        action="extend",
        type=Path,
        metavar="PATH",
        help="join these wheels, or those in these folders, instead of building",
    )
    source("--machine", choices=MACHINES, default=platform.machine(), help="the host processor")
    add("--max-size", type=_bytes, default="100MB", metavar="SIZE", help="default: 100MB")
    add("--json", action="store_true", help="print JSON instead of a table")


def run(args: argparse.Namespace) -> int:
    try:
        from polykern.package import archive, output, release
        from polykern.package.compile import compile_wheel
    except ModuleNotFoundError as error:
        raise BuildError(f"{error}; install polykern with its `build` extra") from None

    project = args.project.resolve()
    targets = chosen_targets(project, args.targets)
    if args.parts:
        parts = {str(file): archive.read(file) for file in _wheels_in(args.parts)}
    else:
        parts = {"the wheel": compile_wheel(project, targets, args.machine, fat=args.fat)}
    wheels = []
    for whole in release.join(parts, targets):
        if args.part:
            wheels.append(release.as_part(whole, source_digests(project)))
        else:
            wheels += [release.fat(whole)] if args.fat else release.split(whole, targets)

    def report(written: list[output.Written]) -> None:
        if args.json:
            print(json.dumps({"wheels": list(map(vars, written))}, indent=2, default=str))
        else:
            rows = [(wheel.path, size(wheel.size), " ".join(wheel.targets)) for wheel in written]
            table(rows, right=[1], indent=0)

    folder = args.output or args.project / ("wheelhouse" if args.part else "dist")
    output.write(wheels, folder, args.max_size, report)
    return 0


def _wheels_in(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not (found := sorted(path.rglob("*.whl")) if path.is_dir() else [path]):
            raise BuildError(f"{path} holds no wheel")
        files += found
    return files


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmg])(i?)b?|b)", text.strip().lower(), re.A)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is no size with a unit, such as 60MB or 1.5GiB")
    unit: int = (1024 if match[3] else 1000) ** " kmg".index(match[2] or " ")
    return int(float(match[1]) * unit)
