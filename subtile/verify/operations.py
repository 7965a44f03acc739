"""What each epilogue operation computes, by the name that `contract.operations` gives it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from subtile.contract.operation import Operation, Parameter
from subtile.contract.operations.own import OWN
from subtile.runtime.call import Array
from subtile.verify.quantizing import expected_pair
from subtile.verify.reference import Estimate, FragmentReference

ACTIVATION_ERROR = 2.0**-20  # of GELU and SiLU as a share of their argument's magnitude; of the sigmoid
ACTIVATION_SLOPE = 1.13  # the steepest that any of the activations gets
DERIVATIVE_ERROR = 2.0**-16  # of GELU's
_FLAT = 128  # beyond this, the sigmoid is 0 or 1 to far more than f32's precision
_SCALE, _CUBIC = np.sqrt(2 / np.pi), 0.044715
_REDUCTIONS: dict[str, Callable[[Estimate, int], Estimate]] = {
    "sum": Estimate.summed,
    "max": Estimate.largest,
    "min": lambda x, axis: x.times(-1).largest(axis).times(-1),
}


@dataclass
class Work:
    """One block of D on its way through the operations. Arrays broadcast to (batch, M, N)."""

    x: Estimate
    given: Mapping[str, Any]  # arrays and numbers by the arguments' names, without those that are null
    working: str  # the type of the arithmetic
    fragments: Mapping[str, FragmentReference]
    second_half: Estimate | None = None
    written: dict[str, Estimate] = field(default_factory=dict)

    @property
    def in_integers(self) -> bool:
        return self.working == "i32"

    def become(self, result: Estimate) -> None:
        if self.in_integers:
            self.x = Estimate(result.value.astype(np.int64).astype(np.int32).astype(np.int64))
        else:
            self.x = result.rounded(self.working)

    def scale(self, *names: str) -> None:
        if factor := self._product(names):
            self.become(self.x.times(*factor))

    def add(self, name: str, *factors: str) -> None:
        if name in self.given and (addend := self._product((*factors, name))):
            self.become(self.x.plus(addend))

    def write(self, parameter: Parameter, terms: Estimate) -> None:
        """Expect a term for each element of D in an array, after any reduction that it declares."""
        if parameter.reduction:
            terms = _REDUCTIONS[parameter.reduction](terms, 2 if parameter.extent == "m" else 1)
        self.written[parameter.name] = terms

    def _product(self, names: tuple[str, ...]) -> Estimate | None:
        """Multiply the factors that are given. They meet each other first, so that less can overflow."""
        product = None
        for factor in (np.asarray(self.given[name]) for name in names if name in self.given):
            if self.in_integers:
                product = Estimate(factor.astype(np.int64) * (product.value if product else 1))
            else:
                product = product.times(factor).rounded(self.working) if product else Estimate(factor)
        return product

    def run_fragment(self, point: str, arguments: Mapping[str, Any]) -> None:
        if (fragment := self.fragments.get(point)) is None:
            return
        if self.in_integers:
            self.become(self.x._replace(value=fragment.function(self.x.value.astype(np.int32), arguments)))
        else:
            self.x = self.x.through(fragment, arguments)


def _scale(work: Work, _: Operation) -> None:
    work.scale("alpha", "scale_a", "scale_b")


def _add_c(work: Work, _: Operation) -> None:
    work.add("c", "beta", "scale_c")


def _activation(work: Work, operation: Operation) -> None:
    bounds = work.given["activation_alpha"], work.given["activation_beta"]
    work.x = activated(operation.setting, work.x, bounds)


def _gradient(work: Work, operation: Operation) -> None:
    work.become(times_derivative(operation.setting, work.x, work.given["aux"]))


def _gate(work: Work, operation: Operation) -> None:
    factor, limit = work.second_half, work.given["activation_beta"]
    assert factor
    if operation.setting == "clamped_silu":
        factor = factor.clipped(-limit, limit).plus(Estimate(np.ones(()))).rounded("f32")
    work.become(work.x.times(*factor))


def _own(work: Work, operation: Operation) -> None:
    own = {name.removeprefix(OWN): value for name, value in work.given.items() if name.startswith(OWN)}
    own |= {name: work.given[name] for name in ("rows", "columns")}
    for each in operation.parameters:
        if each.written:
            fragment = work.fragments["operation"]
            term = partial(fragment.function, output=each.name.removeprefix(OWN))
            work.write(each, work.x.through(fragment._replace(function=term), own))
    work.run_fragment("operation", own)


def _input_sums(work: Work, operation: Operation) -> None:
    along_k = 2 if operation.setting == "a" else 1
    work.written["bias"] = Estimate(work.given[operation.setting]).summed(along_k)


def _quantize(work: Work, operation: Operation) -> None:
    [scales], numbers = operation.parameters, (work.given["limit"], work.given["threshold"])
    work.x, work.written[scales.name] = expected_pair(operation.setting, work.x, scales.group, *numbers)


REFERENCES: dict[str, Callable[[Work, Operation], None]] = {
    "scale": _scale,
    "alpha_vector": lambda work, _: work.scale("alpha_vector"),
    "add_c": _add_c,
    "bias": lambda work, _: work.add("bias"),
    "aux": lambda work, _: work.written.update(aux=work.x),
    "activation": _activation,
    "gradient": _gradient,
    "gate": _gate,
    "residual": lambda work, _: work.add("residual"),
    "column_scale": lambda work, _: work.scale("column_scale"),
    "own": _own,
    "input_sums": _input_sums,
    "result_sums": lambda work, _: work.written.update(bias=work.x.summed(2)),
    "amax": lambda work, _: work.written.update(amax=work.x.largest_magnitude()),
    "quantize": _quantize,
    "scale_d": lambda work, _: work.scale("scale_d"),
}


def follow(work: Work, operations: tuple[Operation, ...], rows: int) -> dict[str, Estimate]:
    """Compute all that the kernel writes, by name. A gated product starts with twice `rows`."""
    for operation in operations:
        if not operation.on_each_half and work.x.value.shape[1] > rows:
            value, error = np.broadcast_arrays(*work.x)
            work.x = Estimate(value[:, :rows], error[:, :rows])
            work.second_half = Estimate(value[:, rows:], error[:, rows:])
        REFERENCES[operation.name](work, operation)
    work.run_fragment("epilogue", {})
    return work.written | {"d": work.x}


def activated(name: str, x: Estimate, bounds: tuple[float, float]) -> Estimate:
    if name in ("relu", "clamp"):
        return x.clipped(*bounds) if name == "clamp" else x.clipped(0, np.inf)
    if name == "relu2":
        x = x.clipped(0, np.inf)
        return x.times(*x).rounded("f32")
    if name == "sigmoid":
        x = x.clipped(-_FLAT, _FLAT)
        return Estimate(_sigmoid(x.value), x.error + ACTIVATION_ERROR).rounded("f32")
    slope, limit = bounds if name == "clamped_silu" else (1, np.inf)
    x = x.clipped(-_FLAT / slope, limit)
    if name == "gelu_erf":
        share = np.vectorize(math.erfc, [float])(-x.value / math.sqrt(2)) / 2
    else:  # GELU's 0.5 * (1 + tanh(u)) is the sigmoid of 2u, which keeps its precision far below zero
        share = _sigmoid(2 * _inner(x.value) if name == "gelu" else slope * x.value)
    own_error = np.where(
        np.isfinite(x.value) & (x.value > -_FLAT / slope), ACTIVATION_ERROR * np.abs(x.value), 0
    )
    return Estimate(x.value * share, ACTIVATION_SLOPE * x.error + own_error).rounded("f32")


def times_derivative(name: str, x: Estimate, at: Array) -> Estimate:
    """Multiply by the activation's slope. ReLU's selects, as PyTorch's does, so a NaN `at` lets `x` pass."""
    if name == "relu":
        return Estimate(np.where(at <= 0, 0, x.value), np.where(at <= 0, 0, x.error))
    at = at.clip(-_FLAT, _FLAT)
    tanh = np.tanh(_inner(at))
    slope = (1 + tanh + at * (1 - tanh * tanh) * _SCALE * (1 + 3 * _CUBIC * at * at)) / 2
    return x.times(slope, np.where(np.isnan(at), 0, DERIVATIVE_ERROR))


def _inner(x: Array) -> Array:
    result: Array = _SCALE * x * (1 + _CUBIC * x * x)
    return result


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x.clip(-_FLAT, _FLAT)))
    return result
