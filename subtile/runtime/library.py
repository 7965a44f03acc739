"""A built library on a device: the runtime's public face."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from subtile.base.errors import Unsupported
from subtile.contract.kernel import MOST_COMPUTE_UNITS
from subtile.contract.operations.own import OWN
from subtile.contract.solution import Solution, changes_result
from subtile.index import Entry, InvalidIndex
from subtile.index.reader import open_index
from subtile.runtime.bench import dense_problem
from subtile.runtime.binding import Binding
from subtile.runtime.call import Device, launches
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

DEVICES = ("emulator", "hip")
_How = TypeVar("_How")


class BuiltSolution(NamedTuple):
    """One of a library's solutions."""

    name: str
    code_object: Path


class Library:
    """The kernels of one target. Make one with `Library.open`."""

    # The arguments of `open` but the device, by which PyTorch's operators name it in any process.
    _opened_with: dict[str, Any]

    def __init__(self, selector: Selector, device: Device) -> None:
        self.target = selector.index.target
        self._device, self._folder = device, selector.index.path.parent
        self._use(selector)

    @classmethod
    def open(
        cls,
        path: str | PathLike[str],
        target: str | None = None,
        device: str = "emulator",
        *,
        timings: str | PathLike[str] | None = None,
        compute_units: int | None = None,
        calibration: str | PathLike[str] | None = None,
    ) -> Library:
        """Open `out/lib`, an installed `lib/subtile`, or one target's folder in either.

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
        files = {"path": path, "timings": timings, "calibration": calibration}
        opened_with = {
            name: _absolute(name, x) for name, x in files.items() if x is not None or name == "path"
        }
        runner: Device = EmulatedDevice()
        if device == "hip":
            runner = HipDevice(target)
            target, compute_units = runner.target, compute_units or runner.compute_units
        measured = () if timings is None else read_timings(Path(timings))
        constants = None if calibration is None else read_calibration(Path(calibration))
        library = cls(Selector(open_index(Path(path), target), measured, compute_units, constants), runner)
        library._opened_with = opened_with | {"target": library.target, "compute_units": compute_units}
        return library

    @cached_property
    def solutions(self) -> list[BuiltSolution]:
        paths = {file: self._folder / file for file in self._selector.index.code_objects}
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
        named = None if name is None else self._selector.named(name).info.solution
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
        (request, route), entry, code_object = self._load(lambda selector: _route(selector, whole, name))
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
        if name is not None and (tiling := self._selector.named(name).info.tiling_b):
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
        _, entry, code_object = self._load(lambda selector: request.choose(selector, _name(solution)))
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
        info = self._selector.named(name).info
        problem = dense_problem(info, m, n, k, batch)
        if reason := oversized(problem) or broken_limit(info, problem):
            raise Unsupported(f"{name} cannot run the problem: {reason}")
        return self._selector.estimate(name, m, n, k, batch)

    def release_memory(self) -> None:
        """Free the GPU memory that calls keep for their streams, and that dropped objects held."""
        if isinstance(self._device, HipDevice):
            self._device.begin(0)
            self._device.allocator.release()

    def __repr__(self) -> str:
        return f"<subtile.Library of {len(self._selector.index)} {self.target} solutions in {self._folder}>"

    def _run_linear(
        self, names: tuple[str, ...], values: tuple[Any, ...], options: tuple[Any, ...], stream: Any
    ) -> Any:
        if is_tracked(values):
            run = partial(self._linear.run, self._load, names, options=options, stream=stream)
            activation, gate, name, *numbers = options
            fragments = self._selector.named(name).info.solution.fragments if name else ()
            is_standard = not (numbers or changes_result(fragments))
            return run_tracked(run, dict(zip(names, values, strict=True)), activation, gate, is_standard)
        result = self._linear.run(self._load, names, values, options, stream)
        if result is values[2]:
            note_untracked_write(result, values[0])
        return result

    def _use(self, selector: Selector) -> None:
        self._selector = selector
        self._code_objects: dict[str, bytes] = {}  # by digest
        self._linear = LinearRunner(self._device, selector.compute_units)
        self._selected = lru_cache(REMEMBERED)(
            partial(_select, selector)
        )  # no cycle, so a drop frees at once
        vars(self).pop("solutions", None)

    def _reopened(self, device: str) -> Library:
        """Open the same kernels on the emulator, or on the GPU that is now current."""
        own = self._device
        if device == "emulator":
            return Library(self._selector, EmulatedDevice() if isinstance(own, HipDevice) else own)
        if isinstance(own, HipDevice) and own.is_current():
            return Library(self._selector, own)
        gpu = HipDevice(self.target)
        return Library(self._selector.for_index(self._selector.index, gpu.compute_units), gpu)

    def _load(self, choose: Callable[[Selector], tuple[_How, Entry]]) -> tuple[_How, Entry, bytes]:
        """Choose a solution and read its code object. If a build has replaced that, follow the new index."""
        while True:
            selector = self._selector
            how, entry = choose(selector)
            try:
                code_object = self._code_objects.get(entry.digest) or selector.index.load_code_object(
                    entry.code_object
                )
            except InvalidIndex:
                if (rebuilt := selector.index.successor()) is None:
                    raise
                self._use(selector.for_index(rebuilt))
            else:
                return how, entry, self._code_objects.setdefault(entry.digest, code_object)


def _select(
    selector: Selector, m: int, n: int, k: int, batch: int, *types: Any, **keys: Any
) -> BuiltSolution:
    outcome = selector.choose_output(Problem.dense(_named_type(*types, **keys), *_sizes(m, n, k, batch)))[1]
    if not isinstance(outcome, Ranked):
        raise Unsupported(outcome.message)
    return _built(selector.index.path, outcome.entry.info.solution, outcome.entry.code_object)


# Spelling a type, a name and a path would take a third as long as choosing for a new size.
_named_type = lru_cache(256)(named_type)


@lru_cache(1024)
def _built(index: Path, solution: Solution, code_object: str) -> BuiltSolution:
    return BuiltSolution(solution.name, index.parent / code_object)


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


def _route(selector: Selector, request: Request, name: str | None) -> tuple[tuple[Request, Route], Entry]:
    """Fold a batch into one GEMM where it can be, unless a name or a timing may be meant for it."""
    if name is None and not selector.has_timings and (single := folded(request)):
        with suppress(Unsupported):
            route, entry = choose_route(selector, single, name)
            return (single, route), entry
    route, entry = choose_route(selector, request, name)
    return (request, route), entry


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
