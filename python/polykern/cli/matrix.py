"""`polykern matrix`"""

import argparse
import json
from pathlib import Path

from polykern.errors import TargetError
from polykern.package.project import MACHINES, TARGETS_FILE, chosen_targets, jobs
from polykern.reports.terminal import table


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "--machines",
        nargs="+",
        choices=MACHINES,
        default=MACHINES[:1],
        help="the host processors to build for (default: x86_64)",
    )
    parser.add_argument("--json", action="store_true", help="one line, for GitHub's fromJSON")


def add_project(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("project", nargs="?", type=Path, default=Path(), help="the package's folder (default: .)")
    add(
        "-t",
        "--targets",
        nargs="+",
        action="extend",
        metavar="LIST",
        help="default: $POLYKERN_TARGETS, else the package's targets.txt",
    )


def run(args: argparse.Namespace) -> int:
    if not (targets := chosen_targets(args.project, args.targets)):
        raise TargetError(f"there is no {args.project / TARGETS_FILE}; write it, or pass --targets")
    if not (found := jobs(targets, dict.fromkeys(args.machines))):
        raise TargetError("there is no job: AMD targets are built for x86_64 only")
    if args.json:
        print(json.dumps({"include": found}))
    else:
        table([list(found[0]), *(list(job.values()) for job in found)], indent=0)
    return 0
