"""The packed, mixed and dual forms of the vector ALU's opcodes."""

import dataclasses
import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Operation, Trait
from subtile.emulator.ops.parts import (
    HALVES,
    Part,
    combine,
    field_result,
    half_result,
    nth,
    opcodes,
    result,
    source,
)
from subtile.emulator.ops.vector import part_of, with_clamp
from subtile.emulator.syntax import Operand, Statement

_PACKED = (
    *("add_f32", "mul_f32", "fma_f32", "add_f16", "mul_f16", "fma_f16", "min_f16", "max_f16"),
    *("add_u16", "add_i16", "sub_u16", "sub_i16", "mul_lo_u16", "mad_u16", "mad_i16"),
    *("min_u16", "min_i16", "max_u16", "max_i16", "lshlrev_b16", "lshrrev_b16", "ashrrev_i16"),
)


def _dword(operand: Operand, index: int) -> Operand:
    """Choose one register of a pair."""
    if operand.registers:
        return nth(operand, index)
    if index and operand.constant != 0:
        raise Unmodelled("the upper dword of a packed constant; clear its bit in op_sel_hi")
    return operand


@functools.lru_cache(maxsize=1 << 10)
def _negated(operand: Operand) -> Operand:
    return dataclasses.replace(operand, negate=True)


def _packed(statement: Statement) -> Operation:
    opcode, clamps = with_clamp(statement, statement.mnemonic.replace("_pk", ""))
    output, *inputs = statement.operands
    selects = statement.numbers("op_sel"), statement.numbers("op_sel_hi", default=1)
    negations = statement.numbers("neg_lo"), statement.numbers("neg_hi")
    is_f32 = opcode.results == ("f32",)
    parts: list[Part] = []
    for half in (0, 1):
        slots = []
        for operand, kind, select, negate in zip(
            inputs, opcode.sources, selects[half], negations[half], strict=False
        ):
            chosen = _dword(operand, select) if is_f32 else operand
            slots.append(
                source(_negated(chosen) if negate else chosen, kind, None if is_f32 else HALVES[select])
            )
        slots.append(result(nth(output, half), "f32") if is_f32 else half_result(output, half))
        parts.append((opcode, slots))
    # LLVM asks for the wait state only when op_sel_hi's first bit is set, and its output runs on hardware.
    is_late = statement.mnemonic in ("v_pk_mul_f32", "v_pk_fma_f32") and selects[1][0]
    return combine(statement, parts, Trait.PACKED_F32 if is_late else 0, clamps)


def _packed_move(statement: Statement) -> Operation:
    output, *inputs = statement.operands
    selects, move = statement.numbers("op_sel"), opcodes()["v_mov_b32"]
    statement.numbers("op_sel_hi")  # has no effect on this opcode
    slots = (
        [source(_dword(inputs[half], selects[half]), "u32"), result(nth(output, half), "u32")]
        for half in (0, 1)
    )
    return combine(statement, [(move, each) for each in slots])


def _mixed_fma(statement: Statement) -> Operation:
    """Bind `v_fma_mix`, in which `op_sel_hi` makes a source f16, and `op_sel` then picks its half."""
    output, *inputs = statement.operands
    halves, is_f16 = statement.numbers("op_sel"), statement.numbers("op_sel_hi")
    kinds = ["f16" if narrow else "f32" for narrow in is_f16[:3]]
    slots = [
        source(operand, kind, HALVES[half] if kind == "f16" else None)
        for operand, kind, half in zip(inputs, kinds, halves, strict=False)
    ]
    kind, to_high = statement.mnemonic[-3:], statement.mnemonic == "v_fma_mixhi_f16"
    slots.append(result(output, kind) if kind == "f32" else field_result(output, HALVES[to_high]))
    opcode, clamps = with_clamp(statement, "_".join(["v_fma_mix", kind, *kinds]))
    return combine(statement, [(opcode, slots)], Trait.PARTIAL_WRITE * to_high, clamps)


def dual(statement: Statement) -> Operation:
    """Bind VOPD: two vector instructions in one encoding."""
    parts = []
    for text in statement.text.split(" :: "):
        single = text.replace("v_dual_", "v_") + ", vcc_lo" * text.startswith("v_dual_cndmask")
        half = Statement(single, statement.encoding, statement.architecture)
        if half.mnemonic not in opcodes():
            raise Unmodelled(f"the opcode {half.spelling} in a dual instruction")
        parts.append(part_of(half))
    statement.modifiers.clear()
    return combine(statement, parts)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{f"v_pk_{name}": _packed for name in _PACKED},
    **dict.fromkeys(("v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16"), _mixed_fma),
    "v_pk_mov_b32": _packed_move,
}
