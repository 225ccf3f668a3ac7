"""The assembly that the sealer adds to a slice: its note, its entry, and stubs for its imports.

This is the build's only processor-specific code.
"""

from dataclasses import dataclass

from polykern.errors import BuildError


@dataclass(frozen=True)
class _Machine:
    jump: str
    """Jumps to {symbol}."""
    stub: str
    """Jumps through the first word of {slot}, and leaves the slot's address in a spare register."""
    bind: str
    """Fills that slot and jumps there, keeping every register that can hold an argument."""


def _x86_64() -> _Machine:
    integers = ("rdi", "rsi", "rdx", "rcx", "r8", "r9", "rax", "r11")
    saved = [("movups", f"%xmm{i}", f"{16 * i}(%rsp)") for i in range(8)]
    saved += [("movq", f"%{name}", f"{128 + 8 * i}(%rsp)") for i, name in enumerate(integers)]
    bind = [
        "subq $200, %rsp",
        ".cfi_adjust_cfa_offset 200",
        *(f"{move} {register}, {place}" for move, register, place in saved),
        "movq 8(%r11), %rdi",
        "movq 16(%r11), %rsi",
        "call pk_slice_bind",
        "movq 184(%rsp), %r11",
        "movq %rax, (%r11)",
        *(f"{move} {place}, {register}" for move, register, place in saved),
        "addq $200, %rsp",
        ".cfi_adjust_cfa_offset -200",
        "jmp *(%r11)",
    ]
    return _Machine("jmp {symbol}", "leaq {slot}(%rip), %r11\njmp *(%r11)", "\n".join(bind))


def _aarch64() -> _Machine:
    pairs = [f"q{i}, q{i + 1}, [sp, #{16 + 16 * i}]" for i in range(0, 8, 2)]
    pairs += [f"x{i}, x{i + 1}, [sp, #{144 + 8 * i}]" for i in range(0, 8, 2)]
    pairs += ["x8, x16, [sp, #208]"]
    bind = [
        "stp x29, x30, [sp, #-224]!",
        ".cfi_def_cfa_offset 224",
        ".cfi_offset x29, -224",
        ".cfi_offset x30, -216",
        "mov x29, sp",
        *(f"stp {pair}" for pair in pairs),
        "ldp x0, x1, [x16, #8]",
        "bl pk_slice_bind",
        "mov x17, x0",
        *(f"ldp {pair}" for pair in pairs),
        "str x17, [x16]",
        "ldp x29, x30, [sp], #224",
        ".cfi_restore x29",
        ".cfi_restore x30",
        ".cfi_def_cfa_offset 0",
        "br x17",
    ]
    stub = "adrp x16, {slot}\nadd x16, x16, :lo12:{slot}\nldr x17, [x16]\nbr x17"
    return _Machine("b {symbol}", stub, "\n".join(bind))


_MACHINES = {62: _x86_64, 183: _aarch64}  # By ELF's e_machine.


def assembly(e_machine: int, note: dict[str, str], imports: dict[str, str]) -> str:
    """The source for a slice with this note, which imports each function from a soname."""
    if e_machine not in _MACHINES:
        raise BuildError(f"polykern builds for x86-64 and aarch64, not ELF machine {e_machine}")
    machine = _MACHINES[e_machine]()
    parts = [f'.file "the {note["target"]} slice"', _note(note)]
    parts.append(_function(note["entry"], machine.jump.format(symbol="pk_slice_start")))
    if imports:
        parts.append(_function("pk_bind_import", machine.bind))
    for symbol, soname in imports.items():
        slot = f".Lslot.{symbol}"
        parts.append(_function(symbol, machine.stub.format(slot=slot)))
        parts.append(
            f'.section .rodata\n1: .asciz "{soname}"\n2: .asciz "{symbol}"\n'
            f".data\n.balign 8\n{slot}: .quad pk_bind_import, 1b, 2b"
        )
    # The sealer's script starts the constructors' section with this one, to make it plain data.
    parts.append('.section .pk_init.start, "aw", %progbits\n.balign 8\n.quad 0')
    parts.append('.section .note.GNU-stack, "", %progbits')
    return "\n\n".join(parts) + "\n"


def _function(name: str, body: str) -> str:
    return (
        f".text\n.balign 16\n.globl {name}\n.type {name}, %function\n{name}:\n"
        f".cfi_startproc\n{body}\n.cfi_endproc\n.size {name}, . - {name}"
    )


def _note(fields: dict[str, str]) -> str:
    text = "".join(f"{key}={value}\n" for key, value in fields.items()).encode()
    return (
        '.section .note.polykern.slice, "a", %note\n.balign 4\n'
        f'.long 9, {len(text)}, 1\n.asciz "polykern"\n.balign 4\n'
        f".byte {', '.join(map(str, text))}\n.balign 4"
    )
