"""RDNA's and CDNA5's matrix instructions. Layouts are from the ISA guides' sections on WMMA."""

from collections.abc import Iterator

from subtile.target.arch import Arch
from subtile.target.atom import PASS_CYCLES, Digit, MmaAtom, ResultLayout, plain_lanes
from subtile.target.elements import MX, NV, Element, accumulator_type

_SIDE = 16
_SIGNED = "neg_lo:[1,1,0]"  # integers are unsigned without it
# Each half of the wave has eight neighbouring rows of one column.
_RESULT = ResultLayout((_SIDE, _SIDE), 1, (Digit(_SIDE, 2, 8),), (Digit(1, _SIDE),), (Digit(1, 8),), ())
# RDNA3 gives the halves alternate rows. Feeding it the rows in that order makes them neighbours.
_ALTERNATING = Digit(1, 2, 8), Digit(2, 8)
_DEPTHS = (128, 64, 32, 16, 4)
_NARROW = {"fp8", "bf8", "fp6", "bf6", "fp4"}
_HALVES = "matrix_a_scale:MATRIX_SCALE_ROW{0} matrix_b_scale:MATRIX_SCALE_ROW{1}"
_E4M3 = "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3"


def atoms(arch: Arch, first: Element, second: Element) -> Iterator[MmaAtom]:
    """List WMMAs, widest K first. Each half of the wave holds half of K, but on RDNA3 all of it.

    A lane's K is given as one run. CDNA5 numbers it otherwise, which is harmless since both inputs do.
    """
    acc, groups = accumulator_type(first), 2 if "rdna4" in arch.opcode_sets else 1
    suffix = "iu8" if first == second and first.name == "i8" else first.suffix_with(second)
    for k in _DEPTHS:
        if arch.has(mnemonic := f"v_wmma_{acc.name}_16x16x{k}_{suffix}"):
            lanes = plain_lanes(_SIDE, groups, k, first.bits)
            rows = lanes if groups == 2 else lanes._replace(lane_row=_ALTERNATING)
            cycles = PASS_CYCLES * arch.passes(mnemonic)
            yield MmaAtom(mnemonic, _SIGNED if first.is_integer else "", cycles, acc, rows, lanes, _RESULT)
    scalings = {first.scaling, second.scaling}
    if {first.mnemonic, second.mnemonic} <= _NARROW and (scalings == {NV} or scalings - {None} == {MX}):
        mnemonic = f"v_wmma_scale{'16' if NV in scalings else ''}_f32_16x16x128_f8f6f4"
        if arch.has(mnemonic):
            yield _scaled(mnemonic, first, second)


def _scaled(mnemonic: str, first: Element, second: Element) -> MmaAtom:
    formats = (
        f"matrix_a_fmt:MATRIX_FMT_{first.mnemonic.upper()} matrix_b_fmt:MATRIX_FMT_{second.mnemonic.upper()}"
    )
    x, y = (
        plain_lanes(_SIDE, 2, 128, each.bits, runs=4 if each.bits == 8 else 2) for each in (first, second)
    )
    return MmaAtom(
        mnemonic=mnemonic,
        modifiers=" ".join([formats, _HALVES, *[_E4M3] * (first.scaling == NV)]),
        cycles=PASS_CYCLES * (1 if first.bits == second.bits == 4 else 2),
        accumulator=accumulator_type(first),
        first=x,
        second=y,
        result=_RESULT,
        takes_scales=True,
        scales_by_row=True,
    )
