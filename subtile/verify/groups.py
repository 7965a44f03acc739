"""Several cases in one launch of a `grouped: problems` kernel, with their records as hipBLASLt has them."""

import struct
from collections.abc import Iterator, Mapping
from itertools import accumulate

from subtile.contract import signature
from subtile.contract.arguments import KIND_SHIFT
from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import problems
from subtile.contract.schedules.problems import HEADER_BYTES, USER_OFFSETS, RecordKind
from subtile.runtime.call import Launch, Memory, Table
from subtile.verify.case import Case
from subtile.verify.reference import FragmentReference
from subtile.verify.trial import Complaint, Outcome, Trial

_SPARE_WORKGROUPS = 2  # an application that sets sizes on the GPU launches more than it needs
_UNSET = b"\xff"


class GroupTrial:
    def __init__(self, info: KernelInfo, case: Case, *, on_gpu: bool = False) -> None:
        self._layout, self._case = signature.arguments(info.solution), case
        self._trials = {
            at: Trial(info, each._replace(seed=case.seed), on_gpu=on_gpu)
            for at, each in enumerate(case.members)
            if _has_tiles(each)
        }
        first = next(iter(self._trials.values()))
        self.d, self.call = first.d, first.call

    def launches(self) -> list[Launch]:
        case = self._case
        alone = {at: trial.launches()[0] for at, trial in self._trials.items()}
        counts = [alone[at].workgroups if at in alone else 0 for at in range(len(case.members))]
        entries: list[bytes | Memory] = []
        if case.records is RecordKind.HOST:
            entries += (struct.pack("<I", first) for first in accumulate(counts[:-1], initial=0))
        for at, member in enumerate(case.members):
            entries += self._record(member, alone.get(at))
        workgroups = sum(counts) + _SPARE_WORKGROUPS * (case.records is RecordKind.USER)
        header = struct.pack("<4I", case.records << KIND_SHIFT | len(counts), 1, 0, workgroups)
        results = [trial.d.tensor.memory for trial in self._trials.values()]
        results += (x for each in alone.values() for x in each.written)
        written = tuple(x for x in results if x is not None)
        longest = max(alone.values(), key=lambda launch: launch.k)
        return [longest._replace(workgroups=workgroups, arguments=[header, Table(entries)], written=written)]

    def outcomes(self, fragments: Mapping[str, FragmentReference]) -> Iterator[Outcome]:
        for at, trial in self._trials.items():
            yield from (
                each._replace(name=f"problem {at}'s {each.name}") for each in trial.outcomes(fragments)
            )

    def damage(self) -> Complaint | None:
        found = ((at, trial.damage()) for at, trial in self._trials.items())
        return next((x._replace(text=f"in problem {at}, {x.text}") for at, x in found if x), None)

    def _record(self, member: Case, launch: Launch | None) -> list[bytes | Memory]:
        """Pack a member's record. A problem with no tiles has only its sizes."""
        is_users = self._case.records is RecordKind.USER
        size = (
            problems.USER_RECORD_BYTES if is_users else sum(each.size for each in self._layout) - HEADER_BYTES
        )
        if launch is None:
            return [struct.pack("<4I", member.m, member.n, member.batch, member.k).ljust(size, _UNSET)]
        entries: list[bytes | Memory] = []
        end = 0
        for argument, value in zip(self._layout, launch.arguments, strict=True):
            offset = USER_OFFSETS.get(argument.name, -1) if is_users else argument.offset - HEADER_BYTES
            if offset >= 0:
                entries += _UNSET * (offset - end), value
                end = offset + argument.size
        return [*entries, _UNSET * (size - end)]


def _has_tiles(case: Case) -> bool:
    return bool(case.m * case.n * case.batch)
