"""A library of kernels, whose ops are its attributes."""

import os
import sys

from polykern import _core
from polykern.errors import ArgumentError

TYPE_CHECKING = False  # Importing typing would triple the time to import polykern.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FACTS = ("explain", "ops", "path", "target_for", "targets")


class Library:
    """`lib.NAME(...)` calls an op. An op with the name of one of the facts below hides it."""

    path: str
    ops: list[str]
    targets: list[str]
    target_for: "Callable[[object], str | None]"
    """The target whose slice runs on a device, if any does."""
    explain: "Callable[[object], str]"
    """Why each target is chosen, passed over or refused for a device."""

    def __init__(self, path: "str | bytes | os.PathLike[str]", target: str | None = None) -> None:
        self.__native = _core.Library(path, target or "")
        self.__target = target

    def __getitem__(self, name: str) -> "Callable[..., Any]":
        return self.__native.op(name)

    def __contains__(self, name: str) -> bool:
        return self.__native.has(name)

    def __getattr__(self, name: str) -> "Any":
        if name.startswith(("__", "_Library__")):
            raise AttributeError(name)
        if name in _FACTS and name not in self:
            return getattr(self.__native, name)
        try:
            op = self.__dict__[name] = self[name]
        except ArgumentError as error:
            raise _NoOpError(*error.args) from None
        return op

    def __dir__(self) -> list[str]:
        return [*_FACTS, *self.__native.ops]

    def __reduce__(self) -> "tuple[Any, ...]":
        return Library, (self.__native.path, self.__target)

    def __repr__(self) -> str:
        return f"<polykern.Library {self.__native.path!r} for {', '.join(self.__native.targets)}>"


class _NoOpError(ArgumentError, AttributeError):
    """Both, so that `hasattr` and `except polykern.Error` work."""


def load(path: "str | bytes | os.PathLike[str]", target: str | None = None) -> Library:
    """Read a library, or a folder of them. With a `target`, only that slice is ever used.

    This runs none of its code and touches no driver: a slice starts on its first call.
    """
    return Library(path, target)


def load_package(name: str, target: str | None = None) -> Library:
    """Read the libraries of the kernel package `name`, which calls this with its `__name__`."""
    # An editable install has two folders, and only one holds the libraries.
    folders = [f"{folder}/lib" for folder in sys.modules[name].__path__]
    return Library(next(filter(os.path.isdir, folders), folders[0]), target)
