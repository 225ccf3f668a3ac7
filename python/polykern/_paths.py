"""Where the files that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# A wheel keeps cmake/ and runtime/ inside the package; a checkout or a prefix has them further up.
ROOT = _PACKAGE if (_PACKAGE / "cmake").is_dir() else _PACKAGE.parents[1]
CMAKE_DIR = ROOT / "cmake"
