"""Find the main loop in one wave's trace, and count what a pass of it holds."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from subtile.cycles.operations import IssueKind
from subtile.cycles.schedule import Step


class Loop(NamedTuple):
    """Where the main loop lies, as positions in a wave's steps."""

    start: int
    stop: int
    heads: list[int]  # the start of each pass; the last pass may leave from its middle

    @property
    def steady_passes(self) -> range:
        """The steps of the whole passes, without the first two and the last if there are enough others."""
        spare = len(self.heads) - 2
        return range(self.heads[min(2, spare)], self.heads[-2 if spare > 2 else -1])

    @property
    def typical_pass(self) -> range:
        """The steps of the last steady pass."""
        stop = self.steady_passes.stop
        return range(self.heads[self.heads.index(stop) - 1], stop)


class LoopCounts(NamedTuple):
    """The instructions in one wave's pass through the main loop."""

    kinds: dict[IssueKind, int]
    longest_run: int  # without an MFMA, also across the back edge
    lds_writes: int
    drains: int  # waits for vmcnt(0)

    @property
    def mfmas(self) -> int:
        return self.kinds.get(IssueKind.MFMA, 0)

    @property
    def others(self) -> int:
        return sum(self.kinds.values()) - self.mfmas

    @property
    def others_per_mfma(self) -> float | None:
        return self.others / self.mfmas if self.mfmas else None


def main_loop(steps: Sequence[Step]) -> Loop | None:
    """The innermost loop that runs the most MFMAs, or the most instructions if the kernel has no MFMA."""
    operations = [step.operation for step in steps]
    runs = Counter(operations)
    ends: dict[int, int] = {}  # each loop's head, and its last branch back to it
    for branch, following in pairwise(operations):
        if branch.branch_target == following.address <= branch.address and runs[following] > 1:
            ends[following.address] = max(branch.address, ends.get(following.address, 0))
    work = Counter({op: count for op, count in runs.items() if op.kind is IssueKind.MFMA}) or runs
    weights = {
        head: sum(count for op, count in work.items() if head <= op.address <= end)
        for head, end in ends.items()
    }
    innermost = [
        head
        for head, weight in weights.items()
        if weight and not any(weights[other] and head < other and ends[other] <= ends[head] for other in ends)
    ]
    if not innermost:
        return None
    head = max(innermost, key=weights.__getitem__)
    inside = [position for position, op in enumerate(operations) if head <= op.address <= ends[head]]
    return Loop(inside[0], inside[-1] + 1, [at for at in inside if operations[at].address == head])


def count(one_pass: Sequence[Step]) -> LoopCounts:
    operations = [step.operation for step in one_pass]
    twice = groupby(op.kind is IssueKind.MFMA for op in operations * 2)
    longest_run = max((len(list(run)) for is_mfma, run in twice if not is_mfma), default=0)
    return LoopCounts(
        kinds=dict(sorted(Counter(op.kind for op in operations).items())),
        longest_run=min(longest_run, len(operations)),
        lds_writes=sum(op.text.startswith(("ds_write", "ds_store")) for op in operations),
        drains=sum(op.vmcnt == 0 for op in operations),
    )
