"""RDNA3's dot products as atoms, for a few tokens: each lane has a row of its own, and all share a column.

Its WMMA is a chain of these instructions, with their rate and their rounding. But that always takes 16
columns, and both halves of the wave must hold, and so convert, the same inputs.
"""

from collections.abc import Iterator

from subtile.target.arch import Arch
from subtile.target.atom import Digit, Lanes, MmaAtom, ResultLayout, plain_lanes
from subtile.target.elements import WIDE_TYPES, Element, accumulator_type

_K = 2


def atoms(arch: Arch, first: Element, second: Element) -> Iterator[MmaAtom]:
    if "rdna3" not in arch.opcode_sets or first != second or first.name not in WIDE_TYPES:
        return
    own, shared = plain_lanes(arch.wave_size, 1, _K, first.bits), Lanes(1, (), 1, _K, 1, first.bits)
    result = ResultLayout((arch.wave_size, 1), 1, (Digit(1, arch.wave_size),), (), (), ())
    atom = MmaAtom(f"v_dot2_f32_{first.name}", "", 1, accumulator_type(first), own, shared, result, False)
    yield atom
    yield atom._replace(first=shared, second=own, result=result.transposed())
