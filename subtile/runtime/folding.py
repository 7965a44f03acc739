"""A batch of A against one B is one GEMM with more rows, which fills whole tiles and reads B once."""

from dataclasses import replace

import numpy as np

from subtile.contract.epilogue import operations_for
from subtile.runtime.call import Array
from subtile.runtime.operands import StridedOperand
from subtile.runtime.request import Request
from subtile.runtime.views import View


def folded(request: Request) -> Request | None:
    """Drop the request's batch axis, if nothing tells the batches or their rows apart."""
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
    """Give a new D its batch axis back, with each matrix column-major."""
    return np.ascontiguousarray(result.reshape(shape).swapaxes(1, 2)).swapaxes(1, 2)
