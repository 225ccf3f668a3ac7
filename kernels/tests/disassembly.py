"""The instructions of a library's kernels."""

import os
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from building import run
from polykern.readers import objects, scan
from polykern.toolchain import cache_dir, find_cuda, find_hip

WIDTHS = {
    16: r"\.128|dwordx4",
    12: r"dwordx3",
    8: r"\.64|dwordx2",
    2: r"\.[US]16|short",
    1: r"\.[US]8|byte",
    4: r"",
}


@dataclass
class Listing:
    name: str
    """Demangled."""
    instructions: Counter
    local_bytes: int
    """Per thread: spilled registers, and arrays that did not fit in them."""

    def count(self, pattern):
        return sum(n for name, n in self.instructions.items() if re.fullmatch(pattern, name))

    @property
    def load_bytes(self):
        """How many loads from global memory it has of each width."""
        return self._widths(r"LDG\..*|global_load_.*")

    @property
    def store_bytes(self):
        return self._widths(r"STG\..*|global_store_.*")

    def _widths(self, pattern):
        return Counter(
            next(width for width, mark in WIDTHS.items() if re.search(mark, name))
            for name in self.instructions.elements()
            if re.fullmatch(pattern, name)
        )


def disassemble(library):
    listings = []

    def visit(binary):
        for code in binary.codes:
            bodies = _bodies(code)
            for kernel in objects.kernels(code):
                name = run("c++filt", kernel.name).strip()
                listings.append(Listing(name, Counter(bodies[kernel.name]), kernel.local_bytes))

    assert not scan([library], visit)
    return listings


def _bodies(code):
    """The opcodes of each function."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(code.image().whole("the code object"))
        if code.kind == "cubin":
            tool = _tool("nvdisasm", find_cuda([code.target]).nvcc)
            text = run(tool, "--print-code", file.name)
            head, opcode = r"^\.text\.(\S+):$", r"^\s+/\*\w+\*/\s+(?:@\S+\s+)?([\w.]+)"
        else:
            tool = _tool("llvm-objdump", find_hip([code.target]).clang)
            text = run(tool, "--disassemble", file.name)
            head, opcode = r"^\w+ <(\S+)>:$", r"^\t(\w+)"
    _, *parts = re.split(head, text, flags=re.M)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {name: re.findall(opcode, body, re.M) for name, body in pairs}


def _tool(name, compiler):
    """The compiler's own, else the kit's: some installations of CUDA leave the disassembler out."""
    folders = [compiler.parent, *cache_dir().glob("toolchains/*/bin"), os.environ["PATH"]]
    tool = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert tool, f"found no {name}; `polykern toolchain install` provides one"
    return tool
