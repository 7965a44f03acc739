"""The vector ALU as an atom: the lanes form a grid, and each multiplies one pair of elements."""

from subtile.target.arch import Arch
from subtile.target.atom import Digit, Lanes, MmaAtom, ResultLayout
from subtile.target.elements import Element

_ROWS = 8
_CYCLES = {64: 4, 32: 1}  # by the wave's size
_RDNA_F64_CYCLES = 16  # a Radeon RX 7900 XTX has 1/32 of its dual-issue f32 rate
_MNEMONICS = {"f32": "v_fmac_f32", "f64": "v_fmac_f64", "i32": "v_mad_i32_i24"}


def vector_atom(arch: Arch, acc: Element) -> MmaAtom:
    """Make the atom, whose inputs have the accumulators' type."""
    columns = arch.wave_size // _ROWS
    down, across = (Digit(1, _ROWS),), (Digit(_ROWS, columns),)
    is_slow_f64 = acc.name == "f64" and "cdna" not in arch.opcode_sets
    return MmaAtom(
        mnemonic="v_fma_f64" if is_slow_f64 else _MNEMONICS[acc.name],
        modifiers="",
        cycles=_RDNA_F64_CYCLES if is_slow_f64 else _CYCLES[arch.wave_size],
        accumulator=acc,
        first=Lanes(_ROWS, down, 1, 1, 1, acc.bits),
        second=Lanes(columns, across, 1, 1, 1, acc.bits),
        result=ResultLayout((_ROWS, columns), acc.bits // 32, down, across, (), ()),
        on_matrix_unit=False,
        adds_in_place=not (acc.is_integer or is_slow_f64),
    )
