"""A request's memory, arranged for one kernel on one route."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from subtile.contract.formats import scale_arrays
from subtile.contract.keys import ANY
from subtile.contract.operations.own import OWN
from subtile.index import Entry
from subtile.runtime.call import Array, Call, DeviceMemory, Tensor
from subtile.runtime.operands import Operand
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.request import Request
from subtile.runtime.routes import Route, as_columns
from subtile.runtime.views import View, overlap
from subtile.target import ELEMENTS
from subtile.target.elements import working_type


class Binding:
    def __init__(self, request: Request, route: Route, entry: Entry) -> None:
        self._request, self._swapped = request, route.swapped
        self._problem, self._info = route.problem, entry.info
        if wide := route.problem.kind.wide_type:
            for operand in (request.a, request.b):
                operand.check_range(wide, entry.info.solution.target)
        self._element = ELEMENTS[route.problem.kind.d]
        self._out = request.out or View.of(self._empty(np.dtype(self._element.numpy), swapped=False))
        self._check_overlaps()
        self._staged: list[tuple[View, Array]] = []  # results that go through a copy
        self.d = self._output(self._out, staged=self._overwrites_an_input())

    def call(self) -> Call:
        request, problem, epilogue = self._request, self._problem, self._request.epilogue
        alpha, beta = self._scalar(request.alpha), self._scalar(request.beta)
        first, second = (request.b, request.a) if self._swapped else (request.a, request.b)
        scales = (request.scale_b, request.scale_a) if self._swapped else (request.scale_a, request.scale_b)
        if alpha == 0 or problem.k == 0:  # the kernels of release 0.1 would multiply a zero by inf or NaN
            alpha, scales = self._scalar(0), (None, None)
        along_k = zip(scale_arrays(self._info.solution), (first, second), strict=True)
        tensors = {
            "a": self._stored("a", first),
            "b": self._stored("b", second),
            **{array.name: each.scales for array, each in along_k if array},
            "c": self._input("c", request.c) if request.c else Tensor(None, self.d.ld),
            "d": self.d,
            "scale_a": self._factors(scales[0], first.rows),
            "scale_b": self._factors(scales[1], second.rows),
            **epilogue.vectors,
        }
        for name, matrices in epilogue.matrices.items():
            is_written = name in epilogue.written
            tensors[name] = self._output(matrices) if is_written else self._input(name, matrices)
        numbers = {**problem.kind.epilogue.codes(), **epilogue.numbers}
        numbers |= {
            f"step_scale_{x}": int(each.shape != (1,)) for x, each in zip("ab", scales, strict=True) if each
        }
        if self._element.is_integer:
            numbers = {name: int(value) for name, value in numbers.items()}
            if isinstance(factors := tensors.get("alpha_vector", Tensor()).memory, np.ndarray):
                tensors["alpha_vector"] = Tensor(factors.astype(np.int32))
        return Call(problem.m, problem.n, problem.k, problem.batch, alpha, beta, tensors, numbers=numbers)

    def finish(self) -> Array | None:
        """Deliver the results that went through a copy; returns D if the caller gave no `out`."""
        for destination, copy in self._staged:
            destination.host("copying a result")[...] = copy
        if self._request.out:
            return None
        result = self._out.host("returning D")
        return result if len(self._request.shape) == 3 else result[0]

    def _empty(self, dtype: np.dtype, swapped: bool) -> Array:
        batch, (m, n) = self._request.batch, self._request.shape[-2:]
        if swapped:
            return np.empty((batch, m, n), dtype)
        return np.empty((batch, n, m), dtype).swapaxes(1, 2)

    def _output(self, matrices: View, staged: bool = False) -> Tensor:
        if not staged and (tensor := as_columns(matrices, self._swapped)):
            return tensor
        copy = self._empty(matrices.dtype, self._swapped)
        self._staged.append((matrices, copy))
        return as_columns(View.of(copy), self._swapped) or Tensor()

    def _input(self, name: str, matrices: View) -> Tensor:
        """Bind a matrix like D. It may be D itself, since a lane reads an element before it writes it."""
        tensor = as_columns(matrices, self._swapped)
        if tensor and not _overlap(matrices.memory, self.d.memory):
            return tensor
        in_place = tensor and tensor[1:] == self.d[1:] and _address(tensor.memory) == _address(self.d.memory)
        if in_place and matrices.dtype == self._out.dtype:
            return self.d
        copy = self._empty(matrices.dtype, self._swapped)
        copy[...] = matrices.host(f"rearranging {name}")
        return as_columns(View.of(copy), self._swapped) or Tensor()

    def _read_throughout(self) -> Iterator[object]:
        """List the memory that any workgroup may read at any time."""
        request = self._request
        for tensor in (*request.a.forms.values(), *request.b.forms.values()):
            yield tensor.memory
        vectors = request.epilogue.vectors.items()
        yield from (x.memory for name, x in vectors if not self._is_written(name))
        yield from (scales.memory for scales in (request.scale_a, request.scale_b) if scales)

    def _is_written(self, name: str) -> bool:
        written = self._request.epilogue.written
        return name in written or (name == "bias" and "bias_gradient" in written)

    def _check_overlaps(self) -> None:
        request, written = self._request, self._request.epilogue.written
        read = [x.memory for name, x in request.epilogue.matrices.items() if name not in written]
        for name, each in written.items():
            others = *self._read_throughout(), *read, request.c and request.c.memory
            if any(_overlap(each.memory, other) for other in others):
                raise InvalidArgument(f"{name.removeprefix(OWN)} is written, so it must not overlap an input")
        for (first, x), (second, y) in combinations({"out": self._out, **written}.items(), 2):
            if _overlap(x.memory, y.memory):
                names = " and ".join(each.removeprefix(OWN) for each in (first, second))
                raise InvalidArgument(f"{names} overlap, and both are written")

    def _overwrites_an_input(self) -> bool:
        overlaps = any(_overlap(self._out.memory, memory) for memory in self._read_throughout())
        if overlaps and not self._out.on_host:
            raise InvalidArgument("out overlaps an input, and both are on the GPU")
        return overlaps

    def _scalar(self, value: float) -> float:
        with np.errstate(over="ignore"):
            scalar: float = np.array(value).astype(working_type(self._element).numpy).item()
        return scalar

    def _stored(self, name: str, operand: Operand) -> Tensor:
        tiling, axis = self._info.tiling(name), "ab".index(name)
        k_contiguous = self._problem.kind.layout[axis] == "TN"[axis]
        return operand.tiled(tiling) if tiling else operand.stored(k_contiguous)

    def _factors(self, scales: View | None, length: int) -> Tensor:
        if scales is None:
            return Tensor()
        if self._info.solution.epilogue.scale not in ("scalar", ANY) and scales.shape != (length,):
            return Tensor(scales.host("spreading one scale into a vector").repeat(length))
        return Tensor(scales.memory)


def _overlap(first: object, second: object) -> bool:
    """Tell whether two memories may overlap. On the GPU, where no copy can help, the answer is exact."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return bool(np.may_share_memory(first, second))
    if isinstance(first, DeviceMemory) and isinstance(second, DeviceMemory):
        return overlap(View(first, *first.layout), View(second, *second.layout))
    return False


def _address(memory: object) -> int | None:
    if isinstance(memory, DeviceMemory):
        return memory.address
    return memory.ctypes.data if isinstance(memory, np.ndarray) else None
