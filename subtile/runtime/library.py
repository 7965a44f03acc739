"""A library on a device: the runtime's public face."""

from __future__ import annotations

import operator
import warnings
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from subtile.base.errors import Unsupported
from subtile.base.target_ids import processor_of
from subtile.contract.kernel import MOST_COMPUTE_UNITS, KernelInfo
from subtile.contract.operations.own import OWN
from subtile.contract.solution import changes_result
from subtile.contract.utilities import GEMM
from subtile.index import Entry, Index, InvalidIndex
from subtile.index.reader import open_index
from subtile.index.writer import index_of
from subtile.runtime.bench import dense_problem
from subtile.runtime.binding import Binding
from subtile.runtime.call import Device, launches
from subtile.runtime.catalog import BuiltSolution, Catalog, Choose, How
from subtile.runtime.emulated import EmulatedDevice
from subtile.runtime.hip import HipDevice
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.runner import GROUPED, LINEAR, LinearRunner
from subtile.runtime.linear.tracking import is_tracked, note_untracked_write, note_written, run_tracked
from subtile.runtime.linear.weights import Weight, prepare_weight
from subtile.runtime.problem import InvalidArgument, Problem, broken_limit, named_type, oversized
from subtile.runtime.request import Prepared, Request, prepare, read_request
from subtile.runtime.routes import Route, choose_route, folded, unfolded
from subtile.runtime.selection import REMEMBERED, Ranked, Selector
from subtile.runtime.streams import stream_handle
from subtile.runtime.timings import read_calibration, read_timings
from subtile.runtime.utility import UtilityRequest
from subtile.target import TARGETS

DEVICES = ("emulator", "hip")


