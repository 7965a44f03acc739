"""The fast path for most vector instructions: 32-bit operands, no modifier, one result.

Neighbours with one opcode and no dependence between them become a single NumPy call, whose
operands are runs of registers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from subtile.emulator.action import Action, Runnable
from subtile.emulator.hardware import KEEP_DENORMALS, VGPR
from subtile.emulator.operation import Operation
from subtile.emulator.ops.vector_op import VectorOp
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

_TYPES = {"u32": np.uint32, "i32": np.int32, "f32": np.float32}


class Plain(NamedTuple):
    op: VectorOp
    result: int
    sources: tuple[Operand, ...]

    def joins(self, other: Plain) -> bool:
        """Whether the two differ only in their vector registers."""
        return self.op is other.op and all(
            mine is theirs or (mine.is_vector and theirs.is_vector)
            for mine, theirs in zip(self.sources, other.sources, strict=True)
        )


@dataclass(slots=True, eq=False)
class PlainRunnable(Runnable):
    plain: Plain | None = None


def of(operation: Operation) -> Plain | None:
    return operation.plain if isinstance(operation, PlainRunnable) else None


def as_plain(op: VectorOp, statement: Statement) -> Plain | None:
    if statement.modifiers or len(op.results) > 1 or not _TYPES.keys() >= {*op.results, *op.sources}:
        return None
    output, *inputs = statement.operands
    if any(operand.negate or operand.absolute for operand in inputs):
        return None
    return Plain(op, output.registers[0], (*inputs, output) if op.accumulates else tuple(inputs))


@functools.lru_cache(maxsize=1024)
def _scalar(values: tuple[int, ...], kind: str, wave_size: int = 0) -> Any:
    """One number if the waves agree, or else a whole (wave, lane) array: NumPy broadcasts a column slowly."""
    typed = np.array(values, np.uint32).view(_TYPES[kind])
    return typed[0] if len(set(values)) == 1 else typed.repeat(wave_size).reshape(-1, wave_size)


def _rows(registers: Sequence[int]) -> Any:
    """An index into the vector registers. Even steps make a slice, which needs no copy."""
    first, last = registers[0] - VGPR, registers[-1] - VGPR
    if min(registers) == max(registers):
        return first
    step = registers[1] - registers[0]
    if step > 0 and list(registers) == list(range(registers[0], registers[-1] + 1, step)):
        return slice(first, last + 1, step)
    return np.array(registers) - VGPR


def _reader(operands: Sequence[Operand], kind: str) -> Callable[[Waves], Any]:
    if operands[0].is_vector:
        rows = _rows([operand.registers[0] for operand in operands])
        return lambda waves: waves.typed[kind][rows]
    if operands[0].registers:
        register = operands[0].registers[0]
        return lambda waves: _scalar(tuple(waves.s[register]), kind, waves.wave_size)
    constant = _scalar((operands[0].bits(),), kind)
    return lambda waves: constant


def action(members: Sequence[Plain], otherwise: Action) -> Action:
    """Runs `members` at once. `otherwise` takes over under a partial EXEC or an unusual MODE."""
    op = members[0].op
    compute, kind, rows = op.compute, op.results[0], _rows([member.result for member in members])
    operands = zip(*(member.sources for member in members), strict=True)
    read = list(map(_reader, operands, op.sources))
    is_integer = "f32" not in op.results + op.sources

    def run(waves: Waves) -> None:
        if waves.lanes is not None or not (is_integer or waves.mode == KEEP_DENORMALS):
            otherwise(waves)
            return
        if len(read) == 2:  # written out, since a loop would cost as much as the arithmetic
            result = compute(read[0](waves), read[1](waves))
        elif len(read) == 3:
            result = compute(read[0](waves), read[1](waves), read[2](waves))
        else:
            result = compute(read[0](waves))
        waves.typed[kind][rows] = np.asarray(result)

    return run
