"""Binds vector ALU opcodes to their operands and modifiers."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import Array
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops import dpp, vector_convert, vector_float, vector_integer, vector_plain
from subtile.emulator.ops.vector_engine import Part, build
from subtile.emulator.ops.vector_op import VALUE_TYPES, VectorOp, op
from subtile.emulator.ops.vector_operands import BitField, Destination, destination, field_destination, source
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

OPS = {**vector_integer.OPS, **vector_float.OPS}

_HALVES = (BitField(0, 16), BitField(16, 16))
_PACKED = {
    f"v_pk_{name}": OPS[f"v_{name}"]
    for name in (
        *("add_f32", "mul_f32", "fma_f32", "add_f16", "mul_f16", "fma_f16", "min_f16", "max_f16"),
        *("add_u16", "add_i16", "sub_u16", "sub_i16", "mul_lo_u16", "mad_u16", "mad_i16"),
        *("min_u16", "min_i16", "max_u16", "max_i16", "lshlrev_b16", "lshrrev_b16", "ashrrev_i16"),
    )
}


def _with_output_modifiers(statement: Statement, base: VectorOp) -> VectorOp:
    if not statement.flag("clamp"):
        return base
    if base.saturating:
        return dataclasses.replace(base, compute=base.saturating, bitwise=(), carries=False)
    if base.results not in (("f32",), ("f16",)):
        raise Unmodelled(f"clamp on {statement.mnemonic}")

    def clamped(*values: Array) -> Any:
        return np.fmin(np.fmax(base.compute(*values), 0), 1)

    return dataclasses.replace(base, compute=clamped)


def _fields(
    statement: Statement, base: VectorOp, operands: list[Operand]
) -> tuple[list[BitField | None], BitField | None, str]:
    """The parts of the sources and of the destination that SDWA or `op_sel` selects, and what becomes
    of the destination's other bits."""
    if statement.form == "sdwa":
        fields = [
            vector_convert.SDWA_FIELDS[statement.word(f"src{index}_sel", "DWORD")] for index in range(3)
        ]
        result = vector_convert.SDWA_FIELDS[statement.word("dst_sel", "DWORD")]
        return fields, result, statement.word("dst_unused")
    chosen = zip(statement.numbers("op_sel"), operands, strict=False)
    *selects, to_high = (bit or operand.is_high for bit, operand in chosen)
    kinds = (*base.sources, base.results[0])
    if any(
        high and VALUE_TYPES[kind].width != 16 for high, kind in zip((*selects, to_high), kinds, strict=True)
    ):
        raise Unmodelled(f"op_sel on a 32-bit operand of {statement.mnemonic}")
    is_half = _keeps_other_half(statement, base)
    if to_high and not is_half:
        raise Unmodelled(f"op_sel on the result of {statement.mnemonic}")
    return (
        [_HALVES[1] if high else None for high in selects],
        _HALVES[to_high] if is_half else None,
        "UNUSED_PRESERVE",
    )


def _keeps_other_half(statement: Statement, base: VectorOp) -> bool:
    is_half = VALUE_TYPES[base.results[0]].width == 16
    return is_half and (base.keeps_other_half or statement.architecture.keeps_other_half)


def _operands(statement: Statement, base: VectorOp) -> tuple[list[Operand], list[Operand]]:
    """Outputs and inputs, with those that the text leaves out."""
    operands, architecture = statement.operands, statement.architecture
    if architecture.is_rdna and statement.mnemonic.startswith("v_cmpx"):
        operands.insert(0, Operand(architecture.exec))
    outputs, inputs = operands[: len(base.results)], operands[len(base.results) :]
    if base.accumulates:
        inputs.append(outputs[0])
    if base.traits & Trait.DIVIDE_FINISH:
        inputs.append(Operand(architecture.vcc))
    return outputs, inputs


def part_of(statement: Statement) -> Part:
    """For an instruction with no modifiers."""
    base = OPS[statement.mnemonic]
    outputs, inputs = _operands(statement, base)
    return Part(base, list(map(source, inputs, base.sources)), list(map(destination, outputs, base.results)))


def _bind(statement: Statement, base: VectorOp, writes_exec: bool = False) -> Runnable:
    outputs, inputs = _operands(statement, base)
    sources = list(map(source, inputs, base.sources))
    destinations = list(map(destination, outputs, base.results))
    traits, enable = 0, None
    if statement.modifiers or ".h" in statement.text or _keeps_other_half(statement, base):
        base = _with_output_modifiers(statement, base)
        fields, result_field, unused = _fields(statement, base, [*inputs, outputs[0]])
        for index, field in enumerate(fields):
            if field:
                sources[index] = source(inputs[index], base.sources[index], field)
        if result_field:
            destinations[0] = field_destination(outputs[0], result_field, unused)
            if statement.form == "sdwa" or result_field.shift:
                traits |= Trait.PARTIAL_WRITE
        if statement.form == "dpp":
            sources[0], enable = dpp.apply(statement, sources[0])
            traits |= Trait.DPP
    parts = [Part(base, sources, destinations)]
    if writes_exec:
        parts.append(Part(base, sources, [destination(Operand(statement.architecture.exec), "mask")]))
    return build(parts, traits, enable)


def _ordinary(statement: Statement) -> Runnable:
    base = OPS[statement.mnemonic]
    plain = vector_plain.as_plain(base, statement)
    if plain is None:
        return _bind(statement, base)
    # Most such instructions never leave the fast path, so the general one is bound when first needed.
    general = _Lazy(statement, base)
    reads = tuple(register for operand in plain.sources for register in operand.registers)
    return vector_plain.PlainRunnable(
        Unit.VALU,
        vector_plain.action([plain], general.run),
        general.run_tainted,
        reads=reads,
        writes=(plain.result,),
        traits=base.traits,
        data=plain.sources[-1].registers if base.traits & Trait.DOT else (),
        plain=plain,
    )


