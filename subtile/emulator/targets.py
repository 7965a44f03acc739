"""The emulator's own facts about each GPU. They are not the generator's, so one mistake cannot be in both.

The source is each architecture's ISA guide. Bugs are named as LLVM names them, where it does.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from subtile.emulator.hardware import EXEC, VCC


class Counter(NamedTuple):
    """Counts a wave's memory instructions that have not completed."""

    name: str
    most: int
    """The largest count. When it is reached, the next instruction waits for the oldest."""
    wait: str
    """The instruction that waits on it, with a place for the count."""
    queue: int = 0
    """Sets apart two kinds that share a counter, but complete in any order against each other."""


class Counters(NamedTuple):
    """The counter of each kind of memory instruction. Two kinds may share one."""

    loads: Counter
    stores: Counter
    lds: Counter
    scalar: Counter
    copies: tuple[Counter, ...] = ()
    """CDNA5's: for asynchronous loads, asynchronous stores, and tensor instructions."""

    @property
    def distinct(self) -> list[Counter]:
        """The counters in the order by which the core numbers them."""
        return list(dict.fromkeys((*self[:4], *self.copies)))

    @property
    def routes(self) -> tuple[Counter, ...]:
        """The counter of each `Route` of core/machine.h."""
        return self.lds, *(self.copies or (self.loads,))


@dataclass(frozen=True, eq=False)
class Architecture:
    name: str
    wave_size: int
    named_sgprs: int
    counters: Counters
    lds_bytes: int
    """The most that one workgroup can have."""
    most_vgprs: int = 256
    lds_dma_address_bits: int = 16
    ocp_fp8: bool = True
    """Whether fp8 and bf8 are the OCP formats, not the FNUZ ones."""
    keeps_other_half: bool = False
    """Whether every 16-bit result and d16 load does. CDNA's loads zero it, as ECC is on."""
    loads_write_in_order: bool = True
    """Whether of two vector loads into one register, the later wins with no wait between them."""
    ids_in_trap_registers: bool = False
    """Whether the workgroup's id comes in `ttmp9` and `ttmp7`, not after the user SGPRs."""
    device_scope: str = "glc"
    """The modifier that takes a vector access past the caches that are not coherent."""
    barrier_orders_stores: bool = False
    """Whether LLVM waits only in the wave that sets a flag, as the compute unit keeps the others' order."""
    soffset_is_in_range_check: bool = False
    """Whether the ISA guide says that a buffer's range check counts soffset."""

    @property
    def has_several_l2s(self) -> bool:
        """From CDNA3 on, each keeps plain stores until they are written back."""
        return self.device_scope == "sc1" or self.is_cdna5

    @cached_property
    def is_rdna(self) -> bool:
        """Whether it has RDNA's encodings and rules, as CDNA5 does."""
        return self.name.startswith("RDNA") or self.is_cdna5

    @cached_property
    def is_cdna5(self) -> bool:
        return self.name == "CDNA5"

    @cached_property
    def with_wide_waves(self) -> "Architecture":
        return replace(self, wave_size=64)

    @cached_property
    def has_wide_waves(self) -> bool:
        """Whether this is RDNA running a kernel that asks for waves of 64."""
        return self.is_rdna and self.wave_size == 64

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
    encoded_as: str = ""
    """Another target whose instructions are all the same, so that the two share what is decoded."""

    @cached_property
    def with_wide_waves(self) -> "Target":
        return replace(self, architecture=self.architecture.with_wide_waves)


_VMCNT = Counter("vmcnt", 63, "s_waitcnt vmcnt({})")
_LGKMCNT = Counter("lgkmcnt", 15, "s_waitcnt lgkmcnt({})")
_CDNA_COUNTERS = Counters(loads=_VMCNT, stores=_VMCNT, lds=_LGKMCNT, scalar=_LGKMCNT)

