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
    *("add_bf16", "mul_bf16", "fma_bf16", "min_bf16", "max_bf16", "minimum_f16", "maximum_f16"),
    *("min3_f16", "max3_f16", "min3_u16", "max3_u16", "min3_i16", "max3_i16"),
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
            repeats = statement.architecture.is_cdna5 and not operand.is_vector  # a scalar's first dword
            chosen = _dword(operand, 0 if repeats else select) if is_f32 else operand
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


def _swap_halves(statement: Statement) -> Operation:
    move, halves = opcodes()["v_mov_b16"], statement.operands
    slots = (
        [source(given, "b16", HALVES[given.is_high]), field_result(taken, HALVES[taken.is_high])]
        for given, taken in (halves, halves[::-1])
    )
    return combine(statement, [(move, each) for each in slots])


def _mixed_fma(statement: Statement) -> Operation:
    """Bind `v_fma_mix`, in which `op_sel_hi` makes a source 16 bits, and `op_sel` then picks its half."""
    output, *inputs = statement.operands
    halves, is_f16 = statement.numbers("op_sel"), statement.numbers("op_sel_hi")
    narrow = statement.mnemonic.rpartition("_")[2].replace("f32", "f16")
    kinds = [narrow if is_narrow else "f32" for is_narrow in is_f16[:3]]
    slots = [
        source(operand, kind, HALVES[half] if kind == narrow else None)
        for operand, kind, half in zip(inputs, kinds, halves, strict=False)
    ]
    kind, to_high = "f32" if "_f32" in statement.mnemonic else narrow, "mixhi" in statement.mnemonic
    slots.append(result(output, kind) if kind == "f32" else field_result(output, HALVES[to_high]))
    opcode, clamps = with_clamp(statement, "_".join(["v_fma_mix", kind, *kinds]))
    return combine(statement, [(opcode, slots)], Trait.PARTIAL_WRITE * to_high, clamps)


def dual(statement: Statement) -> Operation:
    """Bind VOPD: two vector instructions in one encoding."""
    parts = []
    for text in statement.text.split(" :: "):
        single = text.replace("v_dual_", "v_")
        if single.startswith("v_cndmask") and single.count(",") == 2:
            single += ", vcc_lo"
        if single.startswith("v_bitop2"):  # v_bitop3_b32 with a third source of 0
            operands, _, table = single.replace("bitop2", "bitop3").partition(" bitop3:")
            single = f"{operands}, 0, {table or 0}"
        half = Statement(single, statement.encoding, statement.architecture)
        if half.mnemonic not in opcodes():
            raise Unmodelled(f"the opcode {half.spelling} in a dual instruction")
        parts.append(part_of(half))
    statement.modifiers.clear()
    return combine(statement, parts)


BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{f"v_pk_{name}": _packed for name in _PACKED},
    **{
        f"v_fma_mix{name}": _mixed_fma
        for name in ("_f32", "lo_f16", "hi_f16", "_f32_bf16", "lo_bf16", "hi_bf16")
    },
    "v_swap_b16": _swap_halves,
    "v_pk_mov_b32": _packed_move,
}
