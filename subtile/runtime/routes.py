"""The ways to put a request to a kernel.

Kernels write a column-major D. A row-major D is the column-major transpose, B^T A^T, so swapping the
operands serves it. Only MX inputs, which are packed anyway, are rearranged to suit a kernel's layout.
C and D on the host may pass through a copy when no kernel fits them as they are.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.epilogue import operations_for
from subtile.contract.formats import compute_for
from subtile.contract.operations.activation import INTEGER_ACTIVATIONS
from subtile.contract.problem_type import ProblemType
from subtile.runtime.call import Array, Tensor
from subtile.runtime.family import Refusal
from subtile.runtime.operands import Operand, StridedOperand
from subtile.runtime.problem import Problem
from subtile.runtime.request import Request
from subtile.runtime.selection import OVER_A_LIMIT, Ranked, Selector, best
from subtile.runtime.views import View
from subtile.target import INTEGER_OUTPUTS

_ONLY_XF32 = (
    "a and b are float32, and the library has only xf32 kernels, which round them to 10 bits of mantissa. "
    'Build f32 kernels, or ask for that with solution=lib.select(m, n, k, a="xf32", layout=...)'
)


class Route(NamedTuple):
    copies: int  # host work; a route with less is always taken first
    swapped: bool
    problem: Problem


def choose_route(selector: Selector, request: Request, name: str | None) -> tuple[Route, Ranked]:
    named = None if name is None else selector.named(name).info.solution
    a, b = request.a.element, request.b.element
    if a == b == "f32":  # xf32 loses precision, so it runs only by name
        inputs = {named.problem.a} if named else {table.type["a"] for table in selector.index.tables}
        if "xf32" in inputs and "f32" not in inputs:
            if not named:
                raise Unsupported(_ONLY_XF32)
            a = b = "xf32"
    compute = request.compute
    if compute == "none" and a == b == "nvfp4":  # which bf16 holds exactly
        compute = named.problem.compute if named else compute_for(selector.index.target, a, b, "bf16")
    outputs = [request.d] if request.d else [named.problem.d] if named else selector.output_types(a, b)

    # How near each came, whether a and b kept their places, and why.
    refusals: list[tuple[int, bool, str]] = []
    for d in outputs:
        if d in INTEGER_OUTPUTS and (reason := _not_integers(request)):
            refusals.append((OVER_A_LIMIT - 1, True, reason))
            continue
        for routes in _by_preference(selector, request, list(_routes(request, a, b, d, compute))):
            outcomes = {route: selector.choose(route.problem, name) for route in routes}
            winner = best(outcomes.values())
            if isinstance(winner, Ranked):
                return next(route for route in outcomes if outcomes[route] is winner), winner
            refusals += [_in_callers_terms(request, route, outcome) for route, outcome in outcomes.items()]  # type: ignore[arg-type]
            if winner.needs_met == OVER_A_LIMIT:
                break  # copies make up for a layout, never for a limit
    if not refusals:
        raise Unsupported(
            "out and the matrices like it are on the GPU, so all must be column-major, or all row-major. "
            "A gate, an alpha vector, a gradient of d and a user's operation need them column-major"
        )
    raise Unsupported(max(refusals, key=lambda refusal: refusal[:2])[2])


def _by_preference(selector: Selector, request: Request, routes: list[Route]) -> list[list[Route]]:
    """Group the routes whose kernels compete. A group is tried only if those before it have none."""
    copies = attrgetter("copies")
    if selector.batch_invariant:
        return [[route] for route in sorted(routes, key=partial(_rank_for_any_rows, request))]
    routes.sort(key=copies)
    if selector.has_every_layout:
        return [[route] for route in routes]
    return [list(group) for _, group in groupby(routes, copies)]


def _rank_for_any_rows(request: Request, route: Route) -> tuple[bool, bool, int]:
    """Rank routes as for several rows in C order, since a single row fits every layout."""
    operands = (request.b, request.a) if route.swapped else (request.a, request.b)
    letters = zip(operands, route.problem.kind.layout, "TN", strict=True)
    only_fits_one = any(len(x.forms) > 1 and letter != along_k for x, letter, along_k in letters)
    has_results = bool(request.c or request.out or request.epilogue.matrices)
    return only_fits_one, route.swapped != has_results, route.copies


def _in_callers_terms(request: Request, route: Route, refusal: Refusal) -> tuple[int, bool, str]:
    message = refusal.message
    name, result = ("out", request.out) if request.out else ("c", request.c)
    is_row_major = result and not as_columns(result, swapped=False) and as_columns(result, swapped=True)
    if route.swapped:
        cause = f"{name} is row-major, so" if is_row_major else "the nearest fit is one where"
        message = f"{cause} a kernel takes b as its `a` and a as its `b`, and then {message}"
    elif is_row_major and request.epilogue.keys_for(swapped=True):
        message += f"; nor does any take a and b swapped, as the row-major {name} would have them"
    return refusal.needs_met, not route.swapped, message


def _not_integers(request: Request) -> str | None:
    for name, value in (("alpha", request.alpha), ("beta", request.beta)):
        if not (-(2**31) <= value < 2**31 and value == int(value)):
            return f"D is an integer, so {name} must be a 32-bit integer, not {value}"
    epilogue = request.epilogue
    if epilogue.keys.activation not in ("none", *INTEGER_ACTIVATIONS):
        return f"D is an integer, so the activation must be {' or '.join(INTEGER_ACTIVATIONS)}"
    factors = [epilogue.vectors["alpha_vector"].memory] if epilogue.keys.alpha_vector else []
    for values in (np.array(list(epilogue.numbers.values())), *factors):  # both have been through f32
        if not (
            isinstance(values, np.ndarray) and np.all((abs(values) < 2**24) & (values == values.round()))
        ):
            return "D is an integer, so a clamp's bounds and an alpha vector must be host integers < 2^24"
    return None


def as_columns(matrices: View, swapped: bool) -> Tensor | None:
    return (matrices if swapped else matrices.transposed()).as_rows()


def _routes(request: Request, a: str, b: str, d: str, compute: str) -> Iterator[Route]:
    results = request.c, request.out, *request.epilogue.matrices.values()
    for swapped in (False, True):
        if (epilogue := request.epilogue.keys_for(swapped)) is None:
            continue
        epilogue = epilogue._replace(scale=request.scale)
        first, second = (request.b, request.a) if swapped else (request.a, request.b)
        given = [(matrices, as_columns(matrices, swapped)) for matrices in results if matrices]
        if any(tensor is None and not matrices.on_host for matrices, tensor in given):
            continue
        copies = sum(tensor is None for _, tensor in given) + (swapped and request.out is None)
        m = first.rows // epilogue.halves
        lds = [tensor.ld if tensor else m for _, tensor in given] + [m] * (request.out is None)
        # Selection remembers each problem, so it sees only whether alpha and beta are the plain ones.
        alpha, beta = float(request.alpha == 1), float(request.beta != 0)
        in_order = "x".join(compute.split("x")[::-1]) if swapped else compute
        sizes = m, second.rows, first.k, request.batch

        for x, y in product(_forms(first, "TN"), _forms(second, "NT")):
            types = (b, a, d) if swapped else (a, b, d)
            kind = ProblemType(
                *types, x.letter + y.letter, x.tiled, y.tiled, compute=in_order, epilogue=epilogue
            )
            kind = kind._replace(pointer_array=True) if request.pointer_array else kind
            problem = Problem(kind, *sizes, x.ld, y.ld, max(m, *lds), 0, alpha, beta, tuple(lds))
            yield Route(copies + x.copies + y.copies, swapped, problem)


class _Form(NamedTuple):
    letter: str  # of the layout
    ld: int
    tiled: bool = False
    copies: int = 0


def _forms(operand: Operand, letters: str) -> list[_Form]:
    """`letters` has the layout's letter where K is contiguous, and then where it is not."""
    forms = [_Form(letters[not along_k], form.ld) for along_k, form in operand.forms.items()]
    if operand.repacked_ld:
        forms.append(_Form(letters[1], operand.repacked_ld, copies=2))
    tiled = _Form(letters[0], operand.k, True, 0 if operand.reusable else 3)
    return [*forms, tiled] if operand.can_tile else forms


