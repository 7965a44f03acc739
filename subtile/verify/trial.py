"""One case made real: its memory filled with seeded values, and the values kept for the reference."""

import zlib
from typing import NamedTuple

import numpy as np

from subtile.contract.kernel import KernelInfo
from subtile.contract.tiled import scale_layout
from subtile.runtime.call import Array, Call, Tensor, workspace_bytes
from subtile.runtime.mx import SCALE_TYPE
from subtile.runtime.operands import tiled_bytes
from subtile.runtime.problem import largest_ld
from subtile.target import ELEMENTS, MX_BLOCK
from subtile.verify.cases import Case, Spacing
from subtile.verify.memory import NAN_BYTE, Matrices, TiledMatrices, allocate
from subtile.verify.reference import Inputs

_SMALL = np.arange(-3, 4)  # exact in every type, fp4 included
_FACTORS = np.array([0.5, 2, -1, 3])
_BLOCK_SCALES = np.array([0.5, 1, 2])


class Window(NamedTuple):
    """A block of D that gets checked."""

    batches: range
    rows: range
    columns: range

    @property
    def start(self) -> tuple[int, int, int]:
        return self.batches.start, self.columns.start, self.rows.start

    @property
    def shape(self) -> tuple[int, int, int]:
        """In D's order in memory, like `start`."""
        return len(self.batches), len(self.columns), len(self.rows)


