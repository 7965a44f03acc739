"""What can be wrong with a spec, and where."""

from collections.abc import Iterable
from typing import NamedTuple

from subtile.base.errors import SubtileError

_MOST_SHOWN = 200


class Mistake(NamedTuple):
    file: str
    line: int
    key: str
    rule: str
    nearest: str | None = None

    def __str__(self) -> str:
        key = f"{self.key}: " if self.key else ""
        nearest = f" (nearest valid: {self.nearest})" if self.nearest else ""
        return f"{self.file}:{self.line}: {key}{self.rule}{nearest}"


class Dropped(NamedTuple):
    """A combination in a sweep that the hardware cannot run."""

    name: str
    target: str
    reason: Mistake


class SpecError(SubtileError):
    """Every problem found in one run."""

    def __init__(self, problems: Iterable[Mistake]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem[:2])
        super().__init__(self.problems)

    def __str__(self) -> str:
        count = len(self.problems)
        lines = [f"{count} problem{'s' * (count > 1)} in the specs", *self.problems[:_MOST_SHOWN]]
        if count > _MOST_SHOWN:
            lines.append(f"and {count - _MOST_SHOWN} more")
        return "\n".join(map(str, lines))
