"""Witnesses in which workgroups hand values to one another through global memory, and lone atomics."""

from dataclasses import dataclass

import numpy as np

from tests.witnesses.witness import Problem, Recipe

COUNT, WORKGROUPS = 256, 11
FUNCTIONS = ("last_one_sums", "first_one_waits", "each_takes_a_lock")


@dataclass(frozen=True)
class Protocol:
    target: str
    function: str
    waves = 4

    @property
    def name(self):
        return f"{self.target}_{self.function}"

    def recipe(self):
        return Recipe(
            self.function, ["*i32"] * 3, {"COUNT": COUNT, "WORKGROUPS": WORKGROUPS}, {}, buffers=False
        )

    def problem(self, random):
        parts, flags, out = (np.zeros(size, np.int32) for size in (COUNT * WORKGROUPS, WORKGROUPS, COUNT))
        expected = (np.arange(COUNT) + np.arange(WORKGROUPS)[:, None]).sum(axis=0)
        return Problem((WORKGROUPS, 1, 1), [parts, flags, out], out, expected)


@dataclass(frozen=True)
class BufferAtomics:
    target: str
    waves = 1

    @property
    def name(self):
        return f"{self.target}_buffer_atomics"

    def recipe(self):
        return Recipe("atomics", ["*u32"] * 2, {"COUNT": 64}, {})

    def problem(self, random):
        cells, values = (random.integers(0, 1 << 32, shape, np.uint32) for shape in ((6, 64), 64))
        expected = np.array([cells[0] + values, np.maximum(cells[1], values), values, *cells[:3]])
        return Problem((1, 1, 1), [cells, values], cells, expected)
