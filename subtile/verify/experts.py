"""Problems for a mixture of experts, and storage whose rows are reached through indices."""

from typing import Any, TypeVar, cast

import numpy as np

from subtile.runtime.call import Array, Tensor
from subtile.verify.case import Case
from subtile.verify.memory import Start

Storage = TypeVar("Storage")

_WILD_INDICES = (-1, 1 << 30, -(1 << 31), (1 << 31) - 1)


class Indexed:
    """One matrix for all experts, whose place t along an axis is the storage's `indices[t]`."""

    def __init__(self, storage: Any, indices: Array, axis: int) -> None:
        self._storage, self._indices, self._axis = storage, indices, axis
        self.tensor, self.damaged_padding = storage.tensor, getattr(storage, "damaged_padding", None)

    def write(self, start: Start, values: Array) -> None:
        self._storage.write(self._moved(start, values.shape), values)

    def read(self, start: Start, shape: tuple[int, ...]) -> Array:
        found: Array = self._storage.read(self._moved(start, shape), shape)
        return found

    def offset(self, place: Start) -> int:
        return int(self._storage.offset(self._moved(place, (1, 1, 1))))

    def _moved(self, start: Start, shape: tuple[int, ...]) -> Start:
        moved = [0, *start[1:]]
        moved[self._axis] = self._indices[start[self._axis] :][: shape[self._axis]]
        return moved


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


def _integers(values: Any) -> Tensor:
    return Tensor(np.array(values, np.int32).view(np.uint8))
