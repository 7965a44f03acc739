"""The state of waves that run in step.

A NumPy call costs about the same for one wave as for twenty, so waves that have followed the same
path share one `Waves`, with a row each. At a branch that they disagree on, it is split for good.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subtile.emulator.arguments import ArgumentSegment
from subtile.emulator.checks.global_log import GlobalLog, Logged
from subtile.emulator.checks.waits import InFlight
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.faults import Origin, Violation
from subtile.emulator.hardware import AGPR, EXEC, MODE, REGISTERS, SCC, U32, VGPR, Array
from subtile.emulator.lds import Lds
from subtile.emulator.memory import GlobalMemory, Piece
from subtile.emulator.observer import Access
from subtile.emulator.operation import Instruction


@dataclass(frozen=True)
class Environment:
    """What the waves of a batch of workgroups share."""

    kernel: LoadedKernel
    memory: GlobalMemory
    arguments: ArgumentSegment
    lds: Lds
    waves_per_workgroup: int
    checks: frozenset[str]
    global_log: GlobalLog | None
    first_wave: int
    """The number in the launch of the batch's first wave."""


class IssueMode(NamedTuple):
    """What changes the meaning of vector instructions."""

    skips: bool = False
    indexed: int = 0
    """A bit for each of the three sources and for the destination, to whose register `offset` is added."""
    offset: int = 0


class Taint(NamedTuple):
    bits: Array
    """Set where a bit is uninitialised: (wave, lane) for a vector register, (wave,) for a scalar."""
    origin: Origin


def lanes_of(words: list[list[int]]) -> Array:
    """The one or two scalar registers of a lane mask, as one truth value per wave and lane."""
    return _lanes_of(tuple(map(tuple, words)))


@functools.lru_cache(maxsize=256)
def _lanes_of(words: tuple[tuple[int, ...], ...]) -> Array:
    by_wave = np.array(words, np.uint32).T.copy()
    lanes = np.unpackbits(by_wave.view(np.uint8), axis=1, bitorder="little").view(bool)
    lanes.flags.writeable = False
    return lanes


def words_of(lanes: Array) -> list[list[int]]:
    """The inverse of `lanes_of`."""
    words: list[list[int]] = np.packbits(lanes, axis=1, bitorder="little").view(np.uint32).T.tolist()
    return words


class Waves:
    at: Instruction
    """The instruction being executed."""

    def __init__(self, environment: Environment, count: int) -> None:
        kernel = environment.kernel
        self.environment = environment
        self.ids = np.arange(count)
        """Each wave's index in the batch."""
        self.numbers = self.ids + environment.first_wave
        """And in the launch."""
        self.count = count
        self.wave_size = kernel.architecture.wave_size
        self.shape = (count, self.wave_size)
        """That of one vector register."""
        self.exec = slice(EXEC, EXEC + self.wave_size // 32)
        """Where EXEC's bits lie in `s`."""
        starts = self.ids // environment.waves_per_workgroup * environment.lds.stride
        self.lds_base = starts.repeat(self.wave_size).reshape(self.shape)
        rows = AGPR - VGPR + kernel.agprs if kernel.agprs else kernel.vgprs
        self._set_vectors(np.zeros((rows, *self.shape), np.uint32))
        self.s = [[0] * count] * (SCC + 1)
        """Scalar registers, each a list with a value per wave. A list is replaced, never changed."""
        self.lanes: Array | None = None
        """EXEC as (wave, lane), or None while every lane is on."""
        self.tainted = (1 << REGISTERS) - 1 ^ 1 << MODE if "uninitialised" in environment.checks else 0
        """The registers that hold any uninitialised bit."""
        self.taints: dict[int, Taint] = {}
        """Which bits, for those in `tainted`. One that is missing has never been written."""
        self.in_flight = InFlight(kernel.architecture, environment.checks)
        self.lds_log = environment.lds.log
        self.hazards: Hashable = None
        """What the hazard check remembers of the path so far."""
        self.scratch: Array | None = None
        self.mode = kernel.mode
        """The MODE register's fields for floating point."""
        self.accesses: list[Access] | None = None
        """Collects the current instruction's accesses, with a row per wave, while an observer is attached."""
        self.computed_targets: list[int | None] = []
        """Where the last `s_setpc_b64` sends each wave."""
        self.issue_mode = IssueMode()
        self.next_modes: list[IssueMode] = []
        """What the last instruction that switches `issue_mode` chose for each wave."""
        self.polls: dict[Instruction, bytes] = {}
        """What each load that could be reading a flag saw last."""
        self.stalled_at: Instruction | None = None
        """One that has just seen the same again."""
        self.pc = 0
        self.steps = 0

    def _set_vectors(self, v: Array) -> None:
        self.v = v
        """Vector registers as (register, wave, lane)."""
        self.typed: dict[str, Array] = {"u32": v, "i32": v.view(np.int32), "f32": v.view(np.float32)}

    def exec_changed(self) -> None:
        words = self.s[self.exec]
        self.lanes = None if min(words[0]) == min(words[-1]) == U32 else lanes_of(words)

    def write(self, rows: slice, values: Array) -> None:
        """Writes vector registers under EXEC."""
        if self.lanes is None:
            self.v[rows] = values
        else:
            np.copyto(self.v[rows], values, where=self.lanes)

    def log(self, piece: Piece | None = None, size: int = 0, items: Array | None = None) -> None:
        """Notes the current instruction, a global access, a fence or a barrier, for the coherence check."""
        if log := self.environment.global_log:
            log.add(Logged(self.at, self.numbers, self.in_flight.progress(), piece, size, items))

    def uncertain(self, cause: str, row: int = 0) -> None:
        """Faults where the sources do not settle what hardware does. If unchecked, the likeliest is done."""
        if "uncertain" in self.environment.checks:
            raise Violation("uncertain", cause, row=row)

    def require_all_or_no_lanes(self, cause: str) -> None:
        if self.lanes is not None and (partial := self.lanes.any(axis=1) & ~self.lanes.all(axis=1)).any():
            self.uncertain(cause, int(partial.argmax()))

    def select(self, rows: list[int]) -> Waves:
        """An independent copy of some of the waves."""
        part = copy.copy(self)
        part.ids = self.ids[rows]
        part.numbers = self.numbers[rows]
        part.polls = {}
        part.count = len(rows)
        part.shape = (part.count, self.wave_size)
        part.lds_base = self.lds_base[rows]
        part._set_vectors(self.v.take(rows, axis=1))
        part.s = np.array(self.s)[:, rows].tolist()
        part.taints = {
            register: taint._replace(bits=taint.bits[rows])
            for register, taint in self.taints.items()
            if self.tainted >> register & 1
        }
        part.scratch = None if self.scratch is None else self.scratch[:, rows]
        part.in_flight = self.in_flight.select(rows, self.lds_log)
        part.exec_changed()
        return part
