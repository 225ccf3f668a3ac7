"""The steps that CMake runs through cmake/run.py."""

import importlib
import sys

from polykern.errors import Error


def main(argv: list[str]) -> int:
    """Run the `main` of the module that the first argument names: plan, compile or seal."""
    try:
        importlib.import_module(f"polykern.build.{argv[0]}").main(argv[1:])
    except (Error, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
