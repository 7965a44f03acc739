"""Binds the scalar ALU's opcodes, which core/scalar_opcodes.h lists, to their operands."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from subtile.emulator.hardware import EXEC, SCC
from subtile.emulator.native import core, rows_of
from subtile.emulator.operation import Operation, Role, Slot, Unit
from subtile.emulator.records import EMPTY, build, scalar
from subtile.emulator.syntax import Operand, Statement, constant, in_registers

_SCC = in_registers(SCC)
_SETS_SCC = scalar(_SCC, role=Role.WRITE)
_LOGIC = ("and", "or", "xor", "andn1", "andn2", "orn1", "orn2", "nand", "nor", "xnor")


class ScalarOpcode(NamedTuple):
    fields: tuple[int, int]
    result: str
    sources: list[str]
    flags: list[str]


def _slots(opcode: ScalarOpcode, result: Operand, named: list[Operand]) -> list[Slot]:
    slots = [
        scalar(result, "u32", Role.WRITE),
        EMPTY,
        EMPTY,
        EMPTY,
        EMPTY if "KEPT" in opcode.flags else _SETS_SCC,
    ]
    for place, kind in enumerate(opcode.sources):
        slots[1 + place] = scalar(_SCC if kind == "scc" else named[place], kind)
    return slots


def _alu(opcode: ScalarOpcode, statement: Statement) -> Operation:
    named = statement.operands
    if "SHORT_IMMEDIATE" in opcode.flags:
        is_signed = statement.mnemonic.endswith("i32")
        named[-1] = constant(statement.signed_immediate if is_signed else statement.immediate)
    result = _SCC if opcode.result == "scc" else named[0] if "ACCUMULATES" in opcode.flags else named.pop(0)
    return build(statement, Unit.SALU, "scalar_alu", _slots(opcode, result, named), opcode.fields)


def _save_exec(opcode: ScalarOpcode, statement: Statement) -> Operation:
    saved, source = statement.operands
    mask = in_registers(*(EXEC, EXEC + 1)[: len(saved.registers)])
    slots = [*_slots(opcode, mask, [source, mask]), scalar(saved, "u32", Role.WRITE)]
    return build(statement, Unit.SALU, "save_exec", slots, opcode.fields)


@functools.cache
def binders() -> dict[str, Callable[[Statement], Operation]]:
    opcodes = {}
    for number, (name, kinds, flags) in rows_of(core().scalar_opcode):
        result, *sources = kinds.split()
        opcodes[name] = ScalarOpcode((number, name.startswith("s_mov_")), result, sources, flags.split(" | "))
    return {
        **{name: functools.partial(_alu, opcode) for name, opcode in opcodes.items()},
        **{
            f"s_{name}_saveexec_b{width}": functools.partial(_save_exec, opcodes[f"s_{name}_b{width}"])
            for name in _LOGIC
            for width in (32, 64)
        },
    }
