"""Runs one step of a build for CMake, from the copy of polykern that this file came with.

It needs the standard library alone, and never runs polykern/__init__.py, which loads the runtime.
"""

import sys
from pathlib import Path
from types import ModuleType

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"polykern needs Python 3.10 or newer; set POLYKERN_PYTHON (now {sys.executable})")

root = Path(__file__).resolve().parents[1]
package = sys.modules["polykern"] = ModuleType("polykern")
package.__path__ = [str(root if (root / "errors.py").exists() else root / "python" / "polykern")]

from polykern.build.steps import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
