"""What each supported GPU has. Code asks these fields, never the target's name."""

from typing import NamedTuple

from subtile.base.branchless import minimum
from subtile.base.rounding import ceil_div
from subtile.target.arch import Arch
from subtile.target.atom import Digit, TransposedRead
from subtile.target.cdna import CDNA2, CDNA3, CDNA4
from subtile.target.cdna5 import CDNA5
from subtile.target.copy import TENSOR, THROUGH_REGISTERS, TO_LDS, CopyAtom
from subtile.target.rdna import RDNA3, RDNA3_5, RDNA4


class Target(NamedTuple):
    name: str
    arch: Arch
    elements: frozenset[str]
    lds_bytes: int
    lds_granule: int  # LDS is handed to workgroups in units of this
    lds_read_banks: int  # banks that 8- and 16-byte reads see
    wide_read_phases: tuple[tuple[int, ...], ...]  # those of 32 lanes that a 16-byte read serves together
    compute_units: int  # as HIP counts them: on RDNA, workgroup processors of two CUs each
    clock_ghz: float
    hbm_gb_per_s: int
    copies: tuple[CopyAtom, ...] = (THROUGH_REGISTERS,)  # from memory into LDS, best first
    transposed_reads: tuple[TransposedRead, ...] = ()
    packed_converts: bool = False  # v_cvt_pk_{bf16,f16}_f32
    lane_swaps: bool = False  # v_permlane{16,32}_swap_b32
    other_compute_units: tuple[int, ...] = ()  # of smaller products and of one-die partitions
    halves: int = 1  # of a compute unit, each with `lds_bytes`, LDS banks and a vector cache
    register_granule: int = 8
    simds: int = 4
    xcds: int = 8
    max_threads: int = 1024
    max_waves_per_simd: int = 8
    vector_registers: int = 512  # per lane and SIMD, shared by VGPRs and AGPRs

    @property
    def wave_size(self) -> int:
        return self.arch.wave_size

    @property
    def instruction_set(self) -> "Target":
        """The target without its name, size and speed, so that GPUs with the same code compare equal."""
        sizes = {"compute_units": 0, "other_compute_units": (), "vector_registers": 0, "register_granule": 0}
        return self._replace(name="", clock_ghz=0, hbm_gb_per_s=0, **sizes)  # type: ignore[arg-type]

    def with_compute_units(self, count: int | None) -> "Target":
        """Describe a partition or a smaller product, with only the dies that so many units need."""
        if count is None:
            return self
        return self._replace(
            compute_units=count, xcds=minimum(self.xcds, ceil_div(count * self.xcds, self.compute_units))
        )


def _lanes(*runs: int) -> tuple[int, ...]:
    """List the lanes of four-lane runs, each named by its first lane."""
    return tuple(first + lane for first in runs for lane in range(4))


_EVERYWHERE = frozenset({"bf16", "f16", "f32", "f64", "i8", "i32"})
_MICROSCALED = {"mxfp8", "mxbf8", "mxfp6", "mxbf6", "mxfp4"}

# The guide does not say which lane reads what. These are from ds_transpose.h of ROCm/rocm-systems.
_TRANSPOSED_ON_GFX1250 = (
    TransposedRead(16, 16, (Digit(1, 8, 2), Digit(8, 2), Digit(16, 2, 16))),
    TransposedRead(8, 8, (Digit(1, 4, 2), Digit(4, 2), Digit(8, 4, 8))),
    TransposedRead(6, 12, (Digit(1, 4), Digit(4, 2, 16), Digit(8, 4, 4))),
    TransposedRead(4, 8, (Digit(1, 8), Digit(8, 2, 16), Digit(16, 2, 8))),
)

_PHASES_OF_GFX942 = _lanes(0, 20), _lanes(4, 16), _lanes(8, 28), _lanes(12, 24)


