"""Takes a call of `linear` or `grouped_linear` from its arguments to its launches."""

from collections.abc import Callable
from typing import Any

from subtile.index import Entry
from subtile.runtime.call import Device, launches
from subtile.runtime.hip import HipDevice
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.replay import Attempt, Replays
from subtile.runtime.linear.request import LinearRequest
from subtile.runtime.linear.results import allocator
from subtile.runtime.linear.routing import Routing
from subtile.runtime.linear.weights import Product, Weight, read_weight
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.request import Prepared
from subtile.runtime.selection import Selector
from subtile.runtime.streams import stream_handle
from subtile.runtime.views import is_on_gpu

# The names of a call's arrays. `Replays` needs x first, `residual` and `out` next, and w last.
LINEAR = ("x", "residual", "out", "bias", "scale_x", "w")
GROUPED = (*LINEAR[:-1], "offsets", "gather", "scatter", "row_scale", "w")

Load = Callable[[Callable[[Selector], tuple[Product, Entry]]], tuple[Product, Entry, bytes]]


class LinearRunner:
    def __init__(self, device: Device, compute_units: int) -> None:
        self._device, self._compute_units = device, compute_units
        self._replays = Replays(device) if isinstance(device, HipDevice) else None

    def run(
        self,
        load: Load,
        names: tuple[str, ...],
        values: tuple[Any, ...],
        options: tuple[Any, ...],
        stream: Any,
    ) -> Any:
        """`options` are the activation, the gate and the solution's name."""
        attempt = self._replays and self._replays.attempt(values, options, stream)
        if attempt is not None and type(attempt) is not Attempt:
            return attempt
        arrays = Arrays(stream_handle(stream, values), **dict(zip(names, values, strict=True)))
        weight, has_out, (activation, gate, name) = _weight(arrays), "out" in arrays, options
        routing = Routing(weight, arrays) if names == GROUPED else None
        if weight.experts is not None and not routing:
            raise InvalidArgument(f"w is {weight.shape}, but linear takes one matrix, (N, K)")
        request = LinearRequest(weight, arrays, activation, gate, routing.gathered_rows if routing else None)
        keys = routing.keys if routing else {}
        product, entry, code_object = load(lambda selector: request.choose(selector, name, **keys))
        if tiling := entry.info.tiling("a"):
            product = weight.tiled(product, tiling, arrays)
        result = arrays.given["out"] if has_out else self._new_result(request, zeroed=bool(routing))
        call = request.call(product, result)._replace(compute_units=self._compute_units)
        if work := launches(entry.info, routing.added_to(call) if routing else call):
            self._device.run(code_object, work, call.tensors["d"].memory, arrays.stream)
            if self._replays and attempt:
                self._replays.record(attempt, names, request, has_out, code_object, work)
        request.finish()
        return result

    def _new_result(self, request: LinearRequest, zeroed: bool) -> Any:
        x = request.arrays.given["x"]
        result, _ = allocator(x, request.shape, request.dtype, self._device)(x, request.arrays.stream)
        if zeroed and not is_on_gpu(result):
            result[...] = 0
        return result


def _weight(arrays: Arrays) -> Weight:
    w = arrays.given.get("w")
    if isinstance(w, Prepared):
        raise InvalidArgument("w comes from prepare, which is for gemm; use prepare_weight")
    return w if isinstance(w, Weight) else read_weight(arrays)
