"""The arguments of polykern_add_library."""

import difflib
import fnmatch
import re
from dataclasses import dataclass, field

from polykern.build.vendor import VendorLibrary, find_library
from polykern.errors import BuildError, TargetError
from polykern.targets import Target, known_targets, lookup

_SWITCHES = ("PER_TARGET", "RELOCATABLE", "DEVICE_DEBUG", "LINE_INFO", "HIPIFY", "TORCH_NAMES")
_GROUP_LISTS = ("SOURCES", "CXX17_SOURCES", "OPTIONS", "DEFINES")
_LISTS = (*_GROUP_LISTS, "FOR", "TARGETS", "TARGETS_FILE", "VENDOR_LIBRARIES")


@dataclass
class Group:
    """Sources and settings for the targets that any selector matches."""

    selectors: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    cxx17_sources: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)


@dataclass
class Request:
    name: str
    targets: list[str] = field(default_factory=list)
    targets_file: list[str] = field(default_factory=list)
    vendor_libraries: list[str] = field(default_factory=list)
    switches: set[str] = field(default_factory=set)
    groups: list[Group] = field(default_factory=lambda: [Group(["*"])])

    @property
    def libraries(self) -> list[VendorLibrary]:
        return [find_library(name) for name in self.vendor_libraries]

    def settings(self, target: Target) -> Group:
        """All that applies to one target."""
        merged = Group()
        for group in self.groups:
            if any(_matches(selector, target) for selector in group.selectors):
                merged.sources += group.sources
                merged.options += group.options
                merged.defines += group.defines
        return merged


def parse_request(name: str, *words: str) -> Request:
    if not re.fullmatch(r"\w[\w.+-]*", name, re.A):
        raise BuildError("a library's name may hold only ASCII letters, digits and _ . + -")
    request = Request(name)
    values: list[str] | None = None
    for word in words:
        if word in _SWITCHES:
            request.switches.add(word)
            values = None
        elif word == "FOR":
            request.groups.append(Group())
            values = request.groups[-1].selectors
        elif word in _LISTS:
            values = getattr(request.groups[-1] if word in _GROUP_LISTS else request, word.lower())
        elif values is None:
            nearest = difflib.get_close_matches(word.upper(), _SWITCHES + _LISTS, n=1)
            hint = f"did you mean {nearest[0]}?" if nearest else "sources follow SOURCES"
            raise BuildError(f"unexpected argument {word!r}; {hint}")
        else:
            values.append(word)
    for group in request.groups:
        if not group.selectors:
            raise BuildError("FOR needs a selector, such as cuda, hip, gfx9 or sm_90a")
        group.selectors = [_checked(selector) for selector in group.selectors]
        group.sources += group.cxx17_sources
        if any(re.search(r"(^|\s|:)--?std[= ](?!c\+\+20)", option) for option in group.options):
            raise BuildError(
                "OPTIONS cannot set the C++ standard, since ops need C++20; list older sources "
                "under CXX17_SOURCES, or after --cxx17"
            )
    return request


def _matches(selector: str, target: Target) -> bool:
    names = [target.name, target.processor, target.platform]
    names += ["gpu"] if target.platform != "cpu" else []
    # sm_90a is an sm_90, and gfx942 a gfx9. sm_89 is no sm_80, though that names its family.
    names.append(f"sm_{target.sm}" if target.platform == "cuda" else target.family)
    return any(fnmatch.fnmatchcase(name, selector) for name in names)


def _checked(typed: str) -> str:
    """A selector may match none of this build's targets, but must match one that exists."""
    selector = typed.strip().lower()
    known = [lookup(name) for name in known_targets()]
    plain = re.sub(r"(?<=[\d*?\]])[af]$", "", selector) if selector[:3] == "sm_" else selector
    if plain != selector and not any(character in selector for character in "*?["):
        plain = selector
    if any(_matches(plain.replace("compute_", "sm_"), target) for target in known):
        return selector
    try:
        return lookup(typed).name
    except TargetError as error:
        raise TargetError(f"FOR takes cuda, hip, gpu, cpu or a target: {error}") from None
