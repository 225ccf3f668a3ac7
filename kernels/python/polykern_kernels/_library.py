"""The compiled libraries, which are read on first use."""

from functools import cache

import polykern


@cache
def load() -> polykern.Library:
    return polykern.load_package("polykern_kernels")
