"""Turns a run of instructions into fewer, larger tasks, and executes them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from subtile.emulator.action import Action, RunnableInstruction, nothing
from subtile.emulator.operation import Instruction
from subtile.emulator.ops import vector_plain
from subtile.emulator.ops.matrix_batch import MfmaBatch
from subtile.emulator.waves import Waves


class Task(NamedTuple):
    instruction: Instruction
    """The one that a fault is blamed on."""
    issues: Sequence[Instruction]
    """Those that the hardware would issue at this point."""
    touched: int
    """Their registers, which must not be in flight."""
    inputs: int
    outputs: int
    run: Action
    run_tainted: Action


def execute(waves: Waves, tasks: Sequence[Task]) -> None:
    in_flight = waves.in_flight
    for instruction, issues, touched, inputs, outputs, run, run_tainted in tasks:
        waves.at = instruction
        if in_flight.registers & touched:
            for issued in issues:
                in_flight.check(issued)
        tainted = waves.tainted
        if tainted & inputs:
            run_tainted(waves)
        elif not tainted & outputs:
            run(waves)
        elif waves.lanes is None:
            waves.tainted = tainted & ~outputs
            run(waves)
        else:
            run_tainted(waves)


def plan(instructions: Sequence[RunnableInstruction]) -> Iterator[Task]:
    """Puts each MFMA off until something depends on it, so that many are multiplied in one NumPy call."""
    batch: MfmaBatch | None = None
    for run in _runs(instructions):
        task = _single(run[0]) if len(run) == 1 else _joined(run)
        mfma = run[0].operation.mfma
        if batch and not (batch.takes(mfma) if mfma else batch.commutes_with(task.inputs, task.outputs)):
            yield _deferred(batch)
            batch = None
        if mfma:
            batch = batch or MfmaBatch()
            batch.add(run[0])
            task = Task(run[0], run, task.touched, 0, 0, nothing, nothing)
        yield task
    if batch:
        yield _deferred(batch)


def _runs(instructions: Sequence[RunnableInstruction]) -> list[list[RunnableInstruction]]:
    """Groups neighbouring vector instructions that can be computed as one."""
    runs: list[list[RunnableInstruction]] = []
    previous, written = None, 0
    for instruction in instructions:
        operation = instruction.operation
        plain = vector_plain.of(operation)
        depends = written & (operation.read_mask | operation.write_mask)
        if not (plain and previous and not depends and plain.joins(previous)):
            runs.append([])
            written = 0
        runs[-1].append(instruction)
        previous, written = plain, written | operation.write_mask
    return runs


def _single(instruction: RunnableInstruction) -> Task:
    operation = instruction.operation
    inputs, outputs = operation.input_mask, operation.write_mask
    return Task(
        instruction, (instruction,), inputs | outputs, inputs, outputs, operation.run, operation.run_tainted
    )


def _joined(run: list[RunnableInstruction]) -> Task:
    singles = [_single(instruction) for instruction in run]
    inputs = outputs = 0
    for single in singles:
        inputs, outputs = inputs | single.inputs, outputs | single.outputs
    one_by_one = functools.partial(execute, tasks=singles)
    members = [plain for instruction in run if (plain := vector_plain.of(instruction.operation))]
    return Task(
        run[0], run, inputs | outputs, inputs, outputs, vector_plain.action(members, one_by_one), one_by_one
    )


def _deferred(batch: MfmaBatch) -> Task:
    return Task(batch.instructions[-1], (), 0, batch.inputs, batch.outputs, batch.run, batch.run_tainted)
