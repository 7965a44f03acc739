"""The emulator's own facts about each GPU. They are not the generator's, so one mistake cannot be in both.

The source is each architecture's ISA guide. Bugs are named as LLVM 22 names its subtarget features.
"""

from dataclasses import dataclass
from typing import NamedTuple

from subtile.emulator.hardware import EXEC, VCC


class Counter(NamedTuple):
    """Counts a wave's memory instructions that have not completed."""

    name: str
    most: int
    """The largest count. When it is reached, the next instruction waits for the oldest."""
    wait: str
    """The instruction that waits on it, with a place for the count."""


class Counters(NamedTuple):
    """The counter of each kind of memory instruction. Two kinds may share one."""

    loads: Counter
    stores: Counter
    lds: Counter
    scalar: Counter


@dataclass(frozen=True, eq=False)
class Architecture:
    name: str
    wave_size: int
    named_sgprs: int
    counters: Counters
    lds_bytes: int
    """The most that one workgroup can have."""
    lds_dma_address_bits: int
    ocp_fp8: bool
    """Whether fp8 and bf8 are the OCP formats, not the FNUZ ones."""

    @property
    def exec(self) -> tuple[int, ...]:
        """The registers of EXEC that hold a bit for some lane."""
        return (EXEC, EXEC + 1)[: self.wave_size // 32]

    @property
    def vcc(self) -> tuple[int, ...]:
        return (VCC, VCC + 1)[: self.wave_size // 32]


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    architecture: Architecture
    bugs: tuple[str, ...] = ()


_VMCNT = Counter("vmcnt", 63, "s_waitcnt vmcnt({})")
_LGKMCNT = Counter("lgkmcnt", 15, "s_waitcnt lgkmcnt({})")
_CDNA_COUNTERS = Counters(loads=_VMCNT, stores=_VMCNT, lds=_LGKMCNT, scalar=_LGKMCNT)

CDNA2 = Architecture("CDNA2", 64, 102, _CDNA_COUNTERS, 65536, lds_dma_address_bits=16, ocp_fp8=False)
CDNA3 = Architecture("CDNA3", 64, 102, _CDNA_COUNTERS, 65536, lds_dma_address_bits=16, ocp_fp8=False)
CDNA4 = Architecture("CDNA4", 64, 102, _CDNA_COUNTERS, 163840, lds_dma_address_bits=18, ocp_fp8=True)
CDNA = (CDNA2, CDNA3, CDNA4)

TARGETS = {
    target.name: target
    for target in (
        Target("gfx942", CDNA3, ("negative-scratch-offset-bug", "cvt-fp8-vop1-bug")),
        Target("gfx950", CDNA4, ("negative-scratch-offset-bug",)),
    )
}
