"""Problems for a mixture of experts, and storage whose rows are reached through indices."""

from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np

from subtile.runtime.call import Array, Tensor
from subtile.verify.case import Case

Storage = TypeVar("Storage")

_WILD_INDICES = (-1, 1 << 30, -(1 << 31), (1 << 31) - 1)


class Indexed:
    """One matrix for all experts, whose place t along an axis is the storage's `indices[t]`."""

    def __init__(self, storage: Any, indices: Array, axis: int) -> None:
        self._storage, self._indices, self._axis = storage, indices, axis
        self.tensor, self.damaged_padding = storage.tensor, getattr(storage, "damaged_padding", None)

    def write(self, start: tuple[int, int, int], values: Array) -> None:
        parts = np.split(values, values.shape[self._axis], self._axis)
        for at, part in enumerate(parts):
            self._storage.write(self._moved(start, at), part)

    def read(self, start: tuple[int, int, int], shape: tuple[int, ...]) -> Array:
        one = tuple(1 if axis == self._axis else size for axis, size in enumerate(shape))
        parts = [self._storage.read(self._moved(start, at), one) for at in range(shape[self._axis])]
        return np.concatenate(parts, self._axis)

    def _moved(self, start: tuple[int, int, int], by: int) -> tuple[int, ...]:
        moved = [0, *start[1:]]
        moved[self._axis] = int(self._indices[start[self._axis] + by])
        return tuple(moved)


class Routing:
    """A case's arrays of indices. With no experts it has none, and leaves all storage as it is."""

    def __init__(self, case: Case, random: np.random.Generator) -> None:
        self._has_experts = bool(case.offsets)
        self.shared_batch = 1 if self._has_experts else case.batch  # the matrices like B and D
        self.numbers = {"rows_of_b": case.n} if self._has_experts else {}
        self.tensors = {"offsets": _integers(case.offsets)} if self._has_experts else {}
        self._indices = {}
        for name in ("gather", "scatter") if self._has_experts else ():
            self._indices[name] = np.arange(case.n) if case.indices == "none" else random.permutation(case.n)
            given = self._indices[name].copy()
            if case.indices == "wild":
                given[: len(_WILD_INDICES) + 1] = case.n, *_WILD_INDICES
            if case.indices != "none":
                self.tensors[name] = _integers(given)

    def through(self, name: str, storage: Storage, axis: int = 1) -> Storage:
        return cast(Storage, Indexed(storage, self._indices[name], axis)) if self._has_experts else storage


def stretches(case: Case) -> list[tuple[int, range]]:
    """Each expert that has columns, and those. Wild indices give no result that could be checked."""
    columns = (range(*ends) for ends in pairwise((0, *case.offsets)))
    return [] if case.indices == "wild" else [(expert, own) for expert, own in enumerate(columns) if own]


def _integers(values: Any) -> Tensor:
    return Tensor(np.array(values, np.int32).view(np.uint8))
