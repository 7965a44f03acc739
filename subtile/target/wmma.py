"""RDNA's matrix instructions. Layouts are from the ISA guides' sections on WMMA."""

from collections.abc import Iterator

from subtile.target.arch import Arch
from subtile.target.atom import PASS_CYCLES, Digit, MmaAtom, ResultLayout, plain_lanes
from subtile.target.elements import Element, accumulator_type

_SIDE = 16
_SIGNED = "neg_lo:[1,1,0]"  # integers are unsigned without it
# Each half of the wave has eight neighbouring rows of one column.
_RESULT = ResultLayout((_SIDE, _SIDE), 1, (Digit(_SIDE, 2, 8),), (Digit(1, _SIDE),), (Digit(1, 8),), ())
# RDNA3 gives the halves alternate rows. Feeding it the rows in that order makes them neighbours.
_ALTERNATING = Digit(1, 2, 8), Digit(2, 8)


def atoms(arch: Arch, first: Element, second: Element) -> Iterator[MmaAtom]:
    """List WMMAs. On RDNA4 each half of the wave holds half of K, and on RDNA3 all of it."""
    acc = accumulator_type(first)
    suffix = "iu8" if first == second and first.is_integer else first.suffix_with(second)
    mnemonic = f"v_wmma_{acc.name}_16x16x16_{suffix}"
    if not arch.has(mnemonic):
        return
    groups = 2 if "rdna4" in arch.opcode_sets else 1
    lanes = plain_lanes(_SIDE, groups, _SIDE, first.bits)
    yield MmaAtom(
        mnemonic=mnemonic,
        modifiers=_SIGNED if first.is_integer else "",
        cycles=PASS_CYCLES * arch.passes(mnemonic),
        accumulator=acc,
        first=lanes if groups == 2 else lanes._replace(lane_row=_ALTERNATING),
        second=lanes,
        result=_RESULT,
    )
