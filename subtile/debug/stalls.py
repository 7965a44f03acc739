"""A listing beside what the cycle model says of each line."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from subtile.cycles.figures import Stalls
from subtile.debug.listings import DEFINITION, Listing


class TimedLine(NamedTuple):
    text: str
    origin: str = ""
    stalls: Stalls | None = None  # of an instruction


def timed_lines(listing: Listing, stalls: Mapping[int, Stalls]) -> Iterator[TimedLine]:
    """Give the lines that ran, with the labels and comments before them, and count the others."""
    waiting, skipped = list[TimedLine](), 0
    for is_code, lines in groupby(listing.lines, lambda line: line.address is not None):
        if not is_code:
            waiting = [TimedLine(x.text) for x in lines if x.text.strip() and not DEFINITION.match(x.text)]
            continue
        for line in lines:
            if line.address is None or line.address not in stalls:
                waiting, skipped = [], skipped + 1
                continue
            yield from [_skipped(skipped)] * bool(skipped) + waiting
            yield TimedLine(line.text.partition("//")[0].rstrip(), line.origin, stalls[line.address])
            waiting, skipped = [], 0
    yield from [_skipped(skipped)] * bool(skipped)


def as_text(listing: Listing, stalls: Mapping[int, Stalls]) -> str:
    rows = [f"{'runs':>6} {'held':>7}  {'by':<16}  instruction"]
    for text, origin, own in timed_lines(listing, stalls):
        runs, held, cause = (f"{own.runs:g}", f"{own.held or '':}", own.cause) if own else ("", "", "")
        conflicts = f"  // {own.conflicts} cycles of bank conflicts" if own and own.conflicts else ""
        rows.append(f"{runs:>6} {held:>7}  {cause:<16}{text:<72} {origin}{conflicts}".rstrip())
    return "\n".join(rows)


def _skipped(count: int) -> TimedLine:
    return TimedLine(f"  // {count:,} not run")
