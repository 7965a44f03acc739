"""What an instruction is: its unit, and the registers that it reads and writes. `action` adds the rest."""

import enum
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from subtile.emulator.hardware import mask_of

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
    """Bits that set an instruction apart in the rules for waits and hazards."""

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
    """Changes the wave's `IssueMode`."""


@dataclass(frozen=True, slots=True)
class Factor:
    """A or B of a matrix instruction."""

    registers: tuple[int, ...]
    scale: tuple[int, ...] = ()
    scale_byte: int = 0


@dataclass(frozen=True, slots=True)
class Matrix:
    """The operands of a matrix instruction."""

    opcode: str
    pipeline: Pipeline
    size: int
    """Rows of A, and columns of B."""
    passes: int
    """Each pass is four cycles."""
    a: Factor
    b: Factor
    c: tuple[int, ...]
    """Empty if C is a constant."""
    d: tuple[int, ...]
    factor_mask: int
    c_mask: int

    @property
    def is_xdl(self) -> bool:
        return self.pipeline == "xdl"


@dataclass(slots=True, eq=False)
class Operation:
    """The facts of one encoding, wherever it stands. Registers are numbered as in `hardware`."""

    unit: Unit
    _: KW_ONLY
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    merges: tuple[int, ...] = ()
    """Those of `writes` that keep part of their old value even under a full EXEC."""
    traits: int = 0
    data: tuple[int, ...] = ()
    """Those of `reads` that are a store's data, a dot product's addend or a lane select."""
    wait_states: int = 1
    branch_offset: int | None = None
    waits: Mapping[str, int] | None = None
    """For a wait: by a counter's name, the count that it waits for."""
    mfma: Matrix | None = None
    text: str = ""
    mnemonic: str = ""
    read_mask: int = field(init=False)
    write_mask: int = field(init=False)
    input_mask: int = field(init=False)
    """Every register whose old value can reach the result."""

    def __post_init__(self) -> None:
        self.read_mask = mask_of(self.reads)
        self.write_mask = mask_of(self.writes)
        self.input_mask = self.read_mask | mask_of(self.merges) if self.merges else self.read_mask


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