class Trial:
    def __init__(self, info: KernelInfo, case: Case) -> None:
        self._info, self._solution, self._case = info, info.solution, case
        self._random = np.random.default_rng(zlib.crc32(case.name.encode()))
        self._tensors: dict[str, Tensor] = {}
        self.windows = self._windows()
        self.d = self._outputs(case.batch, case.spacing_d)
        a, b = self._operand("a"), self._operand("b")
        scales_a, scales_b = self._factors("scale_a"), self._factors("scale_b")
        addends = self._c(), self._bias()
        activation = self._solution.activation if "activation" in case.epilogue else "none"
        self.inputs = [
            Inputs(
                a[i],
                b[i].swapaxes(1, 2),
                case.alpha * scales_a[i][:, np.newaxis] * scales_b[i] if case.k and case.alpha else 0.0,
                tuple(addend[i] for addend in addends if addend),
                activation,
            )
            for i in range(len(self.windows))
        ]
        self._tensors["d"] = self.d.tensor
        if size := workspace_bytes(info, case.m, case.n, case.batch):
            self._tensors["workspace"] = Tensor(allocate(size, NAN_BYTE, sparse=case.corners))
        self.call = Call(case.m, case.n, case.k, case.batch, case.alpha, case.beta, self._tensors, activation)

    def _windows(self) -> list[Window]:
        case = self._case
        sizes, tile = (case.batch, case.m, case.n), (1, *self._solution.tile[:2])
        if not case.corners:
            return [Window(*map(range, sizes))]
        first = Window(*(range(min(size, step)) for size, step in zip(sizes, tile, strict=True)))
        last = Window(
            *(range((size - 1) // step * step, size) for size, step in zip(sizes, tile, strict=True))
        )
        return [first, last]

    def _values(self, element: str, shape: tuple[int, ...]) -> Array:
        dtype = np.dtype(ELEMENTS[element].numpy)
        if not self._case.random:
            return self._random.choice(_SMALL.astype(np.float32).astype(dtype), shape)
        if ELEMENTS[element].is_integer:
            return self._random.integers(
                np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True
            )
        return self._random.standard_normal(shape, np.float32).astype(dtype)

    def _batches(self, name: str, window: Window) -> range:
        return range(1) if name in self._case.broadcast else window.batches

    def _operand(self, name: str) -> list[Array]:
        """Each window's rows of A, or columns of B, as (batch, rows, K)."""
        case, element = self._case, getattr(self._solution, name)
        extents = [window.rows if name == "a" else window.columns for window in self.windows]
        rows, batch = case.m if name == "a" else case.n, 1 if name in case.broadcast else case.batch
        if case.alpha == 0 or case.k == 0:
            along_k = self._along_k(name)
            self._tensors[name] = Tensor(None, max(case.k, 1) if along_k else rows)
            return [np.zeros((1, len(extent), 0)) for extent in extents]

        storage = self._storage(name, batch, rows)
        self._tensors[name] = storage.tensor
        scales = None
        if ELEMENTS[element].block_scaled:
            scales = TiledMatrices(
                scale_layout(rows, case.k // MX_BLOCK), batch, NAN_BYTE, sparse=case.corners
            )
            self._tensors[f"mx_{name}"] = scales.tensor

        written: dict[tuple[int, int], Array] = {}
        places = []
        for window, extent in zip(self.windows, extents, strict=True):
            batches = self._batches(name, window)
            places.append(place := (batches.start if storage.tensor.batch_stride else 0, extent.start))
            if place in written:
                continue
            values = self._values(element, (len(batches), len(extent), case.k))
            if self._along_k(name):
                storage.write((*place, 0), values)
            else:
                storage.write((place[0], 0, extent.start), values.swapaxes(1, 2))
            written[place] = values.astype(np.float64)
            if scales:
                factors = self._random.choice(_BLOCK_SCALES, (len(batches), len(extent), case.k // MX_BLOCK))
                scales.write((batches.start, extent.start, 0), factors.astype(SCALE_TYPE))
                written[place] *= factors.repeat(MX_BLOCK, axis=2)
        return [written[place] for place in places]

    def _along_k(self, name: str) -> bool:
        layout = self._solution.layout
        return layout[0] == "T" if name == "a" else layout[1] == "N" or self._solution.tiled_b

    def _storage(self, name: str, batch: int, rows: int) -> Matrices | TiledMatrices:
        case, element = self._case, getattr(self._solution, name)
        if name == "b" and self._info.tiling_b:
            bits = ELEMENTS[element].bits
            layout = tiled_bytes(self._info.tiling_b, rows, case.k, bits)
            return TiledMatrices(layout, batch, 0, bits, sparse=case.corners)
        shape = (batch, rows, case.k) if self._along_k(name) else (batch, case.k, rows)
        limit = largest_ld(getattr(self._info.limits, f"span_{name}"), element)
        return Matrices(element, shape, getattr(case, f"spacing_{name}"), limit, sparse=case.corners)

    def _outputs(self, batch: int, spacing: Spacing, extra_rows: int = 0) -> Matrices:
        case, d = self._case, self._solution.d
        limit = largest_ld(self._info.limits.span_d, d) - extra_rows
        return Matrices(d, (batch, case.n, case.m), spacing, limit, sparse=case.corners)

    def _c(self) -> list[Array]:
        case = self._case
        if case.c == "null":
            self._tensors["c"] = self.d.tensor._replace(memory=None)
            return []
        # C's strides differ from D's, so that a kernel which confuses them is caught.
        spacing: Spacing = {"wide": "dense", "far": "far"}.get(case.spacing_d, "wide")  # type: ignore[assignment]
        batch = 1 if "c" in case.broadcast else case.batch
        storage = self.d if case.c == "same" else self._outputs(batch, spacing, extra_rows=64)
        self._tensors["c"] = storage.tensor
        addends = []
        for window in self.windows if case.beta else ():
            batches = self._batches("c", window)
            values = self._values(self._solution.d, (len(batches), *window.shape[1:]))
            storage.write((batches.start, *window.start[1:]), values)
            addends.append(case.beta * values.astype(np.float64).swapaxes(1, 2))
        return addends

    def _bias(self) -> list[Array]:
        case, element = self._case, self._solution.bias
        if element == "none" or "bias" not in case.epilogue:
            return []
        storage = Matrices(element, (case.batch, 1, case.m), "staggered", 0, sparse=case.corners)
        self._tensors["bias"] = storage.tensor
        for window in self.windows:
            values = self._values(element, (len(window.batches), 1, len(window.rows)))
            storage.write((window.batches.start, 0, window.rows.start), values)
        blocks = (
            ((w.batches.start, 0, w.rows.start), (len(w.batches), 1, len(w.rows))) for w in self.windows
        )
        return [storage.read(*block).astype(np.float64).swapaxes(1, 2) for block in blocks]

    def _factors(self, name: str) -> list[Array]:
        case, kind = self._case, self._solution.scale
        if kind == "none" or name not in case.epilogue:
            return [np.ones(1)] * len(self.windows)
        length = 1 if kind == "scalar" else case.m if name == "scale_a" else case.n
        vector = allocate(4 * length, NAN_BYTE, sparse=case.corners, misalign=4).view(np.float32)
        self._tensors[name] = Tensor(vector)
        extents = [window.rows if name == "scale_a" else window.columns for window in self.windows]
        parts = [vector if kind == "scalar" else vector[extent.start : extent.stop] for extent in extents]
        for part in parts:
            part[...] = self._random.choice(_FACTORS, len(part)) if case.k and case.alpha else np.nan
        return [part.astype(np.float64) for part in parts]
