"""An entry of a spec once it is valid: a value that knows its solutions, and nothing of files or lines."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from subtile.contract.kernel import Preference
from subtile.contract.solution import Solution


class SweepEntry(NamedTuple):
    sweeps: dict[str, tuple[Any, ...]]  # the values of each field of `Solution` that the entry gives
    prefer_for: tuple[Preference, ...]  # sorted

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.sweeps.values()))

    def solutions(self) -> Iterator[Solution]:
        """List all combinations, whether or not the hardware can run them."""
        for values in itertools.product(*self.sweeps.values()):
            chosen = dict(zip(self.sweeps, values, strict=True))
            chosen.setdefault("b", chosen["a"])
            yield Solution.of(**chosen)

    def slices(self, most: int) -> Iterator["SweepEntry"]:
        """Cut the entry into entries of at most so many combinations."""
        if self.combinations <= most:
            yield self
            return
        key = next(key for key, values in self.sweeps.items() if len(values) > 1)
        for value in self.sweeps[key]:
            yield from self._replace(sweeps=self.sweeps | {key: (value,)}).slices(most)
