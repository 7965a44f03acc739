"""Take a call of `Library.gemm` from its arguments to its launches."""

import warnings
from contextlib import suppress
from typing import Any

from subtile.base.errors import Unsupported
from subtile.contract.operations.own import OWN
from subtile.runtime.binding import Binding
from subtile.runtime.call import launches
from subtile.runtime.dispatch import Dispatcher
from subtile.runtime.linear.tracking import note_written
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.request import Prepared, Request, read_request
from subtile.runtime.routes import Route, choose_route, folded, unfolded
from subtile.runtime.selection import Ranked, Selector
from subtile.runtime.streams import stream_handle


def run_gemm(
    dispatcher: Dispatcher, given: dict[str, Any], options: dict[str, Any], name: str | None, stream: Any
) -> Any:
    """`given` has the matrices, factors and scales, and `options` those of the epilogue's operations."""
    out, inputs = given["out"], [given[key] for key in ("a", "b", "c", "scale_a", "scale_b")]
    handle = stream_handle(stream, (out, *inputs, *options.values()))
    named = None if name is None else dispatcher.named(name).solution
    declared = named.epilogue if named and "operation" in dict(named.fragments) else None
    whole = read_request(**given, options=options, declared=declared, stream=handle)
    if options["bias"] is not None and options.get("bias_axis") is None and isinstance(given["b"], Prepared):
        _warn_if_ambiguous(whole.shape)
    (request, route), entry, code_object = dispatcher.load(
        lambda selector: _route(selector, whole, name), name, handle
    )
    if request.epilogue.written.keys() - request.epilogue.matrices.keys() and 0 in request.shape:
        raise InvalidArgument("the result is empty, so it has no amax, bias gradient or other reduction")
    binding = Binding(request, route, entry)
    if work := launches(entry.info, binding.call()._replace(compute_units=dispatcher.compute_units)):
        dispatcher.device.run(code_object, work, binding.d.memory, handle)
    result = binding.finish()
    others = options | {OWN + key: value for key, value in (options.get("arguments") or {}).items()}
    written = [out, *(others.pop(name, None) for name in request.epilogue.written)]
    note_written(written, (*inputs, *others.values()))
    if result is None:
        return out
    return result if request is whole else unfolded(result, whole.shape)


def _route(selector: Selector, request: Request, name: str | None) -> tuple[tuple[Request, Route], Ranked]:
    """Fold a batch into one GEMM where it can be, unless a name or a timing may be meant for it."""
    if name is None and not selector.has_timings and (single := folded(request)):
        with suppress(Unsupported):
            route, choice = choose_route(selector, single, name)
            return (single, route), choice
    route, choice = choose_route(selector, request, name)
    return (request, route), choice


def _warn_if_ambiguous(shape: tuple[int, ...]) -> None:
    if shape[-2] == shape[-1] > 1:
        message = (
            'bias goes along the rows of a, not the features of the prepared b: say bias_axis="m" or "n"'
        )
        warnings.warn(message, stacklevel=4)
