"""Target lists in the spellings of nvcc, clang, CMake and PyTorch."""

import codecs
import importlib
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from polykern.errors import TargetError
from polykern.targets._table import table
from polykern.targets._target import canonical, unknown

MAX_LENGTH = 65536

# Quotes and brackets arrive from shells, YAML, TOML and word processors.
_ENTRY = re.compile(r"[^\s;,|\\\"'`\[\]()\u2018\u2019\u201c\u201d\ufeff\u200b]+")
_CUDA = re.compile(
    r"(?:(?P<kind>sm|compute)[_-]?)?(?P<major>[1-9]\d?)(?P<dot>\.?)(?P<minor>\d)(?P<suffix>[af]?)"
    r"(?:-(?P<only>real|virtual))?(?P<ptx>\+ptx)?",
    re.A,
)
# As TORCH_CUDA_ARCH_LIST defines them.
_NAMED = {
    "turing": "7.5+ptx",
    "ampere": "8.0 8.6+ptx",
    "ampere+tegra": "8.7",
    "ada": "8.9+ptx",
    "hopper": "9.0+ptx",
    "blackwell": "10.0 10.3 12.0 12.1+ptx",
    "blackwell+tegra": "11.0",
}


def _present_gpus() -> list[str]:
    try:
        devices = importlib.import_module("polykern").devices
    except (AttributeError, ImportError):
        raise TargetError(
            "'native' needs polykern installed in this Python, to ask the drivers for their GPUs"
        ) from None
    return [device.target for device in devices()]


def parse_targets(
    text: str | Iterable[str],
    *,
    present: Callable[[], Iterable[str]] = _present_gpus,
    unlisted: bool = False,
) -> list[str]:
    """The canonical names in a target list, once each, in the order given.

    `present` gives the targets of the GPUs that `native` stands for. With `unlisted`, a
    well-formed vendor name needs no row in the table, as when it names a device.
    """
    text = text if isinstance(text, str) else "\n".join(map(str, text))
    if len(text) > MAX_LENGTH:
        raise TargetError(f"a target list holds at most {MAX_LENGTH} characters, not {len(text)}")
    entries = _entries(unicodedata.normalize("NFKC", text))
    if not entries:
        raise TargetError("the target list is empty; an example is 'sm_90 gfx942 cpu'")
    names = [
        canonical(name, typed=entry, unlisted=unlisted)
        for entry in dict.fromkeys(entries)
        for name in _expand(entry, present)
    ]
    return list(dict.fromkeys(names))


def read_targets(file: Path) -> list[str]:
    """The targets in a text file."""
    try:
        data = file.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return parse_targets(data.decode("utf-16" if wide else "utf-8", errors="replace"))
    except OSError as error:
        raise TargetError(f"cannot read the targets in {file}: {error.strerror}") from None
    except TargetError as error:
        raise TargetError(f"{file}: {error}") from None


def _entries(text: str) -> list[str]:
    """Split a list, and mend entries that stray spaces broke: `9.0 + PTX`, `gfx942: xnack+`."""
    entries: list[str] = []
    for word in _ENTRY.findall(re.sub(r"#[^\r\n]*", "", text)):
        last = entries[-1] if entries else ""
        if last and (
            word[0] in "+:" or last[-1] == ":" or (last[-1], word.lower()) == ("+", "ptx")
        ):
            entries[-1] += word
        else:
            entries.append(word)
    return entries


def _expand(typed: str, present: Callable[[], Iterable[str]]) -> list[str]:
    entry = typed.lower()
    if entry == "native":
        # xnack is a setting of the process, so code for "this GPU" pins no feature.
        names = [name.split(":")[0] for name in present()]
        if not names:
            raise TargetError("'native' found no GPU; name the targets, such as 'sm_90 gfx942 cpu'")
        return names
    if entry in ("all", "all-major"):
        return _all(only_majors=entry == "all-major")
    if entry in _NAMED:
        return parse_targets(_NAMED[entry])
    if cuda := _CUDA.fullmatch(entry):
        return _cuda_names(cuda)
    if entry.startswith(("gfx", "cpu")):
        return [entry]
    if entry == "off":
        raise TargetError(f"{typed!r} leaves the choice to nvcc; name the targets, such as 'sm_90'")
    if entry[0].isdigit():  # Compare `9.0.a` with names that are spelt `sm_90a`.
        entry = "sm_" + re.sub(r"[+-].*|\.", "", entry)
    raise unknown(entry, typed=typed, also=(*_NAMED, "native", "all", "all-major"))


def _cuda_names(entry: re.Match[str]) -> list[str]:
    if entry["only"]:
        kinds = ["sm" if entry["only"] == "real" else "compute"]
    elif entry["kind"] or entry["dot"]:
        kinds = [entry["kind"] or "sm"]
    else:  # CMake's bare number.
        kinds = ["sm", "compute"]
    if entry["ptx"]:
        kinds.append("compute")
    return [f"{kind}_{entry['major']}{entry['minor']}{entry['suffix']}" for kind in kinds]


def _all(*, only_majors: bool) -> list[str]:
    rows = table().items()
    sms = sorted(int(name[3:]) for name, row in rows if name.startswith("sm_") and not row.tegra)
    majors = [sm for sm in sms if sm % 10 == 0 or sm == sms[0]]
    return [*(f"sm_{sm}" for sm in (majors if only_majors else sms)), f"compute_{majors[-1]}"]
