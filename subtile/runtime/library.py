"""A library on a device: the runtime's public face."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from subtile.contract.solution import changes_result
from subtile.runtime.call import Device, launches
from subtile.runtime.catalog import BuiltSolution, Catalog
from subtile.runtime.dispatch import Dispatcher
from subtile.runtime.gemm import run_gemm
from subtile.runtime.hip import HipDevice
from subtile.runtime.linear import utilities
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.nibble_order import NibbleOrder
from subtile.runtime.linear.runner import GROUPED, LINEAR
from subtile.runtime.linear.tracking import (
    is_tracked,
    note_untracked_write,
    note_written,
    run_tracked,
    run_without_derivatives,
)
from subtile.runtime.linear.utility_runner import Check
from subtile.runtime.linear.weights import Weight, prepare_weight
from subtile.runtime.opening import absolute, open_catalog
from subtile.runtime.pointer_batch import run_pointer_batch
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.queries import estimate
from subtile.runtime.request import Prepared, prepare
from subtile.runtime.streams import stream_handle
from subtile.runtime.utility import UtilityRequest, chooser
from subtile.runtime.views import view


class Library:
    """The kernels of one target. Make one with `Library.open`."""

    # The arguments of `open` but the device, by which PyTorch's operators name it in any process.
    _opened_with: dict[str, Any]

    def __init__(self, catalog: Catalog, device: Device) -> None:
        self.target, self._dispatcher = catalog.built.index.target, Dispatcher(catalog, device)

    @property
    def _device(self) -> Device:
        return self._dispatcher.device

    @classmethod
    def open(
        cls,
        path: str | PathLike[str] | None = None,
        target: str | None = None,
        device: str = "emulator",
        *,
        jit: bool = False,
        batch_invariant: bool = False,
        timings: str | PathLike[str] | None = None,
        compute_units: int | None = None,
        calibration: str | PathLike[str] | None = None,
    ) -> Library:
        """Open `out/lib`, an installed `lib/subtile`, or one target's folder in either.

        With `jit`, a kernel that is missing or poor is made on demand. No path means that too, beside the
        kernels of a wheel from `subtile package`, if one is installed.
        With `batch_invariant`, a row's bits depend neither on the other rows nor on their number.
        `target` defaults to the GPU's, or on the emulator to the only one there.
        `timings` is a file from `subtile bench`, whose fastest solutions then win their sizes.
        `compute_units` is how many to select for. It defaults to the GPU's, or to all that the target has.
        `calibration` is a file from `subtile calibrate`, whose constants the speed model then uses.
        """
        files = {"path": path, "timings": timings, "calibration": calibration}
        switches = {"jit": jit, "batch_invariant": batch_invariant}
        catalog, runner, opened_with = open_catalog(target, device, compute_units, files, switches)
        library = cls(catalog, runner)
        library._opened_with = opened_with
        return library

    @property
    def solutions(self) -> list[BuiltSolution]:
        """The built solutions, and then those that were made on demand or loaded from the cache."""
        catalog, built = self._dispatcher.catalog, self._dispatcher.built
        if catalog.maker is None:
            return built
        made = sorted(x for x in catalog.maker.made.copy().items() if not catalog.built.index.find(x[0]))
        return [*built, *map(BuiltSolution._make, made)]

    def gemm(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        out: Any = None,
        solution: str | BuiltSolution | None = None,
        bias: Any = None,
        activation: str | tuple[str, float, float] | None = None,
        scale_a: Any = None,
        scale_b: Any = None,
        *,
        compute: str | None = None,
        stream: Any = None,
        **epilogue: Any,
    ) -> Any:
        """D = activation(alpha * (A @ B) + beta * C + bias), returned, and written to `out` if given.

        `epilogue` has the options of the other operations, which docs/epilogues.md lists.
        Raises `Unsupported`, with the reason, if no kernel in the library can compute it.
        """
        given = {"a": a, "b": b, "c": c, "alpha": alpha, "beta": beta, "out": out}
        given |= {"scale_a": scale_a, "scale_b": scale_b, "compute": compute}
        options = {"bias": bias, "activation": activation, **epilogue}
        return run_gemm(self._dispatcher, given, options, _name(solution), stream)

    def gemm_batched(
        self,
        a: Sequence[Any],
        b: Sequence[Any],
        c: Sequence[Any] | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        out: Sequence[Any] | None = None,
        *,
        solution: str | BuiltSolution | None = None,
        stream: Any = None,
    ) -> Sequence[Any]:
        """D[i] = alpha * (A[i] @ B[i]) + beta * C[i], in one launch, for matrices that may lie anywhere."""
        given = {"a": a, "b": b, "c": c, "out": out}
        return run_pointer_batch(self._dispatcher, given, alpha, beta, _name(solution), stream)

    def prepare(
        self, b: Any, scale_b: Any = None, *, solution: str | BuiltSolution | None = None
    ) -> Prepared:
        """Pack a B operand, and swizzle its MX scales, once for many calls of `gemm`.

        The first kernel that wants it pre-tiled has that done once too; `solution` does it now.
        """
        prepared = prepare(b, scale_b)
        name = _name(solution)
        if name is not None and (tiling := self._dispatcher.named(name).tiling_b):
            prepared._operand.tiled(tiling)
        return prepared

    def prepare_weight(
        self, w: Any, scale: Any = None, zero: Any = None, *, global_scale: Any = None, tiled: bool = False
    ) -> Weight:
        """Pack a layer's (N, K) weight, with its scales and zero points, once for many calls of `linear`.

        With `tiled`, it may be copied again for kernels that want it pre-tiled, wherever those are faster.
        """
        if isinstance(w, Weight):
            raise InvalidArgument("w is prepared already")
        given = {"w": w, "scale": scale, "zero": zero, "global_scale": global_scale}
        arrays = Arrays(stream_handle(None, given.values()), self._device, **given)
        arrays.pack_int4 = self._pack_int4
        return prepare_weight(arrays, self.target, tiled)

    def linear(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        *,
        activation: str | tuple[str, float, float] | None = None,
        gate: str | tuple[str, float, float] | None = None,
        residual: Any = None,
        scale_x: Any = None,
        out: Any = None,
        quantize: tuple[str, int | None] | dict[str, Any] | None = None,
        solution: str | BuiltSolution | None = None,
        stream: Any = None,
        **numbers: float,
    ) -> Any:
        """`activation(x @ w.T + bias) + residual`, as one GEMM over all of x's leading axes.

        With a gate, w and bias have 2N rows, and the result is `gate(first half) * second half`.
        With `quantize`, it is the pair that `Library.quantize` makes of that, with these arguments.
        `numbers` are those that further operations of the epilogue take.
        """
        values = x, residual, out, bias, scale_x, w
        options = activation, gate, _name(solution), *numbers.items()
        if quantize is not None:
            return self._run_quantized(LINEAR, values, options, stream, quantize)
        return self._run_linear(LINEAR, values, options, stream)

    def grouped_linear(
        self,
        x: Any,
        w: Any,
        offsets: Any,
        bias: Any = None,
        *,
        gather: Any = None,
        scatter: Any = None,
        row_scale: Any = None,
        activation: str | tuple[str, float, float] | None = None,
        gate: str | tuple[str, float, float] | None = None,
        residual: Any = None,
        scale_x: Any = None,
        out: Any = None,
        quantize: tuple[str, int | None] | dict[str, Any] | None = None,
        solution: str | BuiltSolution | None = None,
        stream: Any = None,
        **numbers: float,
    ) -> Any:
        """`y[scatter[t]] = row_scale[t] * linear(x[gather[t]], w[e], bias[e])`, in one launch.

        Row t belongs to expert e if `offsets[e - 1] <= t < offsets[e]`. Later rows are not computed.
        """
        values = x, residual, out, bias, scale_x, offsets, gather, scatter, row_scale, w
        options = activation, gate, _name(solution), *numbers.items()
        if quantize is not None:
            return self._run_quantized(GROUPED, values, options, stream, quantize)
        return self._run_linear(GROUPED, values, options, stream)

    def quantize(
        self,
        x: Any,
        element: str,
        group: int | None = None,
        *,
        scale: Any = None,
        limit: float | None = None,
        rounding: str | float | None = None,
        fake: bool = False,
        stream: Any = None,
    ) -> tuple[Any, Any]:
        """Give x's elements, and a scale for each token or each `group` of one, as `linear` takes them.

        docs/linear.md has the options, with which it follows the rules of other libraries.
        """
        given, options = {"x": x, "scale": scale}, (element, group, limit, rounding, fake)
        elements, scales = self._run_utility(utilities.quantize, given, options, stream)
        return elements, None if fake else scales

    def sort_tokens(self, choices: Any, experts: int, *, stream: Any = None) -> tuple[Any, Any, Any]:
        """Sort a router's (tokens, k) choices: give `offsets`, `gather`, and their rows' `places`."""
        offsets, gather, places = self._run_utility(
            utilities.sort_tokens, {"choices": choices}, (experts,), stream
        )
        return offsets, gather, places

    def weighted_sum(self, rows: Any, weights: Any, places: Any, *, stream: Any = None) -> Any:
        """`y[t] = sum(weights[t, j] * rows[places[t, j]])`, in f32. A place that is no row adds nothing."""
        given = {"rows": rows, "weights": weights, "places": places}
        return self._run_utility(utilities.weighted_sum, given, (), stream)[0]

    def launch(
        self, kernel: str, /, *, solution: str | BuiltSolution | None = None, stream: Any = None, **given: Any
    ) -> Any:
        """Run a kernel that is no GEMM on the arrays and numbers that it takes, and return its `d`."""
        handle = stream_handle(stream, tuple(given.values()))
        request = UtilityRequest(kernel, given, handle)
        name = _name(solution)
        _, entry, code_object = self._dispatcher.load(chooser(request.problem, name), name, handle)
        work = launches(entry.info, request.call)
        self._device.run(code_object, work, request.call.tensors["d"].memory, handle)
        note_written([given["d"]], given.values())
        return given["d"]

    def select(
        self,
        m: int,
        n: int,
        k: int,
        *,
        a: str,
        b: str | None = None,
        d: str | None = None,
        layout: str = "TN",
        batch: int = 1,
        **keys: str | bool | None,
    ) -> BuiltSolution:
        """Choose the solution for a dense problem, described in a spec's words, without running anything."""
        try:
            return self._dispatcher.select(m, n, k, batch, a, b, d, layout, **keys)
        except TypeError as error:
            raise InvalidArgument(
                f"sizes must be integers, and the rest as a spec spells it: {error}"
            ) from error

    def estimate(self, m: int, n: int, k: int, *, solution: str | BuiltSolution, batch: int = 1) -> float:
        """Give the solution's modelled microseconds for a dense problem that uses no optional operation."""
        return estimate(self._dispatcher.catalog, _name(solution), m, n, k, batch)

    def write_spec(self, path: str | PathLike[str]) -> None:
        """Write a spec of the kernels that have served, with their sizes. An edited file is refused."""
        self._dispatcher.catalog.write_spec(Path(absolute("path", path)))

    def release_memory(self) -> None:
        """Free the GPU memory that calls keep for their streams, and that dropped objects held."""
        if isinstance(self._device, HipDevice):
            self._device.begin(0)
            self._device.allocator.release()

    def __repr__(self) -> str:
        index = self._dispatcher.catalog.built.index
        sources = [f"{len(index)} solutions in {index.path.parent}"] * bool(index.tables)
        sources += ["kernels on demand"] * bool(self._dispatcher.catalog.maker)
        return f"<subtile.Library for {self.target}, of {' and '.join(sources)}>"

    def _run_linear(
        self, names: tuple[str, ...], values: tuple[Any, ...], options: tuple[Any, ...], stream: Any
    ) -> Any:
        dispatcher = self._dispatcher
        if is_tracked(values):
            run = partial(dispatcher.linear.run, dispatcher.load, names, options=options, stream=stream)
            activation, gate, name, *numbers = options
            fragments = self._dispatcher.named(name).solution.fragments if name else ()
            is_standard = not (numbers or changes_result(fragments))
            return run_tracked(
                run, dict(zip(names, values, strict=True)), self.linear, activation, gate, is_standard
            )
        result = dispatcher.linear.run(dispatcher.load, names, values, options, stream)
        if result is values[2]:
            note_untracked_write(result, values[0])
        return result

    def _run_quantized(
        self, names: tuple[str, ...], values: tuple[Any, ...], options: tuple[Any, ...], stream: Any, how: Any
    ) -> tuple[Any, Any]:
        keywords = utilities.quantize_keywords(how)
        if values[names.index("out")] is not None:
            raise InvalidArgument("with quantize, the results are new arrays, so out must be None")
        settings = utilities.Quantization(**{x: keywords[x] for x in keywords if x != "scale"}).checked(
            self.target
        )
        if keywords.get("scale") is None and not is_tracked(values):
            options = *options, ("quantize", settings)
        result = self._run_linear(names, values, options, stream)
        return result if isinstance(result, tuple) else self.quantize(result, **keywords, stream=stream)

    def _pack_int4(self, items: Any, order: NibbleOrder) -> Any:
        """Pack 4-bit codes that are on the GPU."""
        given = {"items": items, **order.tables(view("w", items, stream_handle(None, [items])))}
        return self._run_utility(utilities.pack_int4, given, (order.is_signed,), None)[0]

    def _run_utility(
        self, check: Check, given: dict[str, Any], options: tuple[Any, ...], stream: Any
    ) -> Sequence[Any]:
        run = partial(self._dispatcher.utilities.run, self._dispatcher.load, check, given, options, stream)
        inputs = tuple(given.values())
        return run_without_derivatives(run, inputs) if is_tracked(inputs) else run()

    def _reopened(self, device: str) -> Library:
        return Library(*self._dispatcher.reopened(device))


def _name(solution: object) -> str | None:
    if isinstance(solution, BuiltSolution):
        return solution.name
    if solution is None or isinstance(solution, str):
        return solution
    raise InvalidArgument(f"solution must be a name, not {solution!r}")
