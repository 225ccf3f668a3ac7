"""`polykern inspect`: list the GPU code in files, archives and folders."""

import argparse
import json
from dataclasses import asdict

from polykern.readers import Kernel
from polykern.reports import terminal
from polykern.reports.contents import FileContents, inspect, natural
from polykern.reports.terminal import counted, say, size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a binary, archive or folder")
    parser.add_argument(
        "--kernels", action="store_true", help="list each kernel and the resources that it uses"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def run(args: argparse.Namespace) -> int:
    contents = inspect(args.paths, kernels=args.kernels)
    if args.json:
        print(json.dumps(asdict(contents), indent=2))
    else:
        for index, file in enumerate(contents.files):
            if index:
                say()
            _show(file)
        if len(contents.files) > 1:
            say()
            targets = " ".join(sorted(contents.targets, key=natural))
            say(f"Targets in these {len(contents.files)} files: {targets}")
        elif not contents.files and not contents.errors:
            say(f"No GPU code in {counted(contents.others, 'binary file')}.")
    terminal.complain(contents.errors)
    return 1 if contents.errors else 0


def _show(file: FileContents) -> None:
    kind = f"polykern library {', '.join(file.libraries)}" if file.libraries else file.format
    say(f"{file.path}: {kind}, {size(file.bytes)}")
    largest = max(row.bytes for row in file.code)
    rows = [
        (
            row.target,
            row.kind,
            row.objects or None,
            size(row.stored_bytes) if row.objects else None,
            size(row.bytes) if row.objects else None,
            terminal.bar(row.bytes, largest),
            row.driver or None,
            row.toolchain or None,
        )
        for row in file.code
    ]
    heads = ("target", "code", "objects", "stored", "size", "", "min driver", "toolchain")
    terminal.table([heads, *rows], right=(2, 3, 4))
    if file.ops:
        say("  ops")
    all_targets = sorted({target for op in file.ops for target in op.targets})
    for op in file.ops:
        everywhere = op.targets == all_targets
        say(f"    {op.signature}" + ("" if everywhere else f"  (on {', '.join(op.targets)})"))
    for row in file.code:
        if row.kernels:
            say(f"  kernels for {row.target}")
            columns = ("registers", "shared", "local", "warp", "name")
            terminal.table([columns, *map(_kernel, row.kernels)], right=range(4), indent=4)


def _kernel(kernel: Kernel) -> tuple[object, ...]:
    return kernel.registers, kernel.shared_bytes, kernel.local_bytes, kernel.warp_size, kernel.name
