"""Watching a launch: every instruction of every wave, with the addresses that it touched.

    trace = Trace()
    launch(code, name, grid, block, args, workgroups=[0], observer=trace)
    for step in trace.waves[(0, 0, 0), 3]:
        print(step.instruction, step.instruction.operation.unit, step.accesses)

A wave's steps arrive in program order. The order between waves says nothing about time.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple

from subtile.emulator.hardware import Array
from subtile.emulator.operation import Instruction

Workgroup = tuple[int, int, int]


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
