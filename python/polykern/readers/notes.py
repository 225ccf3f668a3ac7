"""The notes in which a polykern library lists its slices and ops."""

from polykern.readers.blob import text
from polykern.readers.elf import Elf
from polykern.readers.model import Op, Slice

SECTION = ".note.polykern"

_SLICE, _OP = 1, 2


def read(elf: Elf) -> tuple[list[Slice], list[Op]]:
    slices, ops = [], []
    for kind, data in elf.notes(SECTION, "polykern"):
        head, _, doc = text(data.rstrip(b"\0")).partition("\ndoc=")
        fields = dict(line.partition("=")[::2] for line in head.split("\n"))
        with elf.blob.parsing("polykern note"):
            if kind == _SLICE:
                if fields["abi"] != "1":
                    raise elf.blob.error(f"slice ABI {fields['abi']} needs a newer polykern")
                slices.append(
                    Slice(
                        library=fields["library"],
                        target=fields["target"],
                        entry=fields["entry"],
                        toolchain=fields["toolchain"],
                        driver=int(fields["driver"]),
                    )
                )
            elif kind == _OP:
                ops.append(Op(fields["target"], fields["signature"], doc.rstrip("\n")))
    return slices, ops
