"""The problems and references of the kernels that are no GEMM."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from subtile.contract.kernel import KernelInfo, largest_ld
from subtile.contract.keys import Shape
from subtile.contract.operation import Parameter
from subtile.contract.signature import operations
from subtile.contract.unit import Sizes
from subtile.contract.utilities import UTILITIES
from subtile.runtime.call import Array, Call, Launch, launches
from subtile.runtime.mx import unpack_bits
from subtile.target import ELEMENTS
from subtile.verify import layer_utilities
from subtile.verify.case import Case, Spacing, Window
from subtile.verify.memory import Matrices
from subtile.verify.reference import Estimate
from subtile.verify.trial import Complaint, Outcome, padding_damage
from subtile.verify.values import Values

# From a kernel's numbers, keys and arrays, to what it should write. Arrays are (1, M, N), with an axis of 1
# where they have no extent. Those that it writes are as it left them, since one may depend on another.
REFERENCES: dict[str, Callable[[Mapping[str, Any]], dict[str, Estimate]]] = {
    "row_sums": lambda given: {"d": Estimate(given["a"]).summed(2)},
    **layer_utilities.REFERENCES,
}


def utility_cases(info: KernelInfo, sizes: Collection[Shape] = (), seed: int = 0) -> list[Case]:
    """List a utility's problems. A user's size gives M and N. Few rows or columns keep each cheap."""
    (m, n, _), span = info.solution.tuning.tile, info.limits.span_a
    own = layer_utilities.CASES.get(info.solution.problem.kernel)
    found = (
        own(info, sizes)
        if own
        else [
            Case("one", 1, 1, 0, spacing_a="dense", spacing_d="dense"),
            Case("tiles", 2 * m + 1, 2 * n + 1, 0, spacing_a="skewed", spacing_d="odd"),
            Case("long-rows", 3, 4 * span + n + 3, 0, values="normal"),
            Case("range", 12, 3, 0, values="range-a"),
            Case("specials", 12, 5, 0, values="range-a", specials=12),
            Case("far-strides", 2, span + 1, 0, spacing_a="far", spacing_d="far"),
            *(Case(f"size-{m}x{n}x{k}", m, n, 0, spacing_a="dense", spacing_d="dense") for m, n, k in sizes),
        ]
    )
    return [case._replace(variant=seed + turn, seed=seed) for turn, case in enumerate(found)]


class UtilityTrial:
    """One case on one utility, with arrays and numbers made from its declaration."""

    def __init__(self, info: KernelInfo, case: Case, *, on_gpu: bool = False) -> None:
        [self._operation], values = operations(info.solution), Values(case)
        self._info, self._case, self._is_far = info, case, case.spacing_a == "far" and not on_gpu
        problem = info.solution.problem
        self._shapes = UTILITIES[problem.kernel].shapes(problem, Sizes(case.m, case.n, case.k))
        self._parameters = [x for x in self._operation.parameters if x.required or case.has(x.name)]
        self._arrays = {each.name: self._storage(each) for each in self._parameters}
        numbers = {x.name: x.test_value(case.variant) for x in self._operation.arguments if x.test_values}
        self._given: dict[str, Any] = {**numbers, "problem": problem, "k": case.k}
        for each in self._parameters:
            if not each.written:
                shape = self._shape(each)
                if draw := layer_utilities.INPUTS.get((problem.kernel, each.name)):
                    drawn = draw(values.random, case, shape).astype(ELEMENTS[each.element].numpy)
                else:
                    drawn = values.factors(shape) if each.is_factor else values.elements(each.element, shape)
                self._arrays[each.name].write((0, 0, 0), drawn)
        self.d, tensors = self._arrays["d"], {name: x.tensor for name, x in self._arrays.items()}
        self._given |= self._values_of(written=False)
        self.call = Call(case.m, case.n, case.k, 1, 1, 0, tensors, numbers=numbers)

    def launches(self) -> list[Launch]:
        return launches(self._info, self.call)

    def outcomes(self, _: object) -> Iterator[Outcome]:
        expected = REFERENCES[self._operation.name](self._given | self._values_of(written=True))
        for each in self._parameters:
            if each.written:
                found = self._read(each)
                window = Window(*map(range, found.shape))
                stored = expected[each.name].stored_as(each.element)
                extent = "matrix" if each.name in self._shapes else each.extent
                yield Outcome(each.name, window, found, stored, self._arrays[each.name], extent)

    def damage(self) -> Complaint | None:
        return None if self._is_far else padding_damage(self._arrays)

    @np.errstate(invalid="ignore")
    def _values_of(self, *, written: bool) -> dict[str, Array]:
        return {x.name: self._read(x).astype(np.float64) for x in self._parameters if x.written == written}

    def _shape(self, parameter: Parameter) -> tuple[int, int, int]:
        m, n = self._case.m, self._case.n
        usual = {"matrix": (n, m), "m": (1, m), "n": (1, n), "one": (1, 1)}
        return 1, *(self._shapes.get(parameter.name) or usual[parameter.extent])

    def _storage(self, parameter: Parameter) -> Matrices:
        name, shape = "a" if parameter.name == "a" else "d", self._shape(parameter)
        if parameter.extent == "table":
            element = "i8" if ELEMENTS[parameter.element].bits == 6 else parameter.element
            return Matrices(element, shape, "dense", 0, sparse=False)
        if parameter.extent != "matrix":
            return Matrices(parameter.element, shape, "staggered", 0, sparse=False)
        limit = largest_ld(getattr(self._info.limits, f"span_{name}"), self._info.solution.key(name))
        spacing: Spacing = getattr(self._case, f"spacing_{name}")
        if spacing == "far" and not self._is_far:
            spacing = "wide"
        return Matrices(parameter.element, shape, spacing, limit, sparse=self._is_far)

    def _read(self, parameter: Parameter) -> Array:
        element, (_, columns, length) = ELEMENTS[parameter.element], self._shape(parameter)
        is_packed = element.bits == 4
        stored = self._arrays[parameter.name].read((0, 0, 0), (1, columns, (length + is_packed) >> is_packed))
        stored = (unpack_bits(stored, 4)[..., :length] if is_packed else stored).view(element.numpy)
        return stored if parameter.extent == "n" else stored.swapaxes(1, 2)