class Library:
    """The kernels of one target. Make one with `Library.open`."""

    # The arguments of `open` but the device, by which PyTorch's operators name it in any process.
    _opened_with: dict[str, Any]

    def __init__(self, catalog: Catalog, device: Device) -> None:
        self.target, self._device = catalog.built.index.target, device
        self._use(catalog)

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

        With no path, every kernel is made on demand. With `jit`, so is one that is missing or poor.
        With `batch_invariant`, a row's bits depend neither on the other rows nor on their number.
        `target` defaults to the GPU's, or on the emulator to the only one there.
        `timings` is a file from `subtile bench`, whose fastest solutions then win their sizes.
        `compute_units` is how many to select for. It defaults to the GPU's, or to all that the target has.
        `calibration` is a file from `subtile calibrate`, whose constants the speed model then uses.
        """
        if not isinstance(target, str | None):
            raise InvalidArgument(f"target must be a name such as gfx942, not {target!r}")
        if not isinstance(device, str) or device not in DEVICES:
            raise InvalidArgument(f"device must be one of {', '.join(DEVICES)}, not {device!r}")
        if compute_units is not None and not (
            type(compute_units) is int and 0 < compute_units <= MOST_COMPUTE_UNITS
        ):
            raise InvalidArgument(
                f"compute_units must be from 1 to {MOST_COMPUTE_UNITS}, not {compute_units!r}"
            )
        switches = {"jit": jit, "batch_invariant": batch_invariant}
        for name in (name for name, value in switches.items() if not isinstance(value, bool)):
            raise InvalidArgument(f"{name} must be True or False, not {switches[name]!r}")
        files = {"path": path, "timings": timings, "calibration": calibration}
        opened_with: dict[str, Any] = {name: _absolute(name, x) for name, x in files.items() if x is not None}
        opened_with |= {name: True for name, is_on in switches.items() if is_on}
        runner: Device = EmulatedDevice()
        if device == "hip":
            runner = HipDevice(target)
            target, compute_units = runner.target, compute_units or runner.compute_units
        measured = () if timings is None else read_timings(Path(timings))
        constants = None if calibration is None else read_calibration(Path(calibration))
        index = _no_kernels(target) if path is None else open_index(Path(path), target)
        built = Selector(index, measured, compute_units, constants, batch_invariant)
        library = cls(Catalog.on_demand(built) if jit or path is None else Catalog(built), runner)
        library._opened_with = opened_with | {"target": library.target, "compute_units": compute_units}
        return library

    @property
    def solutions(self) -> list[BuiltSolution]:
        """The built solutions, and then those that were made on demand or loaded from the cache."""
        if (maker := self._catalog.maker) is None:
            return self._built
        made = sorted(x for x in maker.made.copy().items() if not self._selector.index.find(x[0]))
        return [*self._built, *map(BuiltSolution._make, made)]

    @cached_property
    def _built(self) -> list[BuiltSolution]:
        paths = {file: self._selector.index.path.parent / file for file in self._selector.index.code_objects}
        return [
            BuiltSolution(name, paths[files.at(row)])
            for table in self._selector.index.tables
            for files in [table.column("code_object")]
            for row, name in enumerate(table.names)
        ]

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
        stream: Any = None,
        **epilogue: Any,
    ) -> Any:
        """D = activation(alpha * (A @ B) + beta * C + bias), returned, and written to `out` if given.

        `epilogue` has the options of the other operations, which docs/epilogues.md lists.
        Raises `Unsupported`, with the reason, if no kernel in the library can compute it.
        """
        handle = stream_handle(stream, (out, a, b, c, bias, scale_a, scale_b, *epilogue.values()))
        name = _name(solution)
        named = None if name is None else self._named(name).solution
        request = whole = read_request(
            a,
            b,
            c=c,
            alpha=alpha,
            beta=beta,
            out=out,
            scale_a=scale_a,
            scale_b=scale_b,
            options={"bias": bias, "activation": activation, **epilogue},
            declared=named.epilogue if named and "operation" in dict(named.fragments) else None,
            stream=handle,
        )
        if bias is not None and epilogue.get("bias_axis") is None and isinstance(b, Prepared):
            _warn_if_ambiguous(request.shape)
        (request, route), entry, code_object = self._load(
            lambda selector: _route(selector, whole, name), name, handle
        )
        if request.epilogue.written.keys() - request.epilogue.matrices.keys() and 0 in request.shape:
            raise InvalidArgument("the result is empty, so it has no amax, bias gradient or other reduction")
        binding = Binding(request, route, entry)
        if work := launches(entry.info, binding.call()._replace(compute_units=self._selector.compute_units)):
            self._device.run(code_object, work, binding.d.memory, handle)
        result = binding.finish()
        others = epilogue | {OWN + key: value for key, value in (epilogue.get("arguments") or {}).items()}
        written = [out, *(others.pop(name, None) for name in request.epilogue.written)]
        note_written(written, (a, b, c, bias, scale_a, scale_b, *others.values()))
        if result is None:
            return out
        return result if request is whole else unfolded(result, whole.shape)

    def prepare(
        self, b: Any, scale_b: Any = None, *, solution: str | BuiltSolution | None = None
    ) -> Prepared:
        """Pack a B operand, and swizzle its MX scales, once for many calls of `gemm`.

        The first kernel that wants it pre-tiled has that done once too; `solution` does it now.
        """
        prepared = prepare(b, scale_b)
        name = _name(solution)
        if name is not None and (tiling := self._named(name).tiling_b):
            prepared._operand.tiled(tiling)
        return prepared

    def prepare_weight(self, w: Any, scale: Any = None, zero: Any = None, *, tiled: bool = False) -> Weight:
        """Pack a layer's (N, K) weight, with its scales and zero points, once for many calls of `linear`.

        With `tiled`, it may be copied again for kernels that want it pre-tiled, wherever those are faster.
        """
        if isinstance(w, Weight):
            raise InvalidArgument("w is prepared already")
        arrays = Arrays(stream_handle(None, (w, scale, zero)), self._device, w=w, scale=scale, zero=zero)
        return prepare_weight(arrays, self.target, tiled)

    def linear(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        *,
        activation: str | tuple[str, float, float] | None = None,
        gate: str | None = None,
        residual: Any = None,
        scale_x: Any = None,
        out: Any = None,
        solution: str | BuiltSolution | None = None,
        stream: Any = None,
        **numbers: float,
    ) -> Any:
        """`activation(x @ w.T + bias) + residual`, as one GEMM over all of x's leading axes.

        With a gate, w and bias have 2N rows, and the result is `gate(first half) * second half`.
        `numbers` are those that further operations of the epilogue take.
        """
        values = x, residual, out, bias, scale_x, w
        return self._run_linear(LINEAR, values, (activation, gate, _name(solution), *numbers.items()), stream)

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
        gate: str | None = None,
        residual: Any = None,
        scale_x: Any = None,
        out: Any = None,
        solution: str | BuiltSolution | None = None,
        stream: Any = None,
        **numbers: float,
    ) -> Any:
        """`y[scatter[t]] = row_scale[t] * linear(x[gather[t]], w[e], bias[e])`, in one launch.

        Row t belongs to expert e if `offsets[e - 1] <= t < offsets[e]`. Later rows are not computed.
        """
        values = x, residual, out, bias, scale_x, offsets, gather, scatter, row_scale, w
        return self._run_linear(
            GROUPED, values, (activation, gate, _name(solution), *numbers.items()), stream
        )

    def launch(
        self, kernel: str, /, *, solution: str | BuiltSolution | None = None, stream: Any = None, **given: Any
    ) -> Any:
        """Run a kernel that is no GEMM on the arrays and numbers that it takes, and return its `d`."""
        handle = stream_handle(stream, tuple(given.values()))
        request = UtilityRequest(kernel, given, handle)
        name = _name(solution)
        _, entry, code_object = self._load(lambda selector: request.choose(selector, name), name, handle)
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
            return self._selected(m, n, k, batch, a, b, d, layout, **keys)
        except TypeError as error:
            raise InvalidArgument(
                f"sizes must be integers, and the rest as a spec spells it: {error}"
            ) from error

    def estimate(self, m: int, n: int, k: int, *, solution: str | BuiltSolution, batch: int = 1) -> float:
        """Give the solution's modelled microseconds for a dense problem, which selection ranks by."""
        m, n, k, batch = _sizes(m, n, k, batch)
        if (name := _name(solution)) is None:
            raise InvalidArgument("an estimate needs a solution; `select` gives one")
        info = self._named(name)
        problem = dense_problem(info, m, n, k, batch)
        if reason := oversized(problem) or broken_limit(info, problem):
            raise Unsupported(f"{name} cannot run the problem: {reason}")
        return self._catalog.selector_for(name).estimate(name, m, n, k, batch)

    def write_spec(self, path: str | PathLike[str]) -> None:
        """Write a spec of the kernels that have served, with their sizes. An edited file is refused."""
        self._catalog.write_spec(Path(_absolute("path", path)))

    def release_memory(self) -> None:
        """Free the GPU memory that calls keep for their streams, and that dropped objects held."""
        if isinstance(self._device, HipDevice):
            self._device.begin(0)
            self._device.allocator.release()

    def __repr__(self) -> str:
        index = self._selector.index
        sources = [f"{len(index)} solutions in {index.path.parent}"] * bool(index.tables)
        sources += ["kernels on demand"] * bool(self._catalog.maker)
        return f"<subtile.Library for {self.target}, of {' and '.join(sources)}>"

    def _run_linear(
        self, names: tuple[str, ...], values: tuple[Any, ...], options: tuple[Any, ...], stream: Any
    ) -> Any:
        if is_tracked(values):
            run = partial(self._linear.run, self._load, names, options=options, stream=stream)
            activation, gate, name, *numbers = options
            fragments = self._named(name).solution.fragments if name else ()
            is_standard = not (numbers or changes_result(fragments))
            return run_tracked(run, dict(zip(names, values, strict=True)), activation, gate, is_standard)
        result = self._linear.run(self._load, names, values, options, stream)
        if result is values[2]:
            note_untracked_write(result, values[0])
        return result

    def _named(self, name: str) -> KernelInfo:
        return self._catalog.selector_for(name).named(name).info

    def _use(self, catalog: Catalog) -> None:
        self._catalog, self._selector = catalog, catalog.built
        self._linear = LinearRunner(self._device, catalog.built.compute_units)
        self._selected = lru_cache(REMEMBERED)(partial(_select, catalog))  # no cycle, so a drop frees at once
        vars(self).pop("_built", None)

    def _reopened(self, device: str) -> Library:
        """Open the same kernels on the emulator, or on the GPU that is now current."""
        own, catalog = self._device, self._catalog
        if device == "emulator":
            return Library(catalog, EmulatedDevice() if isinstance(own, HipDevice) else own)
        if isinstance(own, HipDevice) and own.is_current():
            return Library(catalog, own)
        gpu = HipDevice(self.target)
        return Library(
            catalog.with_built(catalog.built.for_index(catalog.built.index, gpu.compute_units)), gpu
        )

    def _load(self, choose: Choose[How], name: str | None, stream: int) -> tuple[How, Entry, bytes]:
        """Choose a solution and read its code object. If a build has replaced that, follow the new index."""
        while True:
            catalog = self._catalog
            how, choice = catalog.choose(choose, name)
            problem = choice.problem
            if problem.kind.kernel == GEMM and not problem.m * problem.n * problem.batch:
                return how, choice.entry, b""  # nothing is launched
            try:
                code_object = catalog.code_object(choice.entry, partial(self._refuse_capture, stream))
            except InvalidIndex:
                if (rebuilt := catalog.built.index.successor()) is None:
                    raise
                self._use(catalog.with_built(catalog.built.for_index(rebuilt)))
            else:
                catalog.note(choice, name is not None)
                return how, choice.entry, code_object

    def _refuse_capture(self, stream: int) -> None:
        if isinstance(self._device, HipDevice) and self._device.begin(stream).capture is not None:
            raise Unsupported(
                "the stream is being captured, and this call's kernel is not made yet: "
                "make the same call once before the capture"
            )