class _Lazy:
    def __init__(self, statement: Statement, base: VectorOp) -> None:
        self._statement, self._base = statement, base

    @functools.cached_property
    def _operation(self) -> Runnable:
        return _bind(self._statement, self._base)

    def run(self, waves: Waves) -> None:
        self._operation.run(waves)

    def run_tainted(self, waves: Waves) -> None:
        self._operation.run_tainted(waves)


def _compare_into_exec(statement: Statement) -> Runnable:
    """CDNA writes the named mask and EXEC. RDNA names none, and writes only EXEC."""
    return _bind(
        statement,
        OPS[statement.mnemonic.replace("v_cmpx", "v_cmp")],
        writes_exec=not statement.architecture.is_rdna,
    )


def _count_lanes_below(statement: Statement) -> Runnable:
    is_high = "_hi_" in statement.mnemonic
    return _bind(statement, vector_integer.lane_count(statement.architecture.wave_size, is_high))


def _mixed_sign_dot(bits: int, statement: Statement) -> Runnable:
    a, b, *_ = ("ui"[is_signed] for is_signed in statement.numbers("neg_lo"))
    return _bind(statement, vector_integer.dot(bits, a, b, "i"))


def _bitop3(statement: Statement) -> Runnable:
    kind = "u16" if statement.mnemonic.endswith("b16") else "u32"
    compute = vector_integer.truth_table(statement.number("bitop3"))
    signature = f"{kind} = {kind} {kind} {kind}"
    return _bind(statement, op(signature, compute, bitwise=(0, 1, 2), keeps_other_half=True))


def _dword(operand: Operand, index: int) -> Operand:
    """One register of a pair."""
    if operand.registers:
        return Operand((operand.registers[index],))
    if index and operand.constant != 0:
        raise Unmodelled("the upper dword of a packed constant; clear its bit in op_sel_hi")
    return operand


def _packed(statement: Statement) -> Runnable:
    base = _with_output_modifiers(statement, _PACKED[statement.mnemonic])
    output, *inputs = statement.operands
    selects = statement.numbers("op_sel"), statement.numbers("op_sel_hi", default=1)
    negations = statement.numbers("neg_lo"), statement.numbers("neg_hi")
    is_f32 = base.results == ("f32",)
    parts = []
    for half in (0, 1):
        sources = []
        for operand, kind, select, negate in zip(
            inputs, base.sources, selects[half], negations[half], strict=False
        ):
            chosen = _dword(operand, select) if is_f32 else operand
            if negate:
                chosen = dataclasses.replace(chosen, negate=True)
            sources.append(source(chosen, kind, None if is_f32 else _HALVES[select]))
        parts.append(Part(base, sources, [_packed_destination(output, half, is_f32)]))
    # LLVM asks for the wait state only when op_sel_hi's first bit is set, and its output runs on hardware.
    is_late = statement.mnemonic in ("v_pk_mul_f32", "v_pk_fma_f32") and selects[1][0]
    return build(parts, Trait.PACKED_F32 if is_late else 0)


def _packed_destination(output: Operand, half: int, is_f32: bool) -> Destination:
    if is_f32:
        return destination(_dword(output, half), "f32")
    return field_destination(output, _HALVES[half], "UNUSED_PRESERVE" if half else "UNUSED_PAD")._replace(
        merges=False
    )


def _packed_move(statement: Statement) -> Runnable:
    output, *inputs = statement.operands
    selects = statement.numbers("op_sel")
    statement.numbers("op_sel_hi")  # has no effect on this opcode
    return build(
        [
            Part(
                OPS["v_mov_b32"],
                [source(_dword(inputs[half], selects[half]), "u32")],
                [destination(_dword(output, half), "u32")],
            )
            for half in (0, 1)
        ]
    )


def _mixed_fma(statement: Statement) -> Runnable:
    """`op_sel_hi` makes a source f16, and `op_sel` then picks its half."""
    output, *inputs = statement.operands
    halves, is_f16 = statement.numbers("op_sel"), statement.numbers("op_sel_hi")
    kinds = ["f16" if narrow else "f32" for narrow in is_f16[:3]]
    sources = [
        source(operand, kind, _HALVES[half] if kind == "f16" else None)
        for operand, kind, half in zip(inputs, kinds, halves, strict=False)
    ]
    if statement.mnemonic == "v_fma_mix_f32":
        result, written, traits = "f32", destination(output, "f32"), 0
    else:
        to_high = statement.mnemonic == "v_fma_mixhi_f16"
        result, written = "f16", field_destination(output, _HALVES[to_high])
        traits = Trait.PARTIAL_WRITE if to_high else 0
    base = _with_output_modifiers(statement, op(f"{result} = {' '.join(kinds)}", vector_float.fma))
    return build([Part(base, sources, [written])], traits)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **dict.fromkeys(OPS, _ordinary),
    **{name.replace("v_cmp", "v_cmpx"): _compare_into_exec for name in OPS if name.startswith("v_cmp_")},
    **dict.fromkeys(_PACKED, _packed),
    **dict.fromkeys(("v_bitop3_b32", "v_bitop3_b16"), _bitop3),
    **dict.fromkeys(("v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16"), _mixed_fma),
    **dict.fromkeys(("v_mbcnt_lo_u32_b32", "v_mbcnt_hi_u32_b32"), _count_lanes_below),
    **{f"v_dot{32 // bits}_i32_iu{bits}": functools.partial(_mixed_sign_dot, bits) for bits in (4, 8)},
    **vector_convert.BINDERS,
    "v_pk_mov_b32": _packed_move,
}
