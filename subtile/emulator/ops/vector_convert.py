"""Conversions to and from fp8, bf8 and fp4, each of which selects parts of registers in its own way."""

import functools
from collections.abc import Callable
from typing import Any

from subtile.emulator.action import Runnable
from subtile.emulator.hardware import Array
from subtile.emulator.operation import Trait
from subtile.emulator.ops import formats
from subtile.emulator.ops.vector_engine import Part, build
from subtile.emulator.ops.vector_op import op
from subtile.emulator.ops.vector_operands import BitField, destination, field_destination, source
from subtile.emulator.syntax import Operand, Statement

SDWA_FIELDS: dict[str, BitField | None] = {
    **{f"BYTE_{index}": BitField(8 * index, 8) for index in range(4)},
    **{f"WORD_{index}": BitField(16 * index, 16) for index in range(2)},
    "DWORD": None,
}


def _format(name: str, statement: Statement) -> formats.Minifloat:
    return formats.E2M1 if name == "fp4" else formats.eight_bit(name, statement.architecture)


def _scale(bits: Array) -> Array:
    """Only the exponent of a scale counts."""
    scale: Array = formats.E8M0_VALUES[bits >> 23 & 0xFF]
    return scale


def _widen(name: str, count: int, statement: Statement) -> Runnable:
    """`v_cvt_f32_fp8` and `v_cvt_pk_f32_fp8`: SDWA or, on RDNA4, a modifier picks the byte or the pair."""
    output, packed = statement.operands
    values = _format(name, statement).values
    convert = op("f32 = u32", lambda code: values[code])
    field = SDWA_FIELDS[statement.word("src0_sel", "DWORD")]
    is_high = count == 2 and (statement.numbers("op_sel")[0] or packed.is_high)
    first = field.shift if field else 16 if is_high else 8 * statement.number("byte_sel")
    parts = [
        Part(
            convert,
            [source(packed, "u32", BitField(first + 8 * i, 8))],
            [destination(_nth(output, i), "f32")],
        )
        for i in range(count)
    ]
    return build(parts)


def _nth(operand: Operand, index: int) -> Operand:
    return Operand((operand.registers[index],))


def _widen_scaled(name: str, result: str, count: int, statement: Statement) -> Runnable:
    """`v_cvt_scalef32_[pk_]f32_fp8` and the like: `op_sel` picks the item or the pair."""
    output, packed, scale = statement.operands
    narrow = _format(name, statement)
    convert = op(f"{result} = u32 u32", lambda code, by: (narrow.values[code] * _scale(by)).astype("f4"))
    low, high, *_ = statement.numbers("op_sel")
    first = (low + 2 * high) * count * narrow.bits
    parts = []
    for index in range(count):
        if result == "f32":
            written = destination(_nth(output, index), result)
        else:
            unused = "UNUSED_PRESERVE" if index else "UNUSED_PAD"
            written = field_destination(output, BitField(16 * index, 16), unused)._replace(merges=False)
        code = source(packed, "u32", BitField(first + index * narrow.bits, narrow.bits))
        parts.append(Part(convert, [code, source(scale, "u32")], [written]))
    return build(parts)


def _narrow(name: str, statement: Statement) -> Runnable:
    """`v_cvt_[scalef32_]pk_fp8_f32`: two values into the part of the destination that `op_sel` picks."""
    output, *inputs = statement.operands
    narrow = _format(name, statement)
    selects = statement.numbers("op_sel")
    part = selects[2] + 2 * selects[3] if name == "fp4" else selects[len(inputs)] or output.is_high

    def compute(low: Array, high: Array, *scale: Array, saturate: bool = name == "fp4") -> Any:
        codes = [narrow.encode(x / _scale(*scale) if scale else x, saturate) for x in (low, high)]
        return codes[0] | codes[1] << narrow.bits

    kinds = ["f32", "f32", "u32"][: len(inputs)]
    convert = op(
        f"u32 = {' '.join(kinds)}",
        compute,
        part_width=narrow.bits,
        without_overflow=functools.partial(compute, saturate=True),
    )
    written = field_destination(output, BitField(part * 2 * narrow.bits, 2 * narrow.bits))
    traits = Trait.PARTIAL_WRITE | (0 if part else Trait.LOW_CONVERT)
    return build([Part(convert, list(map(source, inputs, kinds)), [written])], traits)


_EIGHT_BIT, _SCALED = ("fp8", "bf8"), ("fp8", "bf8", "fp4")

BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    **{f"v_cvt_f32_{name}": functools.partial(_widen, name, 1) for name in _EIGHT_BIT},
    **{f"v_cvt_pk_f32_{name}": functools.partial(_widen, name, 2) for name in _EIGHT_BIT},
    **{f"v_cvt_pk_{name}_f32": functools.partial(_narrow, name) for name in _EIGHT_BIT},
    **{f"v_cvt_scalef32_pk_{name}_f32": functools.partial(_narrow, name) for name in _SCALED},
    **{f"v_cvt_scalef32_f32_{name}": functools.partial(_widen_scaled, name, "f32", 1) for name in _EIGHT_BIT},
    **{
        f"v_cvt_scalef32_pk_{result}_{name}": functools.partial(_widen_scaled, name, result, 2)
        for name in _SCALED
        for result in ("f32", "f16", "bf16")
    },
}