CDNA2 = Architecture("CDNA2", 64, 102, _CDNA_COUNTERS, 65536, ocp_fp8=False, barrier_orders_stores=True)
CDNA3 = Architecture("CDNA3", 64, 102, _CDNA_COUNTERS, 65536, ocp_fp8=False, device_scope="sc1")
CDNA4 = Architecture("CDNA4", 64, 102, _CDNA_COUNTERS, 163840, lds_dma_address_bits=18, device_scope="sc1")
CDNA = (CDNA2, CDNA3, CDNA4)

RDNA3 = Architecture(
    "RDNA3",
    32,
    106,
    Counters(
        loads=_VMCNT,
        stores=Counter("vscnt", 63, "s_waitcnt_vscnt null, {}"),
        lds=_LGKMCNT._replace(most=63),
        scalar=_LGKMCNT._replace(most=63),
    ),
    65536,
    keeps_other_half=True,
    soffset_is_in_range_check=True,
)
"""RDNA3.5 too, which adds opcodes and changes none."""
RDNA4 = Architecture(
    "RDNA4",
    32,
    106,
    Counters(
        loads=Counter("loadcnt", 63, "s_wait_loadcnt {}"),
        stores=Counter("storecnt", 63, "s_wait_storecnt {}"),
        lds=Counter("dscnt", 63, "s_wait_dscnt {}"),
        scalar=Counter("kmcnt", 31, "s_wait_kmcnt {}"),
    ),
    65536,
    keeps_other_half=True,
    loads_write_in_order=False,
    ids_in_trap_registers=True,
    device_scope="scope",
)
_ASYNCCNT = Counter("asynccnt", 63, "s_wait_asynccnt {}")
_COPIES = _ASYNCCNT, _ASYNCCNT._replace(queue=1), Counter("tensorcnt", 63, "s_wait_tensorcnt {}")
CDNA5 = replace(
    RDNA4, name="CDNA5", counters=RDNA4.counters._replace(copies=_COPIES), lds_bytes=327680, most_vgprs=1024
)

_CDNA_BUGS = ("negative-scratch-offset-bug", "shift64-high-reg-bug")
_RDNA_BUGS = ("vcmpx-permlane-hazard",)
_GFX120_BUGS = (*_RDNA_BUGS, "valu-read-sgpr-hazard")
_GFX110_BUGS = (*_RDNA_BUGS, "mad-intra-fwd-bug", "valu-trans-use-hazard")

TARGETS = {
    target.name: target
    for target in (
        Target("gfx90a", CDNA2, _CDNA_BUGS),
        Target("gfx942", CDNA3, (*_CDNA_BUGS, "cvt-fp8-vop1-bug")),
        Target("gfx950", CDNA4, (*_CDNA_BUGS, "packed-fma-op-sel-bug")),
        Target("gfx1100", RDNA3, (*_GFX110_BUGS, "user-sgpr-init16-bug")),
        Target("gfx1101", RDNA3, _GFX110_BUGS, encoded_as="gfx1100"),
        Target("gfx1102", RDNA3, (*_GFX110_BUGS, "user-sgpr-init16-bug"), encoded_as="gfx1100"),
        Target("gfx1103", RDNA3, _GFX110_BUGS, encoded_as="gfx1100"),
        Target("gfx1150", RDNA3, _RDNA_BUGS),
        Target("gfx1151", RDNA3, _RDNA_BUGS, encoded_as="gfx1150"),
        Target("gfx1152", RDNA3, _RDNA_BUGS, encoded_as="gfx1150"),
        Target("gfx1153", RDNA3, _RDNA_BUGS, encoded_as="gfx1150"),
        Target("gfx1200", RDNA4, _GFX120_BUGS),
        Target("gfx1201", RDNA4, _GFX120_BUGS, encoded_as="gfx1200"),
        Target("gfx1250", CDNA5, (*_RDNA_BUGS, "initial-unclaused-vmem-bug", "empty-fixed-field")),
    )
}
