"""The arrays that a kernel's operations declare, as one case fills and reads them."""

from collections.abc import Callable
from itertools import product

import numpy as np

from subtile.contract.abi import arguments
from subtile.contract.epilogue import OWN, EpilogueKeys, operations_for
from subtile.contract.kernel import KernelInfo
from subtile.contract.operation import Operation, Parameter
from subtile.contract.solution import ACTIVATIONS, ANY, INTEGER_ACTIVATIONS
from subtile.runtime.call import Array, Tensor
from subtile.target import INTEGER_OUTPUTS
from subtile.verify.case import Case
from subtile.verify.experts import Routing
from subtile.verify.memory import Matrices
from subtile.verify.values import Values
from subtile.verify.windows import Window

_PRODUCTS_FACTORS = ("scale_a", "scale_b", "alpha_vector")
_FACTORS = (*_PRODUCTS_FACTORS, "scale_c", "scale_d", "column_scale")
_OF_EVERY_TILE = ("amax", "input_sums", "result_sums")  # operations that a few corners cannot check
_STEPS = list(product((1, 0), repeat=2))


class Parameters:
    def __init__(
        self,
        info: KernelInfo,
        case: Case,
        windows: list[Window],
        values: Values,
        like_d: Callable[[str], Matrices],
        routing: Routing,
    ) -> None:
        solution = info.solution
        self._case, self._windows, self._values, self._like_d = case, windows, values, like_d
        self._routing = routing
        self._taken = {each.name for each in arguments(solution)}
        self.keys = _settled(info, case)
        self.operations = operations_for(self.keys, solution.d, "operation" in dict(solution.fragments))
        self.numbers: dict[str, float] = {
            **self.keys.choices(),
            "activation_alpha": -3 if solution.d in INTEGER_OUTPUTS else -2.5,
            "activation_beta": 4,
        }
        self.numbers |= zip(("step_scale_a", "step_scale_b"), _STEPS[case.variant % len(_STEPS)], strict=True)
        self.numbers |= {OWN + name: 1.5 for name, extent, _ in solution.own_arguments if extent == "scalar"}
        self.tensors: dict[str, Tensor] = {}
        self.given: list[dict[str, Array]] = [{} for _ in windows]
        self.outputs: dict[str, tuple[Parameter, Matrices]] = {}
        for operation in self.operations:
            for parameter in operation.parameters:
                if self._is_given(operation, parameter):
                    self._add(parameter, self.keys.halves if operation.on_each_half else 1)

    def read(self, name: str, window: Window) -> Array:
        """What the kernel wrote, as (batch, M, N) with axes of 1 where it has no extent."""
        return self._read(*self.outputs[name], window, 1)

    def _is_given(self, operation: Operation, parameter: Parameter) -> bool:
        case = self._case
        if (operation.name in _OF_EVERY_TILE and case.corners) or (operation.followers and case.batch > 1):
            return False
        return case.has(parameter.name) or operation.name in ("own", "gradient")

    def _add(self, parameter: Parameter, halves: int) -> None:
        case, name = self._case, parameter.name
        if parameter.extent == ANY:
            along = {"scale_a": "m", "scale_b": "n"}[name]
            parameter = parameter._replace(extent=along if self.numbers[f"step_{name}"] else "one")
        if parameter.extent == "matrix":
            storage = self._like_d(parameter.element)
        else:
            batch = case.batch if f"batch_stride_{name}" in self._taken else 1
            batch = min(batch, self._routing.shared_batch) if name == "scale_b" else batch
            length = {"one": 1, "m": halves * case.m, "n": case.n}[parameter.extent]
            storage = Matrices(parameter.element, (batch, 1, length), "staggered", 0, sparse=case.corners)
            if (name, parameter.extent) == ("scale_b", "n"):
                storage = self._routing.through("gather", storage, axis=2)
        self.tensors[name] = storage.tensor
        if parameter.written:
            self.outputs[name] = parameter, storage
        elif name not in _PRODUCTS_FACTORS or (
            case.k and case.alpha
        ):  # otherwise they stay NaN, and must not count
            for start, shape in (
                x for each in self._windows for x in _blocks(parameter, storage, each, halves, case.m)
            ):
                is_factor = name in _FACTORS and parameter.element != "i32"
                draw = self._values.moderate if name.startswith(OWN) else self._values.elements
                storage.write(
                    start, self._values.factors(shape) if is_factor else draw(parameter.element, shape)
                )
            for given, window in zip(self.given, self._windows, strict=True):
                given[name] = self._read(parameter, storage, window, halves).astype(np.float64)

    def _read(self, parameter: Parameter, storage: Matrices, window: Window, halves: int) -> Array:
        blocks = _blocks(parameter, storage, window, halves, self._case.m)
        joined = np.concatenate([storage.read(*block) for block in blocks], axis=2)
        return joined if parameter.extent == "n" else joined.swapaxes(1, 2)


def _blocks(
    parameter: Parameter, storage: Matrices, window: Window, halves: int, m: int
) -> list[tuple[tuple[int, int, int], tuple[int, int, int]]]:
    """The start and shape of each part of the storage that a window uses."""
    if parameter.extent == "matrix":
        return [(window.start, window.shape)]
    batches = window.batches if storage.tensor.batch_stride else range(1)
    parts = {"one": [range(1)], "m": window.halves(halves, m), "n": [window.columns]}[parameter.extent]
    return [((batches.start, 0, part.start), (len(batches), 1, len(part))) for part in parts]


def _settled(info: KernelInfo, case: Case) -> EpilogueKeys:
    solution = info.solution
    activations = INTEGER_ACTIVATIONS if solution.d in INTEGER_OUTPUTS else ACTIVATIONS
    keys = EpilogueKeys.as_generated(solution) if info.serves_hipblaslt else EpilogueKeys.of(solution)
    keys = keys.settled(case.variant, activations)
    return keys if case.has("activation") else keys._replace(activation="none")
