"""The problems and references of the kernels that are no GEMM."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from subtile.contract.kernel import KernelInfo, largest_ld
from subtile.contract.keys import Shape
from subtile.contract.operation import Parameter
from subtile.contract.signature import operations
from subtile.runtime.call import Array, Call, Launch, launches
from subtile.verify.case import Case, Spacing, Window
from subtile.verify.memory import Matrices
from subtile.verify.reference import Estimate
from subtile.verify.trial import Complaint, Outcome, padding_damage
from subtile.verify.values import Values

# From the arrays and numbers that a kernel reads, to the arrays that it writes. Arrays are (1, M, N), with
# an axis of 1 where they have no extent.
REFERENCES: dict[str, Callable[[Mapping[str, Any]], dict[str, Estimate]]] = {
    "row_sums": lambda given: {"d": Estimate(given["a"]).summed(2)},
}


def utility_cases(info: KernelInfo, sizes: Collection[Shape] = (), seed: int = 0) -> list[Case]:
    """List a utility's problems. A user's size gives M and N. Few rows or columns keep each cheap."""
    (m, n, _), span = info.solution.tuning.tile, info.limits.span_a
    found = [
        Case("one", 1, 1, 0, spacing_a="dense", spacing_d="dense"),
        Case("tiles", 2 * m + 1, 2 * n + 1, 0, spacing_a="skewed", spacing_d="odd"),
        Case("long-rows", 3, 4 * span + n + 3, 0, values="normal"),
        Case("range", 12, 3, 0, values="range-a"),
        Case("specials", 12, 5, 0, values="range-a", specials=12),
        Case("far-strides", 2, span + 1, 0, spacing_a="far", spacing_d="far"),
        *(Case(f"size-{m}x{n}x{k}", m, n, 0, spacing_a="dense", spacing_d="dense") for m, n, k in sizes),
    ]
    return [case._replace(variant=seed + turn, seed=seed) for turn, case in enumerate(found)]


class UtilityTrial:
    """One case on one utility, with arrays and numbers made from its declaration."""

    def __init__(self, info: KernelInfo, case: Case, *, on_gpu: bool = False) -> None:
        [self._operation], values = operations(info.solution), Values(case)
        self._info, self._case, self._is_far = info, case, case.spacing_a == "far" and not on_gpu
        self._arrays = {each.name: self._storage(each) for each in self._operation.parameters}
        numbers = {x.name: x.test_value(case.variant) for x in self._operation.arguments if x.test_values}
        self._given: dict[str, Any] = dict(numbers)
        for each in self._operation.parameters:
            if not each.written:
                shape = self._shape(each)
                drawn = values.factors(shape) if each.is_factor else values.elements(each.element, shape)
                self._arrays[each.name].write((0, 0, 0), drawn)
                self._given[each.name] = self._read(each).astype(np.float64)
        self.d = self._arrays["d"]
        self.call = Call(
            case.m, case.n, 0, 1, 1, 0, {n: x.tensor for n, x in self._arrays.items()}, numbers=numbers
        )

    def launches(self) -> list[Launch]:
        return launches(self._info, self.call)

    def outcomes(self, _: object) -> Iterator[Outcome]:
        expected = REFERENCES[self._operation.name](self._given)
        for each in self._operation.parameters:
            if each.written:
                found = self._read(each)
                window = Window(*map(range, found.shape))
                stored = expected[each.name].stored_as(each.element)
                yield Outcome(each.name, window, found, stored, self._arrays[each.name], each.extent)

    def damage(self) -> Complaint | None:
        return None if self._is_far else padding_damage(self._arrays)

    def _shape(self, parameter: Parameter) -> tuple[int, int, int]:
        m, n = self._case.m, self._case.n
        return 1, *{"matrix": (n, m), "m": (1, m), "n": (1, n), "one": (1, 1)}[parameter.extent]

    def _storage(self, parameter: Parameter) -> Matrices:
        name, shape = "a" if parameter.name == "a" else "d", self._shape(parameter)
        if parameter.extent != "matrix":
            return Matrices(parameter.element, shape, "staggered", 0, sparse=False)
        limit = largest_ld(getattr(self._info.limits, f"span_{name}"), self._info.solution.key(name))
        spacing: Spacing = getattr(self._case, f"spacing_{name}")
        if spacing == "far" and not self._is_far:
            spacing = "wide"
        return Matrices(parameter.element, shape, spacing, limit, sparse=self._is_far)

    def _read(self, parameter: Parameter) -> Array:
        stored = self._arrays[parameter.name].read((0, 0, 0), self._shape(parameter))
        return stored if parameter.extent == "n" else stored.swapaxes(1, 2)
