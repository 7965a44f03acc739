"""What an instruction is: its unit, the registers that it reads and writes, and its record for the core."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Pipeline = Literal["xdl", "f32", "f64", "wmma"]
"""CDNA's XDL, SGEMM and DGEMM, whose results arrive at different times, and RDNA's WMMA."""


class Unit(enum.Enum):
    """The part of a compute unit that executes an instruction."""

    CONTROL = "control"
    SALU = "salu"
    SMEM = "smem"
    VALU = "valu"
    MFMA = "mfma"
    """WMMA too."""
    LDS = "lds"
    VMEM = "vmem"

    __hash__ = object.__hash__  # Enum's own is written in Python, and units are keys in hot caches


class Trait:
    """Bits that set an instruction apart in the rules for waits and hazards. See core/record.h too."""

    TRANSCENDENTAL = 1 << 0
    PARTIAL_WRITE = 1 << 1
    PACKED_F32 = 1 << 2
    DOT = 1 << 3
    DPP = 1 << 4
    SWAP = 1 << 5
    READ_LANE = 1 << 6
    WRITE_LANE = 1 << 7
    LDS_DMA = 1 << 8
    STORE = 1 << 9
    FLAT = 1 << 10
    LOW_CONVERT = 1 << 11
    FAILS = 1 << 12
    BRANCH = 1 << 13
    BARRIER = 1 << 14
    """Waits for the other waves of the workgroup."""
    END = 1 << 15
    DIVIDE_FINISH = 1 << 16
    F64_FMA = 1 << 17
    F64_MFMA = 1 << 18
    LOW_HALF = 1 << 19
    HIGH_HALF = 1 << 20
    """A load that writes, or a store that reads, only that half of its register."""
    ATOMIC = 1 << 21
    COHERENT = 1 << 22
    """A global access that happens where the whole device sees it."""
    WRITES_BACK = 1 << 23
    INVALIDATES_SHARED = 1 << 24
    """The caches between the compute unit's own and the point where the whole device agrees."""
    INVALIDATES_OWN = 1 << 25
    INVALIDATES_SCALAR = 1 << 26
    SWITCH = 1 << 27
    """Changes the wave's `IssueMode`, by what a register holds."""
    COPY = 1 << 28
    """CDNA5's asynchronous and tensor instructions."""


class Matrix(NamedTuple):
    """The operands of a matrix instruction."""

    opcode: str
    pipeline: Pipeline
    size: int
    """Rows of A, and columns of B."""
    passes: int
    """Each pass is four cycles."""
    a: tuple[int, ...]
    b: tuple[int, ...]
    c: tuple[int, ...]
    """Empty if C is a constant."""
    d: tuple[int, ...]
    factor_mask: int
    """The registers of A and B and of their scales."""
    c_mask: int

    @property
    def is_xdl(self) -> bool:
        return self.pipeline == "xdl"


class Role:
    """Bits that say what an instruction does with an operand."""

    READ = 1
    WRITE = 2
    MERGE = 4
    """Written, but part of the old value stays even under a full EXEC."""
    DATA = 8
    """Read as a store's data, a dot product's addend or a lane select."""


class Slot(NamedTuple):
    """An operand in one role."""

    record: bytes
    registers: tuple[int, ...]
    role: int
    read_mask: int
    write_mask: int
    is_plain: bool
    """Whether it is 32 bits that need no modifier."""


@dataclass(slots=True, eq=False)
class Operation:
    """The facts of one encoding, wherever it stands. Registers are numbered as in `hardware`."""

    unit: Unit
    record: bytes
    slots: Sequence[Slot]
    read_mask: int
    write_mask: int
    traits: int
    table: object
    """The memory that `record` points to, if any."""
    text: str
    mnemonic: str
    wait_states: int = 1
    branch_offset: int | None = None
    waits: Mapping[str, int] | None = None
    """For a wait: by a counter's name, the count that it waits for."""
    mfma: Matrix | None = None
    next_mode: int | None = None
    """The `IssueMode` after it, if it sets that to a constant."""
    is_expert_mode: bool | None = None
    """Whether expert scheduling mode is on after it, if it sets that."""
    refusal: str = ""
    """For one with `Trait.FAILS`: why it cannot run."""

    def registers(self, role: int) -> list[int]:
        return [register for slot in self.slots if slot.role & role for register in slot.registers]

    @property
    def reads(self) -> list[int]:
        return self.registers(Role.READ)

    @property
    def writes(self) -> list[int]:
        return self.registers(Role.WRITE)

    @property
    def data(self) -> list[int]:
        return self.registers(Role.DATA)


@dataclass(slots=True, eq=False)
class Instruction:
    """An operation at its place in a kernel."""

    address: int
    """Bytes from the kernel's entry."""
    file_offset: int
    """Bytes from the start of the ELF file."""
    encoding: bytes
    operation: Operation

    @property
    def size(self) -> int:
        return len(self.encoding)

    @property
    def text(self) -> str:
        return self.operation.text

    @property
    def mnemonic(self) -> str:
        """The opcode without an encoding suffix such as `_e32`."""
        return self.operation.mnemonic

    @property
    def branch_target(self) -> int | None:
        offset = self.operation.branch_offset
        return None if offset is None else self.address + self.size + offset

    def __str__(self) -> str:
        return f"{self.address:#06x}: {self.text}"
