"""Witnesses in which workgroups hand values to one another through global memory."""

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
