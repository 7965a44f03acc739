"""Take a call of `Library.gemm_batched` from its lists of matrices to one launch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.lib.array_utils import byte_bounds

from subtile.base.errors import Unsupported
from subtile.contract.pointer_array import MATRICES
from subtile.runtime.binding import Binding
from subtile.runtime.call import Table, Tensor, launches
from subtile.runtime.dispatch import Dispatcher
from subtile.runtime.linear.tracking import note_written
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.request import read_request
from subtile.runtime.routes import choose_route
from subtile.runtime.streams import stream_handle
from subtile.runtime.views import View, overlap, view

_PLAIN: dict[str, Any] = {"scale_a": None, "scale_b": None, "compute": None, "options": {}, "declared": None}


def run_pointer_batch(
    dispatcher: Dispatcher, given: dict[str, Any], alpha: float, beta: float, name: str | None, stream: Any
) -> list[Any]:
    """`given` has the lists `a`, `b`, `c` and `out`, of which the last two may be None."""
    lists = {key: each for key, each in given.items() if each is not None or key in "ab"}
    if not all(isinstance(each, list | tuple) and len(each) == len(given["a"]) for each in lists.values()):
        raise InvalidArgument(f"{' and '.join(lists)} must be lists of equally many matrices")
    if not given["a"]:
        return []
    handle = stream_handle(stream, tuple(x for each in lists.values() for x in each))
    views = {key: _alike(key, each, handle) for key, each in lists.items()}
    _check_overlaps(views)
    members = (given | dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True))
    requests = [read_request(**each, alpha=alpha, beta=beta, **_PLAIN, stream=handle) for each in members]
    whole = replace(requests[0], shape=(len(requests), *requests[0].shape), pointer_array=True)
    route, entry, code_object = dispatcher.load(
        lambda selector: choose_route(selector, whole, name), name, handle
    )

    bindings = [Binding(request, route, entry) for request in requests]
    calls = [binding.call() for binding in bindings]
    tensors = {key: _joined([call.tensors[key] for call in calls]) for key in MATRICES}
    call = calls[0]._replace(tensors={**calls[0].tensors, **tensors}, compute_units=dispatcher.compute_units)
    if work := launches(entry.info, call):
        results = tuple(x.d.memory for x in bindings if x.d.memory is not None)
        dispatcher.device.run(code_object, [each._replace(written=results) for each in work], None, handle)
    made = [binding.finish() for binding in bindings]
    note_written(lists.get("out", ()), tuple(x for key in lists.keys() - {"out"} for x in lists[key]))
    return list(lists.get("out", made))


def _alike(key: str, matrices: Sequence[Any], stream: int) -> list[View]:
    views = [view(f"{key}[{place}]", each, stream) for place, each in enumerate(matrices)]
    for place, each in enumerate(views):
        if len(each.shape) != 2:
            raise InvalidArgument(f"{key}[{place}] must be a matrix, but its shape is {each.shape}")
        if (each[1:], each.on_host) != (views[0][1:], views[0].on_host):
            raise InvalidArgument(f"{key}[{place}] differs from {key}[0] in type, shape, strides or device")
    return views


def _check_overlaps(views: dict[str, list[View]]) -> None:
    """Refuse a result that shares memory with anything but its own C."""
    for (first, at), (second, other) in _neighbours(views):
        x, y = views[first][at], views[second][other]
        is_in_place = {first, second} == {"c", "out"} and (at, x.address, x[1:]) == (other, y.address, y[1:])
        if "out" in (first, second) and not is_in_place and overlap(x, y):
            raise InvalidArgument(f"{first}[{at}] overlaps {second}[{other}], and a result is written there")


def _neighbours(views: dict[str, list[View]]) -> Iterator[tuple[tuple[str, int], tuple[str, int]]]:
    """Pair the matrices whose ranges of addresses meet, if there are results at all."""
    places = ((key, at, x) for key, each in views.items() for at, x in enumerate(each) if "out" in views)
    reaching: list[tuple[int, tuple[str, int]]] = []
    for start, end, key, at in sorted((*byte_bounds(x.outline()), key, at) for key, at, x in places):
        reaching = [each for each in reaching if each[0] > start]
        yield from ((earlier, (key, at)) for _, earlier in reaching)
        reaching.append((end, (key, at)))


def _joined(tensors: list[Tensor]) -> Tensor:
    if len({each.ld for each in tensors}) > 1:
        raise Unsupported("some matrices of the batch are aligned unlike the others; pass copies")
    memories = [each.memory for each in tensors if each.memory is not None]
    return Tensor(Table(list(memories)) if memories else None, tensors[0].ld)
