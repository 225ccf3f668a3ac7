"""Read the GPU code in anyone's files, without loading or running them."""

from polykern.readers.blob import ReadError
from polykern.readers.model import Binary, Code, Kernel, Op, Param, Slice
from polykern.readers.scan import scan

__all__ = ["Binary", "Code", "Kernel", "Op", "Param", "ReadError", "Slice", "scan"]
