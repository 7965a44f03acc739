"""Conversions between stored elements and the 32-bit values that arithmetic uses."""

import struct
from collections.abc import Sequence

from subtile.codegen import scalars
from subtile.isa import Instruction, Register, op
from subtile.target import Arch, Element, Target

_HIGH_HALVES = 0x07060302  # a selector for v_perm_b32
_QUIET_NAN = 0x7FC00000
_T = scalars.VECTOR_TEMPORARIES
_S = scalars.SCALAR_TEMPORARIES
MASKS = [_S.part(first, 2) for first in range(0, 8, 2)]  # compares take turns, and so need no nops
CONSTANT = _S[8]


def float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


def in_fours(values: Sequence[Register]) -> list[list[tuple[Register, Register]]]:
    """Take the values four at a time, each with a mask register of its own."""
    return [list(zip(values[first:], MASKS, strict=False)) for first in range(0, len(values), len(MASKS))]


def widen(
    arch: Arch, element: Element, result: Register, source: Register, item: int = 0
) -> list[Instruction]:
    """Convert item number `item` of `source` to an f32 or, for integers, an i32."""
    if element.bits == 32:
        return [] if result is source else [op.v_mov_b32(result, source)]
    if element.name == "bf16":
        return [op.v_and_b32(result, 0xFFFF0000, source) if item else op.v_lshlrev_b32(result, 16, source)]
    if element.is_integer:
        return [op.v_bfe_i32(result, source, item * element.bits, element.bits)]
    if element.bits == 8 and arch.sdwa:  # on gfx942 the plain form is unreliable: LLVM's `cvt-fp8-vop1-bug`
        return [op[f"v_cvt_f32_{element.mnemonic}_sdwa"](result, source, mods=f"src0_sel:BYTE_{item}")]
    shift = [op.v_lshrrev_b32(result, item * element.bits, source)] if item else []
    return [*shift, op[f"v_cvt_f32_{element.mnemonic}"](result, result if item else source)]


def narrows_in_one_step(target: Target, element: Element) -> bool:
    return element.bits >= 32 or (element.bits == 16 and target.packed_converts)


def narrow(target: Target, element: Element, runs: list[Register]) -> list[Instruction]:
    """Round each run's values to nearest even, and pack them into the run's first registers."""
    if element.bits >= 32:
        return []
    if element.is_integer:
        return _saturated_bytes(runs)
    values = [value for run in runs for value in run]
    pairs = [
        (run[first * element.bits // 32], run[first], run[min(first + 1, run.count - 1)], first % 4 == 2)
        for run in runs
        for first in range(0, run.count, 2)
    ]
    if element.largest:
        convert = op[f"v_cvt_pk_{element.mnemonic}_f32"]
        packs = [convert(*pair[:3], mods="op_sel:[0,0,1]" if pair[3] else "") for pair in pairs]
        return [*_saturate(values, element.largest), *packs]
    if target.packed_converts:
        return [op[f"v_cvt_pk_{element.mnemonic}_f32"](*pair[:3]) for pair in pairs]
    if element.name == "f16":
        joins = [op.v_pack_b32_f16(*pair[:3]) for pair in pairs]
        return [*(op.v_cvt_f16_f32(value, value) for value in values), *joins]
    joins = [op.v_perm_b32(packed, high, low, CONSTANT) for packed, low, high, _ in pairs]
    return [*_round_to_high_half(values), op.s_mov_b32(CONSTANT, _HIGH_HALVES), *joins]


def _saturated_bytes(runs: list[Register]) -> list[Instruction]:
    instructions = [op.s_mov_b32(CONSTANT, 127), op.v_mov_b32(_T[4], -128)]
    for run in runs:
        for place, value in enumerate(run):
            word, byte = run[place // 4], place % 4
            instructions += (
                op.v_med3_i32(value, value, CONSTANT, _T[4]),
                op.v_and_b32(value if byte else word, 0xFF, value),
            )
            if byte:
                instructions.append(op.v_lshl_or_b32(word, value, 8 * byte, word))
    return instructions


def _saturate(values: list[Register], largest: float) -> list[Instruction]:
    """Clamp values that the conversion would overflow to NaN or infinity. A NaN stays one."""
    instructions = [op.s_mov_b32(CONSTANT, float_bits(largest)), op.v_mov_b32(_T[4], float_bits(-largest))]
    for group in in_fours(values):
        instructions += [op.v_cmp_o_f32(mask, value, value) for value, mask in group]
        instructions += [op.v_med3_f32(_T[i], value, CONSTANT, _T[4]) for i, (value, _) in enumerate(group)]
        instructions += [op.v_cndmask_b32(value, value, _T[i], mask) for i, (value, mask) in enumerate(group)]
    return instructions


def _round_to_high_half(values: list[Register]) -> list[Instruction]:
    instructions = [op.s_mov_b32(CONSTANT, 0x7FFF), op.v_mov_b32(_T[4], _QUIET_NAN)]
    for group in in_fours(values):
        instructions += [op.v_cmp_o_f32(mask, value, value) for value, mask in group]
        for value, mask in group:
            instructions += (
                op.v_bfe_u32(_T[0], value, 16, 1),
                op.v_add3_u32(value, value, _T[0], CONSTANT),
                op.v_cndmask_b32(value, _T[4], value, mask),
            )
    return instructions
