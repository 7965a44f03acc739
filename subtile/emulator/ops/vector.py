"""Binds the vector ALU's opcodes to their operands and modifiers."""

import functools
from collections.abc import Callable

from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import SCC
from subtile.emulator.operation import Operation, Role, Trait, Unit
from subtile.emulator.ops import dpp
from subtile.emulator.ops.parts import (
    HALVES,
    SDWA_FIELDS,
    Part,
    VectorOpcode,
    combine,
    opcodes,
    result,
    source,
    width_of,
)
from subtile.emulator.records import BitField
from subtile.emulator.syntax import Operand, Statement, constant, in_registers

# In the order of their encoding, whose bits are the relations for which each holds: <, =, >, unordered.
_FLOAT_CONDITIONS = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru"
_INTEGER_CONDITIONS = "f lt eq le gt ne ge t"
_ALIASES = dict.fromkeys(("v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"), "v_mov_b32")

# The scalar ALU (RDNA3.5 on) and the pseudo-scalar unit (RDNA4) compute what these vector opcodes do.
_SCALAR_FLOATS = [
    *(f"{name}_{kind}" for name in ("add", "sub", "mul", "min", "max", "fmac") for kind in ("f32", "f16")),
    *(f"{name}_{kind}" for name in ("ceil", "floor", "trunc", "rndne") for kind in ("f32", "f16")),
    *(f"cvt_{kinds}" for kinds in ("f32_i32", "f32_u32", "i32_f32", "u32_f32", "f16_f32", "f32_f16")),
    *(f"{name}_{kind}" for name in ("minimum", "maximum") for kind in ("f32", "f16")),
    *("fmaak_f32", "fmamk_f32"),
]
_PSEUDO_SCALAR = [
    f"{name}_{kind}" for name in ("exp", "log", "rcp", "rsq", "sqrt") for kind in ("f32", "f16")
]


def with_clamp(statement: Statement, name: str) -> tuple[VectorOpcode, bool]:
    """Give the opcode to run, and whether its float result must then be clamped."""
    table = opcodes()
    if not statement.flag("clamp"):
        return table[name], False
    if saturating := table.get(f"{name}_clamp"):
        return saturating, False
    if table[name].results not in (("f32",), ("f16",)):
        raise Unmodelled(f"clamp on {statement.mnemonic}")
    return table[name], True


def _keeps_other_half(statement: Statement, opcode: VectorOpcode) -> bool:
    return opcode.results[0].endswith("16") and (
        opcode.keeps_other_half or statement.architecture.keeps_other_half
    )


def _fields(
    statement: Statement, opcode: VectorOpcode, inputs: list[Operand], output: Operand
) -> tuple[list[BitField | None], BitField | None, str]:
    """Give the parts of the sources and of the destination that SDWA or `op_sel` selects, and what becomes
    of the destination's other bits."""
    if statement.form == "sdwa":
        fields = [SDWA_FIELDS[statement.word(f"src{index}_sel", "DWORD")] for index in range(len(inputs))]
        return (
            fields,
            SDWA_FIELDS[statement.word("dst_sel", "DWORD")],
            statement.word("dst_unused", "UNUSED_PAD"),
        )
    chosen = zip(statement.numbers("op_sel"), [*inputs[:3], output], strict=False)
    *selects, to_high = (bit or operand.is_high for bit, operand in chosen)
    if any(high and width_of(kind) != 16 for high, kind in zip(selects, opcode.sources, strict=False)):
        raise Unmodelled(f"op_sel on a 32-bit operand of {statement.mnemonic}")
    is_half = _keeps_other_half(statement, opcode)
    if to_high and not is_half:
        raise Unmodelled(f"op_sel on the result of {statement.mnemonic}")
    return (
        [HALVES[1] if high else None for high in selects],
        HALVES[to_high] if is_half else None,
        "UNUSED_PRESERVE",
    )


def _operands(statement: Statement, opcode: VectorOpcode) -> tuple[list[Operand], list[Operand]]:
    """Give the outputs and the inputs, with those that the text leaves out."""
    operands, architecture = statement.operands, statement.architecture
    if architecture.is_rdna and statement.mnemonic.startswith("v_cmpx"):
        operands.insert(0, in_registers(*architecture.exec))
    outputs, inputs = operands[: len(opcode.results)], operands[len(opcode.results) :]
    if opcode.accumulates:
        inputs.append(outputs[0])
    if opcode.traits & Trait.DIVIDE_FINISH:
        inputs.append(in_registers(*architecture.vcc))
    return outputs, inputs


