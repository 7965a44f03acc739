"""A decoded instruction: what it reads and writes, and the function that carries it out."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from subtile.emulator.hardware import mask_of

if TYPE_CHECKING:
    from subtile.emulator.ops.mfma import Mfma
    from subtile.emulator.ops.vector_plain import Plain
    from subtile.emulator.waves import Waves

Action = Callable[["Waves"], None]


class Unit(enum.Enum):
    """The part of a compute unit that executes an instruction."""

    CONTROL = "control"
    SALU = "salu"
    SMEM = "smem"
    VALU = "valu"
    MFMA = "mfma"
    LDS = "lds"
    VMEM = "vmem"


class Trait:
    """Bits that set an instruction apart in the rules for waits and wait states."""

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


def nothing(waves: Waves) -> None:
    """The action of an instruction that only takes time."""


@dataclass(slots=True, eq=False)
class Operation:
    """The meaning of one encoding, wherever it stands. Registers are numbered as in `hardware`."""

    unit: Unit
    run: Action = nothing
    run_tainted: Action = nothing
    """Takes the place of `run` when a register involved holds uninitialised bits."""
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    merges: tuple[int, ...] = ()
    """Those of `writes` that keep part of their old value even under a full EXEC."""
    traits: int = 0
    data: tuple[int, ...] = ()
    """Those of `reads` that are a store's data, a dot product's addend or a lane select."""
    wait_states: int = 1
    jump: Callable[[Waves], list[int | None]] | None = None
    """For a branch: where each wave goes, as an offset from the kernel's entry, or None if not taken."""
    branch_offset: int | None = None
    waits: tuple[int, int] | None = None
    """For `s_waitcnt`: its vmcnt and lgkmcnt."""
    mfma: Mfma | None = None
    plain: Plain | None = None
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
