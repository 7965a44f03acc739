"""Conversions to and from fp8, bf8 and fp4, each of which selects parts of registers in its own way."""

import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Operation, Role, Trait, Unit
from subtile.emulator.ops.matrix_layout import FORMATS
from subtile.emulator.ops.parts import (
    HALVES,
    SDWA_FIELDS,
    Part,
    combine,
    field_result,
    half_result,
    nth,
    opcodes,
    result,
    source,
)
from subtile.emulator.records import BitField, build, vector
from subtile.emulator.syntax import Statement
from subtile.emulator.targets import Architecture


def minifloat(name: str, architecture: Architecture) -> str:
    """Name the format that `fp8`, `bf8` or `fp4` in a mnemonic means there."""
    if name == "fp4":
        return "e2m1"
    return {"fp8": "e4m3", "bf8": "e5m2"}[name] + ("" if architecture.ocp_fp8 else "fnuz")


def _bits_of(name: str) -> int:
    return int(name[-1])


def _widen(name: str, count: int, statement: Statement) -> Operation:
    """Bind `v_cvt_[pk_]f32_fp8`: SDWA or, on RDNA4, a modifier picks the byte or the pair."""
    output, packed = statement.operands
    opcode = opcodes()[f"widen_{minifloat(name, statement.architecture)}"]
    field = SDWA_FIELDS[statement.word("src0_sel", "DWORD")]
    is_high = count == 2 and (statement.numbers("op_sel")[0] or packed.is_high)
    first = field.shift if field else 16 if is_high else 8 * statement.number("byte_sel")
    codes = [source(packed, "u32", BitField((first + 8 * index) % 32, 8)) for index in range(count)]
    return combine(
        statement, [(opcode, [code, result(nth(output, i), "f32")]) for i, code in enumerate(codes)]
    )


def _widen_scaled(name: str, kind: str, count: int, statement: Statement) -> Operation:
    """Bind `v_cvt_scalef32_[pk_]f32_fp8` and the like: `op_sel` picks the item or the pair."""
    output, packed, scale = statement.operands
    opcode, bits = opcodes()[f"widen_{minifloat(name, statement.architecture)}_to_{kind}"], _bits_of(name)
    low, high, *_ = statement.numbers("op_sel")
    parts: list[Part] = []
    for index in range(count):
        code = source(packed, "u32", BitField(((low + 2 * high) * count + index) * bits % 32, bits))
        written = result(nth(output, index), kind) if kind == "f32" else half_result(output, index)
        parts.append((opcode, [code, source(scale, "u32"), written]))
    return combine(statement, parts)


def _narrow(name: str, statement: Statement) -> Operation:
    """Bind `v_cvt_[scalef32_]pk_fp8_f32`: two values go into the part of the result that `op_sel` picks."""
    output, *inputs = statement.operands
    opcode = opcodes()[f"narrow_{minifloat(name, statement.architecture)}" + "_scaled" * (len(inputs) > 2)]
    selects, width = statement.numbers("op_sel"), 2 * _bits_of(name)
    part = selects[2] + 2 * selects[3] if name == "fp4" else selects[len(inputs)] or output.is_high
    slots = [*map(source, inputs, opcode.sources), field_result(output, BitField(part * width, width))]
    return combine(statement, [(opcode, slots)], Trait.PARTIAL_WRITE | (0 if part else Trait.LOW_CONVERT))


def _widen_to_f16(name: str, count: int, statement: Statement) -> Operation:
    """Bind `v_cvt_[pk_]f16_fp8`."""
    output, packed = statement.operands
    opcode = opcodes()[f"widen_{minifloat(name, statement.architecture)}_f16"]
    from_high, to_high, *_ = statement.numbers("op_sel")
    first = 16 * (from_high or packed.is_high) if count == 2 else 8 * statement.number("byte_sel")
    codes = [source(packed, "u32", BitField(first + 8 * index, 8)) for index in range(count)]
    if count == 1:
        return combine(
            statement, [(opcode, [*codes, field_result(output, HALVES[to_high or output.is_high])])]
        )
    return combine(statement, [(opcode, [code, half_result(output, i)]) for i, code in enumerate(codes)])


def _narrow_f16(name: str, statement: Statement) -> Operation:
    """Bind `v_cvt_pk_fp8_f16`."""
    output, pair = statement.operands
    half = HALVES[any(statement.numbers("op_sel")[1:]) or output.is_high]
    slots = [*(source(pair, "f16", each) for each in HALVES), field_result(output, half)]
    return combine(statement, [(opcodes()[f"narrow_{minifloat(name, statement.architecture)}_f16"], slots)])


def _eight(name: str, kind: str, widens: bool, statement: Statement) -> Operation:
    """Bind `v_cvt_scale_pk8_f32_fp8` or `v_cvt_scalef32_pk8_fp8_f32`, and the like."""
    output, values, scale = statement.operands
    counts = (_bits_of(name) // 4, int(kind[-2:]) // 4)[:: 1 if widens else -1]
    slots = vector(values, Role.READ, counts[0]), source(scale, "u32"), vector(output, Role.WRITE, counts[1])
    formats = map(FORMATS.index, (minifloat(name, statement.architecture), kind))
    if not widens:  # by the exponent of an f32
        return build(statement, Unit.VALU, "narrow_eight", slots, (*formats, 0, 23, 23))
    select = statement.number("scale_sel")
    if name == "fp4":  # the guide's table 36
        first, step = (select >> 1 & 1, 2) if select & 4 else (select & 2, 1)
    elif select < 8:  # and 37
        first, step = select & 2 | select >> 2, 0
    elif select == 8:
        first, step = 0, 1
    else:
        raise Unmodelled("this scale_sel")
    return build(
        statement,
        Unit.VALU,
        "widen_eight",
        slots,
        (*formats, 16 * (select & 1), 8 * first, 8 * (first + step)),
    )


_EIGHT_BIT, _SCALED = ("fp8", "bf8"), ("fp8", "bf8", "fp4")

BINDERS: dict[str, Callable[[Statement], Operation]] = {
    **{f"v_cvt_f32_{name}": functools.partial(_widen, name, 1) for name in _EIGHT_BIT},
    **{f"v_cvt_pk_f32_{name}": functools.partial(_widen, name, 2) for name in _EIGHT_BIT},
    **{f"v_cvt_pk_{name}_f32": functools.partial(_narrow, name) for name in _EIGHT_BIT},
    **{f"v_cvt_scalef32_pk_{name}_f32": functools.partial(_narrow, name) for name in _SCALED},
    **{f"v_cvt_scalef32_f32_{name}": functools.partial(_widen_scaled, name, "f32", 1) for name in _EIGHT_BIT},
    **{
        f"v_cvt_scalef32_pk_{kind}_{name}": functools.partial(_widen_scaled, name, kind, 2)
        for name in _SCALED
        for kind in ("f32", "f16", "bf16")
    },
    **{f"v_cvt_f16_{name}": functools.partial(_widen_to_f16, name, 1) for name in _EIGHT_BIT},
    **{f"v_cvt_pk_f16_{name}": functools.partial(_widen_to_f16, name, 2) for name in _EIGHT_BIT},
    **{f"v_cvt_pk_{name}_f16": functools.partial(_narrow_f16, name) for name in _EIGHT_BIT},
    **{
        mnemonic: functools.partial(_eight, name, kind, widens)
        for name in _SCALED
        for kind in ("f32", "f16", "bf16")
        for mnemonic, widens in (
            (f"v_cvt_scale_pk8_{kind}_{name}", True),
            (f"v_cvt_scalef32_pk8_{name}_{kind}", False),
        )
    },
}
