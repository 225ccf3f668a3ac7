"""Targets: their facts, their defines, and lists of them as people type them.

CMake runs this package too, so it needs the standard library alone.
"""

from polykern.targets._parse import parse_targets, read_targets
from polykern.targets._target import Target, known_targets, lookup

__all__ = ["Target", "known_targets", "lookup", "parse_targets", "read_targets"]
