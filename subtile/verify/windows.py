"""The blocks of D that a case checks."""

from typing import NamedTuple

from subtile.verify.case import Case
from subtile.verify.experts import stretches

_STRIP = 1 << 17  # elements. Strips start at multiples of 4 columns, and so on a byte of any B
_LEAST_COLUMNS = 128  # with fewer, the reference's multiply would wait for memory


class Window(NamedTuple):
    batches: range
    rows: range
    columns: range

    @property
    def start(self) -> tuple[int, int, int]:
        return self.batches.start, self.columns.start, self.rows.start

    @property
    def shape(self) -> tuple[int, int, int]:
        """Give the shape in D's order in memory, like `start`."""
        return len(self.batches), len(self.columns), len(self.rows)

    def halves(self, count: int, m: int) -> list[range]:
        """List the window's rows in each half of a gated product."""
        return [range(self.rows.start + half * m, self.rows.stop + half * m) for half in range(count)]


def windows(case: Case, tile: tuple[int, int], *, whole: bool) -> list[Window]:
    """Choose the blocks. Unless it must be `whole`, a large D is cut into strips that fit a CPU's cache."""
    sizes, steps = (case.batch, case.m, case.n), (1, *tile)
    if case.offsets:
        return [Window(range(expert, expert + 1), range(case.m), own) for expert, own in stretches(case)]
    if not case.corners:
        width = case.n if whole else max(_STRIP // (case.batch * case.m) // 4 * 4, _LEAST_COLUMNS)
        strips = (range(start, min(start + width, case.n)) for start in range(0, case.n, width))
        return [Window(range(case.batch), range(case.m), columns) for columns in strips]
    first = Window(*(range(min(size, step)) for size, step in zip(sizes, steps, strict=True)))
    last = Window(*(range((size - 1) // step * step, size) for size, step in zip(sizes, steps, strict=True)))
    return [first, last]
