"""An observer of the emulator that keeps, of each step, only what decides its timing."""

from collections import defaultdict

import numpy as np

from subtile.cycles import accesses
from subtile.cycles.accesses import Lanes, LdsAccess, MemoryAccess
from subtile.cycles.operations import IssueKind, TimedInstruction, operation
from subtile.cycles.schedule import Step
from subtile.emulator import observer


class Recorder:
    """Watches one workgroup."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._waves: dict[int, list[Step]] = defaultdict(list)
        self._operations: dict[int, TimedInstruction] = {}
        self._lds_accesses: dict[tuple[object, ...], LdsAccess] = {}

    @property
    def waves(self) -> list[list[Step]]:
        return [steps for _, steps in sorted(self._waves.items())]

    def __call__(self, workgroup: observer.Workgroup, wave: int, steps: list[observer.Step]) -> None:
        self._waves[wave] += map(self._step, steps)

    def _step(self, step: observer.Step) -> Step:
        address = step.instruction.address
        if address not in self._operations:
            self._operations[address] = operation(self._target, step.instruction)
        timed = self._operations[address]
        if timed.kind is IssueKind.LDS:
            return Step(timed, self._lds_access(step.accesses))
        if timed.copy_counter == "tensorcnt":
            return Step(timed, _tensor_access(step.accesses))
        if timed.kind is IssueKind.MEMORY:
            return Step(timed, _memory_access(step.accesses))
        return Step(timed)

    def _lds_access(self, parts: tuple[observer.Access, ...]) -> LdsAccess:
        if not parts:
            return accesses.CROSSBAR
        # A kernel has few patterns of LDS addresses, once whole turns of the banks are taken off them.
        size, is_write = parts[0].size, parts[0].is_write
        lanes = tuple(_lanes(part, origin=int(part.addresses[0]) // 256 * 256) for part in parts)
        key = (lanes, size, is_write)
        if key not in self._lds_accesses:
            self._lds_accesses[key] = accesses.lds_access(self._target, lanes, size, is_write=is_write)
        return self._lds_accesses[key]


def _memory_access(parts: tuple[observer.Access, ...]) -> MemoryAccess:
    in_memory = [part for part in parts if part.space == "global"]
    if not in_memory:
        return accesses.NO_ACCESS
    part = in_memory[-1]  # an atomic reads, then writes
    to_lds = len(in_memory) < len(parts)
    return accesses.memory_access(_lanes(part), part.size, is_store=part.is_write, to_lds=to_lds)


def _tensor_access(parts: tuple[observer.Access, ...]) -> MemoryAccess:
    """Charge a tile for the cache lines that it touches. The emulator shows it as many accesses."""
    in_memory = [part for part in parts if part.space == "global"]
    return accesses.tensor_access([(_lanes(part), part.size) for part in in_memory])


def _lanes(access: observer.Access, origin: int = 0) -> Lanes:
    addresses = (access.addresses.astype(np.int64) - origin).tolist()
    if access.active is None:
        return tuple(addresses)
    return tuple(at if active else None for at, active in zip(addresses, access.active.tolist(), strict=True))