def _no_kernels(target: str | None) -> Index:
    if target is None or processor_of(target) not in TARGETS:
        given = "" if target is None else f", not {target!r}"
        raise InvalidArgument(f"kernels on demand need a target, one of {', '.join(TARGETS)}{given}")
    return Index(Path(), index_of(processor_of(target), []))


def _select(catalog: Catalog, m: int, n: int, k: int, batch: int, *types: Any, **keys: Any) -> BuiltSolution:
    problem = Problem.dense(_named_type(*types, **keys), *_sizes(m, n, k, batch))

    def choose(selector: Selector) -> tuple[None, Ranked]:
        if not isinstance(outcome := selector.choose_output(problem)[1], Ranked):
            raise Unsupported(outcome.message)
        return None, outcome

    choice = catalog.choose(choose, None)[1]
    catalog.note(choice, is_named=False)
    return catalog.listed(choice.entry)


_named_type = lru_cache(256)(named_type)


def _absolute(name: str, path: Any) -> str:
    if not isinstance(path, str | PathLike) or "\0" in str(path):
        raise InvalidArgument(f"{name} must be a path, not {path!r}")
    return str(Path(path).absolute())


def _sizes(*given: int) -> tuple[int, int, int, int]:
    try:
        m, n, k, batch = map(operator.index, given)
    except TypeError as error:
        raise InvalidArgument(f"sizes must be integers: {error}") from error
    if min(m, n, k, batch) < 0:
        raise InvalidArgument(f"sizes cannot be negative: {m}x{n}x{k}, batch {batch}")
    return m, n, k, batch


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
        warnings.warn(message, stacklevel=3)


def _name(solution: object) -> str | None:
    if isinstance(solution, BuiltSolution):
        return solution.name
    if solution is None or isinstance(solution, str):
        return solution
    raise InvalidArgument(f"solution must be a name, not {solution!r}")
