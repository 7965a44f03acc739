"""Watching a launch: every instruction of every wave, with the addresses that it touched.

    trace = Trace()
    launch(code, name, grid, block, args, workgroups=[0], observer=trace)
    for step in trace.waves[(0, 0, 0), 3]:
        print(step.instruction, step.instruction.operation.unit, step.accesses)

A wave's steps arrive in program order. The order between waves says nothing about time.
"""

import ctypes
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.native import Buffer, Report
from subtile.emulator.operation import Instruction

Workgroup = tuple[int, int, int]

_SPACES: tuple[Literal["global", "lds", "scalar"], ...] = ("global", "lds", "scalar")
_STEP_WORDS, _ACCESS_WORDS = 5, 68


class Access(NamedTuple):
    """One address per lane. A load to LDS makes two accesses, and so does `ds_read2`."""

    space: Literal["global", "lds", "scalar"]
    is_write: bool
    size: int
    """Bytes per lane."""
    addresses: Array
    """Byte addresses; for LDS, from the start of the workgroup's allocation. A scalar load has one lane."""
    active: Array | None
    """The lanes that reach memory (on in EXEC and in the buffer's range), or None for all."""


class Step(NamedTuple):
    """One instruction as one wave executed it."""

    instruction: Instruction
    exec_mask: int
    """EXEC before the instruction."""
    accesses: tuple[Access, ...]
    taken: bool
    """Whether this is a branch that was taken."""


Observer = Callable[[Workgroup, int, list[Step]], None]
"""Called with a workgroup, a wave's index in it, and the next steps of that wave."""


class Trace:
    """An observer that keeps every step."""

    def __init__(self) -> None:
        self.waves: dict[tuple[Workgroup, int], list[Step]] = defaultdict(list)

    def __call__(self, workgroup: Workgroup, wave: int, steps: list[Step]) -> None:
        self.waves[workgroup, wave] += steps


class StoppedWave(NamedTuple):
    """A wave at a breakpoint. The arrays are its live state, and last only until the wave goes on."""

    workgroup: Workgroup
    wave: int
    instruction: Instruction
    """The one that it is about to execute."""
    scalars: Array
    """By the numbers of `hardware`."""
    vgprs: Array
    """As (register, lane)."""
    agprs: Array
    lds: Array


def _rows(buffer: Buffer, words: int) -> Array:
    return np.frombuffer(ctypes.string_at(buffer.bytes, buffer.size), np.int64).reshape(-1, words)


def _accesses(rows: Array, wave_size: int) -> Iterator[Access]:
    masks = np.unpackbits(rows[:, 3:4].copy().view(np.uint8), axis=1, bitorder="little")[:, :wave_size].view(
        bool
    )
    facts = zip(
        rows[:, :3].tolist(), rows[:, 4 : 4 + wave_size], masks, masks.min(axis=1).tolist(), strict=True
    )
    for (space, is_write, size), addresses, active, is_whole in facts:
        if _SPACES[space] == "scalar":
            yield Access("scalar", bool(is_write), size, addresses[:1], None)
        else:
            yield Access(_SPACES[space], bool(is_write), size, addresses, None if is_whole else active)


def traced(
    report: Report, instructions: Sequence[Instruction], wave_size: int
) -> Iterator[tuple[int, list[Step]]]:
    """Read what core/trace.c has recorded, as runs of steps with their wave's number in the launch."""
    accesses = _accesses(_rows(report.accesses, _ACCESS_WORDS), wave_size)
    rows = _rows(report.steps, _STEP_WORDS).view(np.uint64).tolist()
    for wave, run in itertools.groupby(rows, operator.itemgetter(0)):
        yield (
            wave,
            [
                Step(
                    instructions[number],
                    mask,
                    tuple(itertools.islice(accesses, count)) if count else (),
                    taken == 1,
                )
                for _, number, mask, count, taken in run
            ],
        )
