"""`polykern audit`: a gate for CI."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from polykern.errors import TargetError
from polykern.reports.audit import KINDS, audit
from polykern.reports.coverage import parse_devices
from polykern.reports.terminal import complain, counted, say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a binary, archive or folder")
    add(
        "--require",
        nargs="+",
        action="extend",
        default=[],
        metavar="LIST",
        help="the devices that need code, such as sm_90,gfx942",
    )
    add(
        "--allow",
        type=_kinds,
        action="extend",
        default=[],
        metavar="KINDS",
        help=f"findings that do not fail the audit: {', '.join(KINDS)}",
    )
    add("--json", action="store_true", help="print JSON instead of text")


def run(args: argparse.Namespace) -> int:
    # In `--require sm_90 a.whl`, the list has taken the paths too.
    if not args.paths and len(args.require) > 1:
        first = next((i for i, word in enumerate(args.require) if i and Path(word).exists()), -1)
        args.require, args.paths = args.require[:first], args.require[first:]
    if not args.paths:
        raise TargetError("name what to audit, such as `polykern audit dist --require sm_90`")
    result = audit(args.paths, parse_devices(args.require) if args.require else [])
    failures = [finding for finding in result.findings if finding.kind not in args.allow]
    passed = not failures and not result.errors
    if args.json:
        print(json.dumps({"passed": passed, **asdict(result)}, indent=2))
    else:
        for finding in result.findings:
            allowed = ", allowed" * (finding.kind in args.allow)
            say(f"{finding.path}: {finding.message} [{finding.kind}{allowed}]")
        unread = f", {len(result.errors)} unreadable" if result.errors else ""
        summary = f"{counted(len(failures), 'finding')} in {counted(result.files, 'binary file')}"
        say(f"{'Passed' if passed else 'Failed'}: {summary}{unread}.")
    complain(result.errors)
    return 0 if passed else 1


def _kinds(text: str) -> list[str]:
    kinds = text.lower().replace(",", " ").split()
    for kind in kinds:
        if kind not in KINDS:
            raise argparse.ArgumentTypeError(f"{kind!r} is none of {', '.join(KINDS)}")
    return kinds
