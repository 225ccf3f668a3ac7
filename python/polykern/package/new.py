"""Writing a new kernel package from the templates."""

import importlib.metadata
import json
import keyword
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.request import url2pathname

from polykern._paths import ROOT
from polykern.errors import BuildError
from polykern.package.project import TARGETS_FILE

_TEMPLATES = Path(__file__).parents[1] / "templates"
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "CMakeLists.txt": "CMakeLists.txt",
    "README.md": "README.md",
    "targets.txt": TARGETS_FILE,
    "gitignore": ".gitignore",
    "wheels.yml": ".github/workflows/wheels.yml",
    "saxpy.cu": "src/saxpy.cu",
    "front.py": "python/{module}/__init__.py",
    "front.pyi": "python/{module}/__init__.pyi",
    "py.typed": "python/{module}/py.typed",
    "test_saxpy.py": "tests/test_saxpy.py",
}
# What the package imports, and what CMake keeps for targets of its own.
_TAKEN = {"polykern", "numpy", "pytest", "all", "clean", "help", "install", "package", "test"}


def create(folder: Path, targets: Sequence[str], source: str | None = None) -> list[Path]:
    """Write a package named after `folder`, which takes polykern from the URL `source`."""
    name = folder.name
    module = _module(name)
    major, minor = _version()
    versions = f">={major}.{minor},<{major}.{minor + 1}"
    source = source or _origin()
    pin = f" @ {source}" if source else versions
    values = {
        "name": name,
        "module": module,
        "targets": "\n".join(targets),
        "versions": versions,
        "polykern": json.dumps(f"polykern{pin}", ensure_ascii=False),
        "polykern_build": json.dumps(f"polykern[build]{pin}", ensure_ascii=False),
    }
    files = {folder / path.format(module=module): template for template, path in _FILES.items()}
    for file in files:
        if file.exists() or file.is_symlink():
            raise BuildError(f"{file} exists already, so nothing was written")
    for file, template in files.items():
        text = (_TEMPLATES / f"{template}.in").read_text(encoding="utf-8")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(re.sub(r"@(\w+)@", lambda key: values[key[1]], text), encoding="utf-8")
    return list(files)


def _module(name: str) -> str:
    if not re.fullmatch(r"[a-z]([\w.-]{0,62}[a-z\d])?", name, re.A | re.I):
        raise BuildError(
            f"{name!r} cannot name a package: use up to 64 ASCII letters, digits and . _ -, "
            "with a letter first and a letter or digit last"
        )
    module = re.sub(r"[-_.]+", "_", name).lower()
    if keyword.iskeyword(module) or module in _TAKEN or module in sys.stdlib_module_names:
        raise BuildError(f"the name {module!r} is taken by Python or CMake; try {name}-kernels")
    return module


def _version() -> tuple[int, int]:
    if (file := ROOT / "pyproject.toml").exists():
        version = re.findall(r'^version = "(.*)"', file.read_text(encoding="utf-8"), re.M)[0]
    else:
        version = importlib.metadata.version("polykern")
    major, minor = map(int, version.split(".")[:2])
    return major, minor


def _origin() -> str | None:
    """The URL that this polykern was installed from, unless that was an index."""
    if (ROOT / "pyproject.toml").exists():
        return ROOT.as_uri()
    record = json.loads(
        importlib.metadata.distribution("polykern").read_text("direct_url.json") or "{}"
    )
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    url: str = record.get("url", "")
    is_gone = url.startswith("file://") and not Path(url2pathname(url[7:])).exists()
    return None if is_gone else url or None
