"""The ways to put a request to a kernel, and carrying one out.

Kernels write a column-major D. A row-major D is the column-major transpose, B^T A^T, so swapping the
operands serves it. A and B are never rearranged to suit a kernel's layout, but C and D on the host may
pass through a copy when no kernel fits them as they are.
"""

from collections.abc import Iterator
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from subtile.base.errors import Unsupported
from subtile.index import Entry
from subtile.runtime.call import Array, Call, DeviceMemory, Tensor
from subtile.runtime.family import Refusal
from subtile.runtime.operands import Operand
from subtile.runtime.problem import InvalidArgument, Problem, ProblemType
from subtile.runtime.request import Request
from subtile.runtime.selection import OVER_A_LIMIT, Ranked, Selector, best
from subtile.runtime.views import View
from subtile.target import ELEMENTS


class Route(NamedTuple):
    copies: int  # host work; a route with less is always taken first
    swapped: bool
    problem: Problem


def choose_route(selector: Selector, request: Request, name: str | None) -> tuple[Route, Entry]:
    named = None if name is None else selector.named(name).info.solution
    a, b = request.a.element, request.b.element
    # xf32 loses precision, so it needs asking for: by name, or by a library that has no true f32.
    inputs = {named.a} if named else {table.type["a"] for table in selector.index.tables}
    if a == b == "f32" and "xf32" in inputs and "f32" not in inputs:
        a = b = "xf32"
    outputs = [request.d] if request.d else [named.d] if named else selector.output_types(a, b)

    refusals: list[
        tuple[int, bool, str]
    ] = []  # how near each came, whether a and b kept their places, and why
    for d in outputs:
        if d == "i32" and (reason := _not_integers(request)):
            refusals.append((len(ProblemType._fields), True, reason))
            continue
        for _, routes in groupby(sorted(_routes(request, a, b, d), key=_copies), _copies):
            outcomes = {route: selector.choose(route.problem, name) for route in routes}
            winner = best(outcomes.values())
            if isinstance(winner, Ranked):
                return next(route for route in outcomes if outcomes[route] is winner), winner.entry
            refusals += [_in_callers_terms(request, route, outcome) for route, outcome in outcomes.items()]  # type: ignore[arg-type]
            if winner.needs_met == OVER_A_LIMIT:
                break  # copies make up for a layout, never for a limit
    if not refusals:
        raise Unsupported(
            "c and out are on the GPU, so both must be column-major, or both row-major with no bias"
        )
    raise Unsupported(max(refusals, key=lambda refusal: refusal[:2])[2])


def _in_callers_terms(request: Request, route: Route, refusal: Refusal) -> tuple[int, bool, str]:
    message = refusal.message
    name, result = ("out", request.out) if request.out else ("c", request.c)
    is_row_major = result and not _as_columns(result, swapped=False) and _as_columns(result, swapped=True)
    if route.swapped:
        cause = f"{name} is row-major, so" if is_row_major else "the nearest fit is one where"
        message = f"{cause} a kernel takes b as its `a` and a as its `b`, and then {message}"
    elif is_row_major and not request.bias:
        message += f"; nor does any take a and b swapped, as the row-major {name} would have them"
    return refusal.needs_met, not route.swapped, message


def _copies(route: Route) -> int:
    return route.copies


def _not_integers(request: Request) -> str | None:
    for name, value in (("alpha", request.alpha), ("beta", request.beta)):
        if not (-(2**31) <= value < 2**31 and value == int(value)):
            return f"D is i32, so {name} must be a 32-bit integer, not {value}"
    return None


def _as_columns(matrices: View, swapped: bool) -> Tensor | None:
    return (matrices if swapped else matrices.transposed()).as_rows()


def _routes(request: Request, a: str, b: str, d: str) -> Iterator[Route]:
    # Kernels add a bias along their own M, which a swap would turn into the caller's N.
    for swapped in (False,) if request.bias else (False, True):
        first, second = (request.b, request.a) if swapped else (request.a, request.b)
        given = [
            (matrices, _as_columns(matrices, swapped)) for matrices in (request.c, request.out) if matrices
        ]
        if any(tensor is None and not matrices.on_host for matrices, tensor in given):
            continue
        copies = sum(tensor is None for _, tensor in given) + (swapped and request.out is None)
        ld_d = max([first.rows, *(tensor.ld for _, tensor in given if tensor)])
        sizes = first.rows, second.rows, first.k, request.batch

        forms_b = [("N" if along_k else "T", form.ld, False) for along_k, form in second.forms.items()]
        forms_b += [("N", second.k, True)] if second.can_tile else []
        for (along_k, form_a), (letter_b, ld_b, tiled) in product(first.forms.items(), forms_b):
            types = (b, a, d) if swapped else (a, b, d)
            layout = ("T" if along_k else "N") + letter_b
            kind = ProblemType(*types, layout, request.bias_type, request.activation, request.scale, tiled)
            tiling = 3 if tiled and not second.reusable else 0
            yield Route(copies + tiling, swapped, Problem(kind, *sizes, form_a.ld, ld_b, ld_d))


