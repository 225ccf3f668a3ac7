"""`polykern build`"""

import argparse
import os
import shlex
from pathlib import Path

from polykern.build.code.bare import emit
from polykern.build.project import build


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help=".cu, .hip, .cpp, .cubin, .hsaco, .ptx",
    )
    declared = os.environ.get("POLYKERN_TARGETS", "").split()
    add(
        "-t",
        "--targets",
        nargs="+",
        action="extend",
        required=not declared,
        metavar="LIST",
        help="such as sm_90,gfx942,cpu or native (default: $POLYKERN_TARGETS)",
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="such as libsaxpy.so")
    add(
        "--cxx17",
        dest="cxx17_sources",
        type=Path,
        action="append",
        default=[],
        metavar="SOURCE",
        help="one more source, which needs C++17",
    )
    add("-I", dest="include_dirs", action="append", default=[], metavar="FOLDER", help="headers")
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="a macro")
    add(
        "-X",
        "--options",
        type=_options,
        action="extend",
        default=[],
        metavar="SELECTOR=OPTIONS",
        help="compiler options for some targets, such as cuda=--use_fast_math",
    )
    add(
        "-l",
        "--vendor-library",
        dest="vendor_libraries",
        action="append",
        default=[],
        metavar="NAME",
        help="a library to bind on first use, such as cuda, cublas, nccl or hipblas",
    )
    add("--per-target", action="store_true", help="write libNAME.TARGET.so for each target")
    add("--bare", action="store_true", help="write NAME.TARGET.cubin, .hsaco or .ptx instead")
    add("--relocatable", action="store_true", help="let device code call across source files")
    add("--hipify", action="store_true", help="give CUDA's names to AMD targets")
    add("--torch-names", action="store_true", help="at::Half, TORCH_CHECK and kin, without PyTorch")
    add("-g", "--debug", action="store_true", help="unoptimised, with host and device debug info")
    add("--line-info", action="store_true", help="source lines for profilers")
    add("--build-dir", type=Path, metavar="FOLDER", help="default: a folder in the user's cache")
    add("-j", "--jobs", type=_count, metavar="N", help="default: one per core")
    add("--device-jobs", type=_count, metavar="N", help="the most GPU compiles at once")
    add("-v", "--verbose", dest="show", action="store_const", const="commands", help="commands")
    add("-q", "--quiet", dest="show", action="store_const", const="nothing", help="errors only")
    parser.set_defaults(show="progress")


def run(args: argparse.Namespace) -> int:
    args.targets = args.targets or os.environ["POLYKERN_TARGETS"]
    make = emit if args.bare else build
    make(**{name: value for name, value in vars(args).items() if name not in ("run", "bare")})
    return 0


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def _options(text: str) -> list[tuple[str, str]]:
    selector, _, options = text.partition("=")
    if not options or selector.startswith("-"):
        raise argparse.ArgumentTypeError(f"expected a form such as cuda=-Xptxas=-v, not {text!r}")
    return [(selector, option) for option in shlex.split(options)]