def _part(opcode: VectorOpcode, outputs: list[Operand], inputs: list[Operand]) -> Part:
    slots = [*map(source, inputs, opcode.sources), *map(result, outputs, opcode.results)]
    if opcode.traits & Trait.DOT:
        slots[2] = source(inputs[2], opcode.sources[2], None, Role.READ | Role.DATA)
    return opcode, slots


def part_of(statement: Statement) -> Part:
    """Bind an instruction that has no modifiers."""
    opcode = opcodes()[statement.mnemonic]
    return _part(opcode, *_operands(statement, opcode))


def _bind(name: str, statement: Statement, last_source: int | None = None) -> Operation:
    opcode, clamps = with_clamp(statement, name)
    outputs, inputs = _operands(statement, opcode)
    _, slots = part = _part(
        opcode, outputs, inputs if last_source is None else [*inputs, constant(last_source)]
    )
    traits, table, count = 0, None, len(opcode.sources)
    if statement.modifiers or ".h" in statement.text or _keeps_other_half(statement, opcode):
        fields, result_field, unused = _fields(statement, opcode, inputs, outputs[0])
        for index, field in enumerate(fields):
            if field:
                slots[index] = source(inputs[index], opcode.sources[index], field)
        if statement.form == "dpp":
            table, traits = dpp.table(statement), Trait.DPP
        merges = bool(traits or (result_field and unused == "UNUSED_PRESERVE"))
        slots[count] = result(outputs[0], opcode.results[0], result_field, unused, merges)
        if result_field and (statement.form == "sdwa" or result_field.shift):
            traits |= Trait.PARTIAL_WRITE
    parts = [part]
    if statement.mnemonic.startswith("v_cmpx") and not statement.architecture.is_rdna:  # a mask and EXEC
        parts.append((opcode, [*slots[:count], result(in_registers(*statement.architecture.exec), "mask")]))
    return combine(statement, parts, traits, clamps, table)


def _mixed_sign_dot(statement: Statement) -> Operation:
    a, b, *_ = statement.numbers("neg_lo")
    return _bind(statement.mnemonic, statement, a | b << 1)


def _bitop3(statement: Statement) -> Operation:
    return _bind(statement.mnemonic, statement, statement.number("bitop3"))


def _scalar_float(name: str, unit: Unit, statement: Statement, condition: int | None = None) -> Operation:
    opcode, operands = opcodes()[name], statement.operands
    if condition is None:
        part = _part(opcode, operands[:1], operands[1:] + operands[: opcode.accumulates])
    else:
        part = _part(opcode, [in_registers(SCC)], [*operands, constant(condition)])
    return combine(statement, [part], unit=unit)


def binders() -> dict[str, Callable[[Statement], Operation]]:
    bind, scalar = functools.partial, functools.partial(functools.partial, _scalar_float)
    found: dict[str, Callable[[Statement], Operation]] = {name: bind(_bind, name) for name in opcodes()}
    found |= {alias: bind(_bind, name) for alias, name in _ALIASES.items()}
    found |= {f"s_{name}": scalar(f"v_{name}", Unit.SALU) for name in _SCALAR_FLOATS}
    found |= {f"v_s_{name}": scalar(f"v_{name}", Unit.VALU) for name in _PSEUDO_SCALAR}
    for kind in (f"{letter}{width}" for letter in "uif" for width in (16, 32, 64)):
        found[f"v_cmpx_class_{kind}"] = bind(_bind, f"v_cmp_class_{kind}")
        for relations, name in enumerate(
            (_FLOAT_CONDITIONS if kind[0] == "f" else _INTEGER_CONDITIONS).split()
        ):
            compare = bind(_bind, f"v_cmp_{kind}", last_source=relations)
            found[f"v_cmp_{name}_{kind}"] = found[f"v_cmpx_{name}_{kind}"] = compare
            if kind[0] == "f":
                found[f"s_cmp_{name}_{kind}"] = scalar(f"v_cmp_{kind}", Unit.SALU, condition=relations)
    found |= dict.fromkeys(("v_bitop3_b32", "v_bitop3_b16"), _bitop3)
    return found | dict.fromkeys(("v_dot4_i32_iu8", "v_dot8_i32_iu4"), _mixed_sign_dot)
