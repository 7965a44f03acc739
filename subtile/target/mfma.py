"""CDNA's matrix instructions, in gfx942's spelling. Layouts and passes are from the ISA guides' chapter 7."""

from collections.abc import Iterator

from subtile.target.arch import Arch
from subtile.target.atom import PASS_CYCLES, Digit, MmaAtom, ResultLayout, plain_lanes
from subtile.target.elements import Element, accumulator_type

# How f8f6f4 instructions number their input formats, in `cbsz` (first input) and `blgp` (second).
FORMAT_CODES = {"fp8": 0, "bf8": 1, "fp6": 2, "bf6": 3, "fp4": 4}
_SCALE_BYTES = "op_sel:[{0},{1},0] op_sel_hi:[{2},{3},0]"
_LANES = 64
_BLOCKS = 16  # of a 4x4 instruction

_DEPTHS = (64, 32, 16, 8, 4)  # of 16x16 instructions. The 32x32 form has half the K and twice the passes
_BLOCK_K = {"f16": 4, "bf16": 4, "i8": 4, "f32": 1}


def atoms(arch: Arch, first: Element, second: Element) -> Iterator[MmaAtom]:
    """List MFMAs, best first: 16x16, then 32x32, each with the widest K first, then 4x4."""
    suffix, are_narrow = first.suffix_with(second), {first.mnemonic, second.mnemonic} <= FORMAT_CODES.keys()
    for side in (16, 32):
        if are_narrow and arch.has("v_mfma_f32_16x16x128_f8f6f4"):
            yield _f8f6f4(side, first, second)
        for k in _DEPTHS if suffix else ():
            atom = _square(side, k, f"{suffix}", first, second)
            if arch.has(atom.mnemonic):
                atom = atom._replace(cycles=PASS_CYCLES * arch.passes(atom.mnemonic))
                yield _for_f64(atom) if first.name == "f64" else atom
    if first == second and first.name in _BLOCK_K:
        yield from (atom for axis in "nmk" if arch.has((atom := _blocks(axis, first)).mnemonic))


def _square(side: int, k: int, suffix: str, first: Element, second: Element) -> MmaAtom:
    """Make a 16x16 or 32x32 atom, but for its cycles. `k` is that of the 16x16 form."""
    k, groups, acc = k * 16 // side, _LANES // side, accumulator_type(first)
    item_row = (Digit(1, 4),) if side == 16 else (Digit(4, 4, 8), Digit(1, 4))
    return MmaAtom(
        mnemonic=f"v_mfma_{acc.name}_{side}x{side}x{k}_{suffix}",
        modifiers="",
        cycles=0,
        accumulator=acc,
        first=plain_lanes(side, groups, k, first.bits),
        second=plain_lanes(side, groups, k, second.bits),
        result=ResultLayout((side, side), 1, (Digit(side, groups, 4),), (Digit(1, side),), item_row, ()),
    )


def _for_f64(atom: MmaAtom) -> MmaAtom:
    """Make a lane's results neighbours. The hardware gives it every fourth row, so feed it in that order."""
    first = atom.first._replace(lane_row=(Digit(1, 4, 4), Digit(4, 4)))
    return atom._replace(first=first, result=atom.result._replace(item_registers=2))


def _f8f6f4(side: int, first: Element, second: Element) -> MmaAtom:
    atom = _square(side, 128, "f8f6f4", first, second)
    scaled = first.is_mx or second.is_mx
    codes = {"cbsz": FORMAT_CODES[first.mnemonic], "blgp": FORMAT_CODES[second.mnemonic]}
    selects = [_SCALE_BYTES] * scaled
    # An 8-bit input is two runs, half of K apart.
    x, y = (
        plain_lanes(side, _LANES // side, atom.k, each.bits, runs=2 if each.bits == 8 else 1)
        for each in (first, second)
    )
    return atom._replace(
        mnemonic=atom.mnemonic.replace("v_mfma", "v_mfma_scale") if scaled else atom.mnemonic,
        modifiers=" ".join(selects + [f"{field}:{code}" for field, code in codes.items() if code]),
        cycles=side * (2 if 8 in (first.bits, second.bits) else 1),
        first=x,
        second=y,
        takes_scales=scaled,
    )


def _blocks(axis: str, element: Element) -> MmaAtom:
    """Make an atom of 16 blocks of 4x4, four lanes each, laid along one of M, N and K."""
    along_m, along_n, along_k = (_BLOCKS if axis == each else 1 for each in "mnk")
    k, acc = _BLOCK_K[element.name], accumulator_type(element)
    result = ResultLayout(
        shape=(4 * along_m, 4 * along_n),
        item_registers=1,
        lane_row=(Digit(4, along_m, 4),),
        lane_column=(Digit(1, 4), Digit(4, along_n, 4)),
        item_row=(Digit(1, 4),),
        item_column=(),
        summed_lanes=(4, 8, 16, 32) if axis == "k" else (),
    )
    first, second = (plain_lanes(rows, along_k, k * along_k, element.bits) for rows in result.shape)
    mnemonic = f"v_mfma_{acc.name}_4x4x{k}_16b_{element.name}"
    return MmaAtom(mnemonic, "", 2 * PASS_CYCLES, acc, first, second, result)
