"""Registers, and the one bit space in which every effect of an instruction is declared."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from subtile.base.errors import SubtileError
from subtile.target.gpus import ARCHS


class IsaError(SubtileError):
    """An instruction that the hardware would not run as written."""


# Each file is as large as on any architecture. The passes hold a kernel to the registers that it declares.
# VGPRs come last, which keeps the masks of most kernels short.
MAX_BUFFERS = 8
_SIZES = {"special": 8, "tokens": 2 * MAX_BUFFERS + 2} | {
    file: max(getattr(arch, f"{file}gprs") for arch in ARCHS.values()) for file in "sav"
}
_STARTS = accumulate(_SIZES.values(), initial=0)
_FILES = {file: (start, size) for (file, size), start in zip(_SIZES.items(), _STARTS, strict=False)}
_FIRST_TOKEN = _FILES["tokens"][0]


class Register:
    """A run of registers in one file. Make them with `v`, `a` and `s`, which share equal ones."""

    __slots__ = ("alignment", "count", "file", "index", "mask", "shape", "text")

    def __init__(self, file: str, index: int, count: int, name: str | None = None) -> None:
        first_bit, size = _FILES[file]
        self.file, self.index, self.count = file, index, count
        self.text = name or (f"{file}{index}" if count == 1 else f"{file}[{index}:{index + count - 1}]")
        if index < 0 or count < 1 or index + count > size:
            raise IsaError(f"{self.text} is outside {file}0 to {file}{size - 1}")
        self.shape = f"{file[0]}{count}"  # as the opcode tables spell it; special registers are scalars
        self.mask = ((1 << count) - 1) << (first_bit + index)
        # What the index must be a multiple of, for this run to be one operand.
        self.alignment = 1 if count == 1 else 4 if file == "s" and count > 2 else 2

    def part(self, first: int, count: int = 1) -> "Register":
        if first < 0 or first + count > self.count:
            raise IsaError(f"{self.text} has no registers {first} to {first + count - 1}")
        return register(self.file, self.index + first, count)

    def __getitem__(self, index: int) -> "Register":
        return self.part(index)

    def __iter__(self) -> Iterator["Register"]:
        return (register(self.file, self.index + offset, 1) for offset in range(self.count))

    def __repr__(self) -> str:
        return self.text


@cache
def register(file: str, index: int, count: int) -> Register:
    return Register(file, index, count)


def v(index: int, count: int = 1) -> Register:
    return register("v", index, count)


def a(index: int, count: int = 1) -> Register:
    return register("a", index, count)


def s(index: int, count: int = 1) -> Register:
    return register("s", index, count)


SPECIAL = {
    name: Register("special", index, count, name)
    for name, index, count in (
        ("vcc", 0, 2),
        ("vcc_lo", 0, 1),
        ("vcc_hi", 1, 1),
        ("exec", 2, 2),
        ("exec_lo", 2, 1),
        ("exec_hi", 3, 1),
        ("m0", 4, 1),
        ("scc", 5, 1),
    )
}
VCC, EXEC, M0, SCC = (SPECIAL[name] for name in ("vcc", "exec", "m0", "scc"))

AGPR_MASK = a(0, _SIZES["a"]).mask
VECTOR_MASK = v(0, _SIZES["v"]).mask | AGPR_MASK
SCALAR_FILE_MASK = s(0, _SIZES["s"]).mask
SCALAR_MASK = SCALAR_FILE_MASK | VCC.mask | EXEC.mask | M0.mask


def low_half(mask: Register) -> Register:
    """Give the part of a lane mask that a wave of 32 uses."""
    if mask.count == 1:
        return mask
    return SPECIAL[f"{mask.text}_lo"] if mask.file == "special" else mask[0]


def lds_filled(buffer: int) -> int:
    """Make the token that stays pending, like a loaded register, until a write to this buffer lands."""
    return 1 << (_FIRST_TOKEN + 2 * buffer)


def lds_read(buffer: int) -> int:
    """Make the token for a read of the buffer. A barrier names the tokens that it must wait for."""
    return lds_filled(buffer) << 1


UNNAMED_LDS = lds_filled(MAX_BUFFERS)  # an access that does not say which buffer it touches
ALL_LDS = (UNNAMED_LDS << 1) - lds_filled(0)
ALL_FILLS = sum(map(lds_filled, range(MAX_BUFFERS)))


def runs_in(mask: int) -> list[Register]:
    """List the VGPRs, AGPRs and SGPRs of an effect mask, in as few runs as there can be."""
    runs = []
    for file in "vas":
        first_bit, size = _FILES[file]
        bits = mask >> first_bit & (1 << size) - 1
        while bits:
            start = (bits & -bits).bit_length() - 1
            above = bits + (1 << start)
            runs.append(register(file, start, (above & -above).bit_length() - 1 - start))
            bits &= above
    return runs


def names_in(mask: int) -> str:
    """Name the registers of an effect mask, for messages."""
    every = [register(file, index, 1) for file in "vas" for index in range(_FILES[file][1])]
    return ", ".join(reg.text for reg in (*every, VCC, EXEC, M0, SCC) if reg.mask & mask)
