"""What each epilogue operation computes, by the name that `contract.epilogue` gives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from subtile.contract.epilogue import OWN
from subtile.contract.operation import Operation
from subtile.verify.activations import activated, derivative
from subtile.verify.reference import ROUNDING, Estimate, FragmentReference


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
            wrapped = result.value.astype(np.int64).astype(np.int32).astype(np.float64)
            self.x = Estimate(wrapped, np.zeros_like(wrapped))
        else:
            self.x = result.rounded(self.working)

    def scale(self, *names: str) -> None:
        for factor in (self.given[name] for name in names if name in self.given):
            self.become(self.x.times(factor))

    def add(self, name: str, factor: Any = 1) -> None:
        if name in self.given:
            addend = Estimate(np.asarray(factor * self.given[name]), np.zeros(1))
            self.become(
                self.x.plus(
                    addend if self.in_integers else addend.rounded(self.working).rounded(self.working)
                )
            )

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
    work.add("c", work.given["beta"] * work.given.get("scale_c", 1))


def _activation(work: Work, operation: Operation) -> None:
    bounds = work.given["activation_alpha"], work.given["activation_beta"]
    work.x = activated(operation.setting, work.x, bounds)


def _gradient(work: Work, operation: Operation) -> None:
    work.become(work.x.times(*derivative(operation.setting, work.given["aux"])))


def _gate(work: Work, _: Operation) -> None:
    assert work.second_half
    work.become(work.x.times(*work.second_half))


def _own(work: Work, _: Operation) -> None:
    own = {name.removeprefix(OWN): value for name, value in work.given.items() if name.startswith(OWN)}
    work.run_fragment("operation", own | {name: work.given[name] for name in ("rows", "columns")})


def _sums(terms: Estimate, axis: int) -> Estimate:
    rounding = terms.value.shape[axis] * ROUNDING * np.abs(terms.value)
    return Estimate(terms.value.sum(axis, keepdims=True), (terms.error + rounding).sum(axis, keepdims=True))


def _input_sums(work: Work, operation: Operation) -> None:
    matrix = work.given[operation.setting]
    work.written["bias"] = _sums(
        Estimate(matrix, np.zeros_like(matrix)), 2 if operation.setting == "a" else 1
    )


def _amax(work: Work, _: Operation) -> None:
    low, high = ((np.abs(work.x.value) + sign * work.x.error).max(keepdims=True) for sign in (-1, 1))
    work.written["amax"] = Estimate((low + high) / 2, (high - low) / 2)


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
    "result_sums": lambda work, _: work.written.update(bias=_sums(work.x, 2)),
    "amax": _amax,
    "scale_d": lambda work, _: work.scale("scale_d"),
}


def follow(work: Work, operations: tuple[Operation, ...], rows: int) -> dict[str, Estimate]:
    """All that the kernel writes, by name. A gated product starts with twice `rows`."""
    for operation in operations:
        if not operation.on_each_half and work.x.value.shape[1] > rows:
            value, error = np.broadcast_arrays(*work.x)
            work.x = Estimate(value[:, :rows], error[:, :rows])
            work.second_half = Estimate(value[:, rows:], error[:, rows:])
        REFERENCES[operation.name](work, operation)
    work.run_fragment("epilogue", {})
    return work.written | {"d": work.x}
