"""Turns a run of instructions into fewer, larger tasks, and executes them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Action, RunnableInstruction, nothing
from subtile.emulator.hardware import EXEC, EXEC_MASK, U32, VECTOR_MASK
from subtile.emulator.operation import Instruction, Operation, Unit
from subtile.emulator.ops import vector_plain
from subtile.emulator.ops.matrix_batch import MfmaBatch
from subtile.emulator.waves import Waves, lanes_of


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
    runs = _runs(instructions)
    tasks = [_single(run[0]) if len(run) == 1 else _joined(run) for run in runs]
    _allow_garbage_masks(tasks)
    for run, task in zip(runs, tasks, strict=True):
        mfma = run[0].operation.mfma
        if batch and not (batch.takes(mfma) if mfma else batch.commutes_with(task.inputs, task.outputs)):
            yield _deferred(batch)
            batch = None
        if mfma:
            batch = batch or MfmaBatch()
            batch.add(run[0])
        yield Task(run[0], run, task.touched, 0, 0, nothing, nothing) if mfma else task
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


def _allow_garbage_masks(tasks: list[Task]) -> None:
    """EXEC may hold garbage over one lane-wise instruction, whose result is then garbage in those lanes.

    hipBLASLt's gfx12 kernels divide an unset register in this way, and never use the quotient.
    """
    for at, (narrow, task, widen) in enumerate(zip(tasks, tasks[1:], tasks[2:], strict=False)):
        if narrow.outputs & EXEC_MASK and widen.outputs == narrow.outputs and not widen.inputs:
            first, masked = narrow.instruction.operation, task.instruction.operation
            are_moves = all(each.instruction.mnemonic.startswith("s_mov_") for each in (narrow, widen))
            if are_moves and first.writes[0] == EXEC and _is_lane_wise(masked, task.outputs):
                tasks[at] = narrow._replace(run_tainted=narrow.run)
                tasks[at + 1] = _under_mask(task, first)


def _is_lane_wise(operation: Operation, outputs: int) -> bool:
    return operation.unit is Unit.VALU and not operation.traits and not outputs & ~VECTOR_MASK


def _under_mask(task: Task, move: Operation) -> Task:
    written = [register for each in task.issues for register in each.operation.writes]

    def run_tainted(waves: Waves) -> None:
        execute(waves, [task])
        if waves.tainted & move.read_mask:
            doubtful = lanes_of(taint.stacked_bits(waves, move.reads).tolist())[:, : waves.wave_size]
            bits = np.zeros(waves.shape, np.uint32)
            bits[:, : doubtful.shape[1]] = doubtful * U32
            origin = taint.origin_of(waves, move.reads)
            for register in written:
                taint.assign(waves, register, taint.bits_of(waves, register) | bits, origin)

    return task._replace(inputs=task.inputs | move.read_mask, run_tainted=run_tainted)


def _deferred(batch: MfmaBatch) -> Task:
    return Task(batch.instructions[-1], (), 0, batch.inputs, batch.outputs, batch.run, batch.run_tainted)
