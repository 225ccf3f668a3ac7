"""The `polykern` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from polykern import __version__
from polykern.errors import Error, TargetError

COMMANDS = {
    "build": "compile sources into one library for a list of targets",
    "new": "start a kernel package",
    "wheel": "build a kernel package's wheels, one for each architecture",
    "matrix": "print the CI jobs for a kernel package's targets",
    "toolchain": "install or show the CUDA and HIP compilers",
    "inspect": "list the GPU code in binaries, archives and folders",
    "audit": "check that binaries run on the listed GPUs, and load without them",
    "doctor": "show this machine's GPUs, and which installed packages have code for them",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return 0 for success, 1 for a finding or failure, 2 for wrong usage."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="polykern")
    parser.add_argument("--version", action="version", version=f"polykern {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # Only the chosen command pays for its imports.
            module = importlib.import_module(f"polykern.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        status: int = args.run(args)
    except BrokenPipeError:  # As in `polykern inspect big.so | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Error, OSError) as error:
        print(f"polykern: {error}", file=sys.stderr)
        return 2 if isinstance(error, TargetError) else 1
    except KeyboardInterrupt:
        return 130
    return status