class Binding:
    """A request's memory, arranged for one kernel on one route."""

    def __init__(self, request: Request, route: Route, entry: Entry) -> None:
        self._request, self._swapped = request, route.swapped
        self._problem, self._info = route.problem, entry.info
        self._dtype = np.dtype(ELEMENTS[route.problem.kind.d].numpy)
        self._out = request.out or View.of(self._empty(swapped=False))
        self._staged: Array | None = None
        d = _as_columns(self._out, route.swapped)
        if d is None or self._overwrites_an_input():
            self._staged = self._empty(route.swapped)
            d = _as_columns(View.of(self._staged), route.swapped)
        assert d is not None
        self.d = d

    def call(self) -> Call:
        request, problem = self._request, self._problem
        alpha, beta = self._scalar(request.alpha), self._scalar(request.beta)
        first, second = (request.b, request.a) if self._swapped else (request.a, request.b)
        scales = (request.scale_b, request.scale_a) if self._swapped else (request.scale_a, request.scale_b)
        if alpha == 0 or problem.k == 0:  # the kernels of release 0.1 would multiply a zero by inf or NaN
            alpha, scales = self._scalar(0), (None, None)
        tensors = {
            "a": first.forms[problem.kind.layout[0] == "T"],
            "b": self._b(second),
            "mx_a": first.scales,
            "mx_b": second.scales,
            "c": self._c(),
            "d": self.d,
            "bias": request.bias or Tensor(),
            "scale_a": self._factors(scales[0], problem.m),
            "scale_b": self._factors(scales[1], problem.n),
        }
        return Call(problem.m, problem.n, problem.k, problem.batch, alpha, beta, tensors, request.activation)

    def finish(self) -> Array | None:
        """Deliver a result that went through a copy; returns D if the caller gave no `out`."""
        if self._staged is not None:
            self._out.host("copying D")[...] = self._staged
        if self._request.out:
            return None
        result = self._out.host("returning D")
        return result if len(self._request.shape) == 3 else result[0]

    def _empty(self, swapped: bool) -> Array:
        batch, (m, n) = self._request.batch, self._request.shape[-2:]
        if swapped:
            return np.empty((batch, m, n), self._dtype)
        return np.empty((batch, n, m), self._dtype).swapaxes(1, 2)

    def _overwrites_an_input(self) -> bool:
        request = self._request
        inputs = [*request.a.forms.values(), *request.b.forms.values(), request.bias or Tensor()]
        out = self._out.memory
        if isinstance(out, DeviceMemory) and any(_address(t.memory) == out.address for t in inputs):
            raise InvalidArgument("out overlaps an input, and both are on the GPU")
        return any(_overlap(out, tensor.memory) for tensor in inputs)

    def _scalar(self, value: float) -> float:
        with np.errstate(over="ignore"):
            return int(value) if self._problem.kind.d == "i32" else float(np.float32(value))

    def _b(self, operand: Operand) -> Tensor:
        tiling = self._info.tiling_b
        return operand.tiled(tiling) if tiling else operand.forms[self._problem.kind.layout[1] == "N"]

    def _c(self) -> Tensor:
        c = self._request.c
        if c is None:
            return Tensor(None, self.d.ld)
        tensor = _as_columns(c, self._swapped)
        if tensor and not _overlap(c.memory, self.d.memory):
            return tensor
        if tensor and tensor[1:] == self.d[1:] and _address(tensor.memory) == _address(self.d.memory):
            return self.d
        copy = self._empty(self._swapped)
        copy[...] = c.host("rearranging c")
        return _as_columns(View.of(copy), self._swapped) or Tensor()

    def _factors(self, scales: View | None, length: int) -> Tensor:
        if scales is None:
            return Tensor()
        if self._info.solution.scale == "vector" and scales.shape != (length,):
            return Tensor(scales.host("spreading one scale into a vector").repeat(length))
        return Tensor(scales.memory)


def _overlap(first: object, second: object) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    return bool(np.may_share_memory(first, second))


def _address(memory: object) -> int | None:
    if isinstance(memory, DeviceMemory):
        return memory.address
    return memory.ctypes.data if isinstance(memory, np.ndarray) else None
