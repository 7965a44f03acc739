"""Binds scalar ALU opcodes to their operands."""

import dataclasses
from collections.abc import Callable

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import EXEC, SCC, U32
from subtile.emulator.operation import Unit
from subtile.emulator.ops.scalar_table import LOGIC, OPS, WITH_16_BIT_IMMEDIATE, ScalarOp
from subtile.emulator.ops.spread import bitwise_spread
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

ScalarReader = Callable[[Waves], list[int]]

_SCC = Operand((SCC,))


def _signed(value: int, width: int) -> int:
    return value - (value >> width - 1 << width)


def reader(operand: Operand, kind: str = "u32") -> ScalarReader:
    """A function that gives a scalar operand's value in each wave."""
    width, is_signed = 64 if kind.endswith("64") else 32, kind[0] == "i"
    if not operand.registers:
        value = operand.bits(width)
        if is_signed:
            value = _signed(value, 32 if value <= U32 else 64)  # a literal has 32 bits
        return lambda waves: [value] * waves.count
    low, high = operand.registers[0], operand.registers[-1]

    def pair(waves: Waves) -> list[int]:
        return [a | b << 32 for a, b in zip(waves.s[low], waves.s[high], strict=True)]

    unsigned: ScalarReader = pair if low != high else lambda waves: waves.s[low]

    def signed(waves: Waves) -> list[int]:
        values = unsigned(waves)
        return [_signed(value, width) for value in values] if max(values) >> width - 1 else values

    return signed if is_signed else unsigned


def _taint_of(waves: Waves, operand: Operand, kind: str) -> list[int]:
    bits = [0] * waves.count
    for index, register in enumerate(operand.registers):
        words = taint.bits_of(waves, register).tolist()
        bits = [old | word << 32 * index for old, word in zip(bits, words, strict=True)]
    width = 32 * len(operand.registers)
    return [_signed(value, width) for value in bits] if kind[0] == "i" and width else bits


def _result_taint(op: ScalarOp, values: tuple[int, ...], taints: tuple[int, ...]) -> int:
    if any(taints[op.bitwise :]):
        return -1
    return int(bitwise_spread(op.compute, values, {i: bits for i, bits in enumerate(taints) if bits}))


def _bind(op: ScalarOp, destination: Operand, sources: list[Operand]) -> Runnable:
    kinds = op.kinds.split()[1:]
    readers = [reader(source, kind) for source, kind in zip(sources, kinds, strict=True)]
    compute, scc, results = op.compute, op.scc, destination.registers
    if not results:
        raise Unmodelled("this kind of destination")
    low, is_pair, sets_exec = results[0], len(results) == 2, results[0] in (EXEC, EXEC + 1)
    reads = tuple(register for source in sources for register in source.registers)

    def run(waves: Waves) -> None:
        if len(readers) == 2:  # the usual case, written out because it is faster
            values = list(map(compute, readers[0](waves), readers[1](waves)))
        else:
            values = list(map(compute, *[read(waves) for read in readers]))
        waves.s[low] = [value & U32 for value in values]
        if is_pair:
            waves.s[low + 1] = [value >> 32 & U32 for value in values]
        if scc:
            waves.s[SCC] = list(map(scc, values))
        if sets_exec:
            waves.exec_changed()

    def run_tainted(waves: Waves) -> None:
        values = zip(*[read(waves) for read in readers], strict=True)
        taints = zip(*[_taint_of(waves, *source) for source in zip(sources, kinds, strict=True)], strict=True)
        spread = [_result_taint(op, *wave) for wave in zip(values, taints, strict=True)]
        origin = taint.origin_of(waves, reads)
        for index, register in enumerate(results):
            words = [bits >> 32 * index & U32 for bits in spread]
            taint.assign(waves, register, np.array(words, np.uint32), origin)
        if scc:
            taint.assign(waves, SCC, np.array([bits != 0 for bits in spread], np.uint32), origin)
        run(waves)

    return Runnable(Unit.SALU, run, run_tainted, reads=reads, writes=(*results, SCC) if scc else results)


def _alu(statement: Statement) -> Runnable:
    op = OPS[statement.mnemonic]
    destination_kind, *kinds = op.kinds.split()
    named = statement.operands
    if statement.mnemonic in WITH_16_BIT_IMMEDIATE:
        is_signed = statement.mnemonic.endswith("i32")
        named[-1] = Operand(constant=statement.signed_immediate if is_signed else statement.immediate)
    destination = _SCC if destination_kind == "scc" else named[0] if op.accumulates else named.pop(0)
    return _bind(op, destination, [_SCC if kind == "scc" else named.pop(0) for kind in kinds])


_SAVE_EXEC = {
    f"s_{name}_saveexec_b{width}": dataclasses.replace(OPS[f"s_and_b{width}"], compute=logic)
    for name, logic in {**LOGIC, "andn1": lambda a, b: ~a & b, "orn1": lambda a, b: ~a | b}.items()
    for width in (32, 64)
}


def _save_exec(statement: Statement) -> Runnable:
    saved, source = statement.operands
    if not saved.registers:
        raise Unmodelled("this kind of destination")
    mask = Operand((EXEC, EXEC + 1)[: len(saved.registers)])
    update = _bind(_SAVE_EXEC[statement.mnemonic], mask, [source, mask])
    pair, old = slice(saved.registers[0], saved.registers[-1] + 1), slice(EXEC, EXEC + len(saved.registers))

    def run(waves: Waves) -> None:
        before = waves.s[old]
        update.run(waves)
        waves.s[pair] = before
        waves.exec_changed()

    def run_tainted(waves: Waves) -> None:
        before = waves.s[old]
        update.run_tainted(waves)
        taint.clear_active(waves, saved.registers)
        waves.s[pair] = before
        waves.exec_changed()

    return Runnable(Unit.SALU, run, run_tainted, reads=update.reads, writes=update.writes + saved.registers)


BINDERS = {**dict.fromkeys(OPS, _alu), **dict.fromkeys(_SAVE_EXEC, _save_exec)}
