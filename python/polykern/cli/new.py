"""`polykern new`"""

import argparse
import os
import re
import shlex
from pathlib import Path

from polykern.package.new import create
from polykern.targets import parse_targets

_DEFAULT_TARGETS = ("gfx942", "gfx950", "sm_90", "sm_100")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="NAME", help="the package's name, or a path that ends in it")
    add(
        "-t",
        "--targets",
        nargs="+",
        action="extend",
        metavar="LIST",
        help=f"the GPUs to build for; cpu is added (default: {' '.join(_DEFAULT_TARGETS)})",
    )
    add(
        "--polykern",
        type=_url,
        metavar="SOURCE",
        help="a git URL, checkout or wheel that builds take polykern from (default: this one's)",
    )


def run(args: argparse.Namespace) -> int:
    folder = Path(os.path.normpath(args.folder.absolute()))
    targets = parse_targets([*(args.targets or _DEFAULT_TARGETS), "cpu"])
    for file in create(folder, targets, args.polykern):
        print(args.folder / file.relative_to(folder))
    print(f"\nNext: cd {shlex.quote(str(args.folder))} && POLYKERN_TARGETS=cpu pip install .")
    return 0


def _url(text: str) -> str:
    if (path := Path(text).expanduser()).exists():
        return path.resolve().as_uri()
    if not re.fullmatch(r"[\w+]+://\S+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no file, folder or URL (git+https://…)")
    is_repository = re.match(r"(https?|ssh)://.*\.git(@.*)?$", text)
    return f"git+{text}" if is_repository else text