def _radeon(
    name: str, arch: Arch, units: int, ghz: float, gb_per_s: int, *, small_file: bool = False
) -> Target:
    """Describe a Radeon by its largest product. Read phases were measured on gfx1100 and gfx1201."""
    is_rdna4 = arch is RDNA4
    return Target(
        name=name,
        arch=arch,
        elements=_EVERYWHERE | {"fp8", "bf8"} if is_rdna4 else _EVERYWHERE,
        lds_bytes=65536,
        lds_granule=1024,
        lds_read_banks=32,
        wide_read_phases=tuple(_lanes(x, x + 4) for x in range(0, 32, 8)) if is_rdna4 else _PHASES_OF_GFX942,
        compute_units=units,
        clock_ghz=ghz,
        hbm_gb_per_s=gb_per_s,
        halves=2,
        register_granule=16 if small_file else 24,
        xcds=1,
        max_waves_per_simd=16,
        vector_registers=1024 if small_file else 1536,
    )


_RADEONS = (
    _radeon("gfx1100", RDNA3, 48, 2.5, 960),
    _radeon("gfx1101", RDNA3, 30, 2.43, 624),
    _radeon("gfx1102", RDNA3, 16, 2.65, 288, small_file=True),
    _radeon("gfx1103", RDNA3, 6, 2.8, 120, small_file=True),
    _radeon("gfx1150", RDNA3_5, 8, 2.9, 120, small_file=True),
    _radeon("gfx1151", RDNA3_5, 20, 2.9, 256),
    _radeon("gfx1152", RDNA3_5, 4, 3.0, 128, small_file=True),
    _radeon("gfx1153", RDNA3_5, 2, 2.8, 128, small_file=True),
    _radeon("gfx1200", RDNA4, 16, 3.13, 320),
    _radeon("gfx1201", RDNA4, 32, 2.97, 640),
)

TARGETS = {
    "gfx90a": Target(
        name="gfx90a",
        arch=CDNA2,
        elements=_EVERYWHERE,
        lds_bytes=65536,
        lds_granule=512,
        lds_read_banks=32,
        wide_read_phases=_PHASES_OF_GFX942,
        compute_units=104,
        clock_ghz=1.7,
        hbm_gb_per_s=1600,
        other_compute_units=(110,),
        xcds=1,
    ),
    "gfx942": Target(
        name="gfx942",
        arch=CDNA3,
        elements=_EVERYWHERE | {"xf32", "fp8_fnuz", "bf8_fnuz"},
        lds_bytes=65536,
        lds_granule=512,
        lds_read_banks=32,
        wide_read_phases=_PHASES_OF_GFX942,
        compute_units=304,
        clock_ghz=2.1,
        hbm_gb_per_s=5300,
        other_compute_units=(38, 80, 228),
    ),
    "gfx950": Target(
        name="gfx950",
        arch=CDNA4,
        elements=_EVERYWHERE | _MICROSCALED | {"fp8", "bf8"},
        lds_bytes=163840,
        lds_granule=1280,
        lds_read_banks=64,
        wide_read_phases=(_lanes(0, 12, 20, 24), _lanes(4, 8, 16, 28)),
        compute_units=256,
        clock_ghz=2.4,
        hbm_gb_per_s=8000,
        copies=(TO_LDS, THROUGH_REGISTERS),
        transposed_reads=tuple(map(TransposedRead, (16, 8, 6, 4), (8, 8, 12, 8))),
        packed_converts=True,
        lane_swaps=True,
        other_compute_units=(32,),
    ),
    "gfx1250": Target(
        name="gfx1250",
        arch=CDNA5,
        elements=_EVERYWHERE | _MICROSCALED | {"fp8", "bf8", "nvfp4"},
        lds_bytes=327680,
        lds_granule=2048,
        lds_read_banks=64,
        wide_read_phases=(tuple(range(16)), tuple(range(16, 32))),  # assumed
        compute_units=256,
        clock_ghz=2.4,
        hbm_gb_per_s=23300,
        copies=(TENSOR, THROUGH_REGISTERS),
        transposed_reads=_TRANSPOSED_ON_GFX1250,
        packed_converts=True,
        register_granule=16,
        max_waves_per_simd=16,
        vector_registers=1024,
    ),
    **{each.name: each for each in _RADEONS},
}

ARCHS = {arch.name: arch for arch in (CDNA2, CDNA3, CDNA4, CDNA5, RDNA3, RDNA3_5, RDNA4)}

_FIRSTS = {(each.instruction_set, each.vector_registers): name for name, each in reversed(TARGETS.items())}
# Twins differ only in size and speed, so a solution has the same plan and code on each. This gives the first.
TWINS = {name: _FIRSTS[each.instruction_set, each.vector_registers] for name, each in TARGETS.items()}
