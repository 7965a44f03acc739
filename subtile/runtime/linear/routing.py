"""Which expert takes which tokens: the further arrays of `Library.grouped_linear`."""

from math import prod
from typing import Any

import numpy as np

from subtile.runtime.call import Array, Call
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.weights import Weight
from subtile.runtime.problem import InvalidArgument


class Routing:
    """Values are checked only in arrays on the host. A kernel stays within its arrays whatever they are."""

    def __init__(self, weight: Weight, arrays: Arrays) -> None:
        if weight.experts is None:
            raise InvalidArgument(
                f"w is {weight.shape}, but grouped_linear takes one for each expert: (E, N, K)"
            )
        self._arrays, self._experts, self._tokens = arrays, weight.experts, prod(arrays["x"].shape[:-1])
        self.gathered_rows = prod(arrays["gather"].shape) if "gather" in arrays else None
        rows = self._tokens if self.gathered_rows is None else self.gathered_rows
        offsets = self._integers("offsets", weight.experts, "the end of each expert's rows")
        computed = rows if offsets is None else _checked_end(offsets, rows)
        if (gather := self._integers("gather", rows, "a row of x for each")) is not None:
            _check_range("gather", gather[:computed], self._tokens, "x")
        if (scatter := self._integers("scatter", rows, "a row of y for each")) is not None:
            _check_range("scatter", scatter[:computed], rows, "y")
            _check_distinct(scatter[:computed])
        if "row_scale" in arrays:
            arrays.floats("row_scale", [(rows,), (rows, 1)], f"one value for each of {rows} rows")

    @property
    def keys(self) -> dict[str, Any]:
        """Give the keys that routing adds to the `ProblemType`."""
        return {"grouped": "experts", "column_scale": "row_scale" in self._arrays}

    def added_to(self, call: Call) -> Call:
        names = {"offsets": "offsets", "gather": "gather", "scatter": "scatter", "row_scale": "column_scale"}
        own = {
            argument: self._arrays.vectors(name) for name, argument in names.items() if name in self._arrays
        }
        numbers = {**call.numbers, "rows_of_b": self._tokens}
        return call._replace(batch=self._experts, tensors={**call.tensors, **own}, numbers=numbers)

    def _integers(self, name: str, length: int, meaning: str) -> Array | None:
        """Check an array of indices, and give its values unless it is left out or on the GPU."""
        if name != "offsets" and name not in self._arrays:
            return None
        found = self._arrays.shaped(name, [(length,)], meaning)
        if found.dtype != np.int32:
            raise InvalidArgument(f"{name} must be int32, not {found.dtype}")
        return found.memory if isinstance(found.memory, np.ndarray) else None


def _checked_end(offsets: Array, rows: int) -> int:
    ends = np.concatenate([[0], offsets])
    if (falling := np.flatnonzero(np.diff(ends) < 0)).size:
        at = falling[0]
        raise InvalidArgument(f"offsets[{at}] is {offsets[at]}, less than the {ends[at]} before it")
    if ends[-1] > rows:
        raise InvalidArgument(f"offsets ends at {ends[-1]}, and there are only {rows} rows")
    return int(ends[-1])


def _check_range(name: str, indices: Array, rows: int, of: str) -> None:
    if (outside := np.flatnonzero((indices < 0) | (indices >= rows))).size:
        raise InvalidArgument(f"{name}[{outside[0]}] is {indices[outside[0]]}, and {of} has {rows} rows")


def _check_distinct(scatter: Array) -> None:
    if (repeated := np.flatnonzero(np.bincount(scatter) > 1)).size:
        raise InvalidArgument(
            f"scatter names row {repeated[0]} more than once; results are stored, not added"
        )
