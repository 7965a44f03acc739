"""The blocks of D that a case checks."""

from typing import NamedTuple

from subtile.verify.case import Case
from subtile.verify.experts import stretches


class Window(NamedTuple):
    batches: range
    rows: range
    columns: range

    @property
    def start(self) -> tuple[int, int, int]:
        return self.batches.start, self.columns.start, self.rows.start

    @property
    def shape(self) -> tuple[int, int, int]:
        """In D's order in memory, like `start`."""
        return len(self.batches), len(self.columns), len(self.rows)

    def halves(self, count: int, m: int) -> list[range]:
        """Its rows in each half of a gated product."""
        return [range(self.rows.start + half * m, self.rows.stop + half * m) for half in range(count)]


def windows(case: Case, tile: tuple[int, int]) -> list[Window]:
    sizes, steps = (case.batch, case.m, case.n), (1, *tile)
    if case.offsets:
        return [Window(range(expert, expert + 1), range(case.m), own) for expert, own in stretches(case)]
    if not case.corners:
        return [Window(*map(range, sizes))]
    first = Window(*(range(min(size, step)) for size, step in zip(sizes, steps, strict=True)))
    last = Window(*(range((size - 1) // step * step, size) for size, step in zip(sizes, steps, strict=True)))
    return [first, last]