def folded(request: Request) -> Request | None:
    """Fold a batch of A against one B into one GEMM with more rows, which fills tiles and reads B once.

    Give None if anything tells the batches or their rows apart.
    """
    a, epilogue, keys = request.a, request.epilogue, request.epilogue.keys
    if not isinstance(a, StridedOperand) or not a.batch == request.batch > 1 or request.b.batch != 1:
        return None
    if epilogue.has_own or keys.gate or keys.bias_gradient != "none":
        return None
    arrays = (each for operation in operations_for(keys, "") for each in operation.parameters)
    if any(each.extent == "m" for each in arrays) or any(x.batch_stride for x in epilogue.vectors.values()):
        return None
    if request.scale_a and request.scale_a.shape != (1,):
        return None
    rows = request.batch * a.rows

    def stacked(matrices: View) -> View | None:
        found = matrices.reshaped((1, rows, matrices.shape[2])) if matrices.shape[0] > 1 else None
        return found if found and found.as_rows() else None

    given = {"a": a.view, "c": request.c, "out": request.out, **epilogue.matrices}
    views = {name: found for name, each in given.items() if each and (found := stacked(each))}
    if len(views) != sum(map(bool, given.values())):
        return None
    return replace(
        request,
        a=StridedOperand("a", views["a"]),
        shape=(rows, request.shape[-1]),
        c=views.get("c"),
        out=views.get("out"),
        epilogue=replace(epilogue, matrices={name: views[name] for name in epilogue.matrices}),
    )


def unfolded(result: Array, shape: tuple[int, ...]) -> Array:
    """Arrange a new D as the batch would have had it: each matrix column-major."""
    return np.ascontiguousarray(result.reshape(shape).swapaxes(1, 2)).swapaxes(1, 2)
