"""The arrays that a kernel's operations declare, as one case fills and reads them."""

from collections.abc import Callable
from itertools import product

import numpy as np

from subtile.base import memo
from subtile.base.errors import SubtileError
from subtile.contract.arguments import Source
from subtile.contract.epilogue import Epilogue, operations_for
from subtile.contract.kernel import KernelInfo
from subtile.contract.operation import Operation, Parameter
from subtile.contract.operations.activation import LATER_ACTIVATION_CODES
from subtile.contract.operations.own import OWN
from subtile.contract.signature import arguments, operations
from subtile.contract.solution import Solution
from subtile.runtime.call import Array, Tensor
from subtile.verify.case import Case, Spacing, Window, generated_epilogue, skips_tiles
from subtile.verify.experts import Routing
from subtile.verify.memory import Matrices
from subtile.verify.values import Values

_STEPS = list(product((1, 0), repeat=2))
_settled_by_turn, _codes = memo.per_piece(Epilogue.settled), memo.per_piece(Epilogue.codes)


class Parameters:
    def __init__(
        self,
        info: KernelInfo,
        case: Case,
        windows: list[Window],
        values: Values,
        like_d: Callable[[Parameter], Matrices],
        routing: Routing,
    ) -> None:
        solution = info.solution
        self._case, self._windows, self._values = case, windows, values
        self._routing, self._skips_tiles = routing, skips_tiles(info, case)
        self._taken = {each.name for each in arguments(solution)}
        self.keys = _settled(info, case)
        self.operations = operations_for(
            self.keys, solution.problem.d, "operation" in dict(solution.fragments)
        )
        self.numbers = _numbers(solution, self.keys, case.variant)
        self.tensors: dict[str, Tensor] = {}
        self.given: list[dict[str, Array]] = [{} for _ in windows]
        self.outputs: dict[str, tuple[Parameter, Matrices]] = {}
        for operation in self.operations:
            for parameter in operation.parameters:
                if self._is_given(operation, parameter):
                    self._add(parameter, operation.on_each_half, like_d)

    def read(self, name: str, window: Window) -> Array:
        """Read what the kernel wrote, as (batch, M, N) with axes of 1 where it has no extent."""
        return self._read(*self.outputs[name], window, 1)

    def _is_given(self, operation: Operation, parameter: Parameter) -> bool:
        case = self._case
        if (_is_reduction(parameter) and self._skips_tiles) or (
            case.batch > 1 and not operation.takes_batches
        ):
            return False
        return case.has(parameter.name) or parameter.required

    def _add(self, parameter: Parameter, on_each_half: bool, like_d: Callable[[Parameter], Matrices]) -> None:
        case, name, halves = self._case, parameter.name, self.keys.halves if on_each_half else 1
        if parameter.may_be_one and not self.numbers[f"step_{name}"]:
            parameter = parameter._replace(extent="one")
        if parameter.extent == "matrix":
            storage = like_d(parameter)
        else:
            batch = case.batch if f"batch_stride_{name}" in self._taken else 1
            batch = min(batch, self._routing.shared_batch) if name == "scale_b" else batch
            length = {"one": 1, "m": halves * case.m, "n": case.n}.get(parameter.extent, parameter.length)
            spacing: Spacing = "far" if case.spacing_d == "far" else "staggered"
            shape, slack = (batch, 1, length), 1 + len(self.tensors)
            storage = Matrices(parameter.element, shape, spacing, 0, sparse=case.corners, slack=slack)
            if (name, parameter.extent) == ("scale_b", "n"):
                storage = self._routing.through("gather", storage, axis=2)
        self.tensors[name] = storage.tensor
        if parameter.written:
            self.outputs[name] = parameter, storage
        # Factors of an empty product stay NaN, and must not count.
        elif not (parameter.is_factor and on_each_half) or (case.k and case.alpha):
            values, is_factor = self._values, parameter.is_factor and parameter.element != "i32"
            draw = values.moderate if name.startswith(OWN) else values.elements
            for window in self._windows:
                for start, shape in _blocks(parameter, storage, window, halves, case.m):
                    drawn = values.factors(shape) if is_factor else draw(parameter.element, shape)
                    storage.write(start, drawn)
            for given, window in zip(self.given, self._windows, strict=True):
                is_whole = name.startswith(OWN) and parameter.element == "i32"
                read = self._read(parameter, storage, window, halves)
                given[name] = read.astype(np.int64 if is_whole else np.float64)

    def _read(self, parameter: Parameter, storage: Matrices, window: Window, halves: int) -> Array:
        blocks = _blocks(parameter, storage, window, halves, self._case.m)
        joined = np.concatenate([storage.read(*block) for block in blocks], axis=2)
        if parameter.length:
            return joined.ravel()
        return joined if parameter.extent == "n" else joined.swapaxes(1, 2)


def has_reduction(solution: Solution) -> bool:
    return any(_is_reduction(each) for operation in operations(solution) for each in operation.parameters)


def _is_reduction(parameter: Parameter) -> bool:
    """Tell whether every tile adds to an output, so that only the whole of D can check it."""
    return parameter.written and parameter.extent != "matrix"


def _blocks(
    parameter: Parameter, storage: Matrices, window: Window, halves: int, m: int
) -> list[tuple[tuple[int, int, int], tuple[int, int, int]]]:
    """List the start and shape of each part of the storage that a window uses."""
    if parameter.extent == "matrix":
        rows = range(window.rows.start // parameter.group, -(-window.rows.stop // parameter.group))
        window = window._replace(rows=rows)
        return [(window.start, window.shape)]
    batches = window.batches if storage.tensor.batch_stride else range(1)
    along = {"m": window.halves(halves, m), "n": [window.columns]}
    parts = along.get(parameter.extent, [range(parameter.length or 1)])
    return [((batches.start, 0, part.start), (len(batches), 1, len(part))) for part in parts]


def _settled(info: KernelInfo, case: Case) -> Epilogue:
    keys = _settled_by_turn(generated_epilogue(info), info.solution.problem.d, case.variant)
    return keys if case.has("activation") else keys._replace(activation="none")


def _numbers(solution: Solution, keys: Epilogue, variant: int) -> dict[str, float]:
    """Give a value to every number that the kernel's operations take, since a 0 could switch one off."""
    numbers: dict[str, float] = {**_codes(keys)}
    if keys.activation in LATER_ACTIVATION_CODES and variant % 2:
        numbers["activation"] = LATER_ACTIVATION_CODES[keys.activation]
    numbers |= zip(("step_scale_a", "step_scale_b"), _STEPS[variant % len(_STEPS)], strict=True)
    for operation in operations(solution):
        strides = {f"{what}_{x.name}" for x in operation.parameters for what in ("ld", "batch_stride")}
        known = {*numbers, *strides}
        for each in operation.arguments:
            if each.test_values:
                numbers[each.name] = each.test_value(variant)
            elif each.kind != "pointer" and each.source <= Source.OPTIONAL and each.name not in known:
                raise SubtileError(f"`{each.name}` declares no test values, so it cannot be verified")
    return numbers
