"""The state of waves that run in step.

A NumPy call costs about the same for one wave as for twenty, so waves that have followed the same
path share one `Waves`, with a row each. At a branch that they disagree on, it is split for good.
"""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from subtile.emulator.checks.waits import Counters
from subtile.emulator.hardware import AGPR, EXEC, LANES, MODE, REGISTERS, SCC, U32, VGPR, Array

if TYPE_CHECKING:
    from subtile.emulator.arguments import ArgumentSegment
    from subtile.emulator.checks.hazards import Recent
    from subtile.emulator.code_object import Kernel
    from subtile.emulator.lds import Lds
    from subtile.emulator.memory import GlobalMemory
    from subtile.emulator.observer import Access
    from subtile.emulator.operation import Instruction
    from subtile.emulator.taint import Taint


@dataclass(frozen=True)
class Environment:
    """What the waves of a batch of workgroups share."""

    kernel: Kernel
    memory: GlobalMemory
    arguments: ArgumentSegment
    lds: Lds
    waves_per_workgroup: int


def lanes_of(low: list[int], high: list[int]) -> Array:
    """A scalar register pair as one truth value per wave and lane."""
    return _lanes_of((*low, *high))


@functools.lru_cache(maxsize=256)
def _lanes_of(words: tuple[int, ...]) -> Array:
    pairs = np.array(words, np.uint32).reshape(2, -1).T.copy()
    lanes = np.unpackbits(pairs.view(np.uint8), axis=1, bitorder="little").view(bool)
    lanes.flags.writeable = False
    return lanes


def words_of(lanes: Array) -> list[list[int]]:
    """The inverse of `lanes_of`."""
    words: list[list[int]] = np.packbits(lanes, axis=1, bitorder="little").view(np.uint32).T.tolist()
    return words


class Waves:
    at: Instruction
    """The instruction being executed."""

    def __init__(self, environment: Environment, count: int, check: bool) -> None:
        self.environment = environment
        self.ids = np.arange(count)
        """Each wave's index in the batch."""
        self.count = count
        starts = self.ids // environment.waves_per_workgroup * environment.lds.stride
        self.lds_base = starts.repeat(LANES).reshape(count, LANES)
        kernel = environment.kernel
        rows = AGPR - VGPR + kernel.agprs if kernel.agprs else kernel.vgprs
        self._set_vectors(np.zeros((rows, count, LANES), np.uint32))
        self.s = [[0] * count] * (SCC + 1)
        """Scalar registers, each a list with a value per wave. A list is replaced, never changed."""
        self.lanes: Array | None = None
        """EXEC as (wave, lane), or None while every lane is on."""
        self.tainted = (1 << REGISTERS) - 1 ^ 1 << MODE
        """The registers that hold any uninitialised bit."""
        self.taints: dict[int, Taint] = {}
        """Which bits, for those in `tainted`. One that is missing has never been written."""
        self.counters = Counters(check)
        self.recent: Recent = ()
        self.scratch: Array | None = None
        self.mode = kernel.mode
        """The MODE register's fields for floating point."""
        self.accesses: list[Access] | None = None
        """Collects the current instruction's accesses, with a row per wave, while an observer is attached."""
        self.computed_targets: list[int | None] = []
        """Where the last `s_setpc_b64` sends each wave."""
        self.pc = 0
        self.steps = 0

    def _set_vectors(self, v: Array) -> None:
        self.v = v
        """Vector registers as (register, wave, lane)."""
        self.typed: dict[str, Array] = {"u32": v, "i32": v.view(np.int32), "f32": v.view(np.float32)}

    def exec_changed(self) -> None:
        low, high = self.s[EXEC], self.s[EXEC + 1]
        self.lanes = None if min(low) == min(high) == U32 else lanes_of(low, high)

    def write(self, rows: slice, values: Array) -> None:
        """Writes vector registers under EXEC."""
        if self.lanes is None:
            self.v[rows] = values
        else:
            np.copyto(self.v[rows], values, where=self.lanes)

    def select(self, rows: list[int]) -> Waves:
        """An independent copy of some of the waves."""
        part = copy.copy(self)
        part.ids = self.ids[rows]
        part.count = len(rows)
        part.lds_base = self.lds_base[rows]
        part._set_vectors(self.v.take(rows, axis=1))
        part.s = np.array(self.s)[:, rows].tolist()
        part.taints = {
            register: taint._replace(bits=taint.bits[rows])
            for register, taint in self.taints.items()
            if self.tainted >> register & 1
        }
        part.scratch = None if self.scratch is None else self.scratch[:, rows]
        part.counters = self.counters.select(rows, self.environment.lds.log)
        part.exec_changed()
        return part
