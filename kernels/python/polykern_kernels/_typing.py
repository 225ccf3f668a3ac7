"""Types for annotations. Only type checkers import this."""

from typing import TypedDict, TypeVar

Array = TypeVar("Array")
"""An array of any framework. Results are of the first argument's."""


class Options(TypedDict, total=False):
    """What every op takes besides its own arguments."""

    variant: str | None
    stream: object
