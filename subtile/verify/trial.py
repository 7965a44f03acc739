"""One case on one kernel: its memory filled with seeded values, and what the kernel should make of them."""

from collections.abc import Iterator, Mapping
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

from subtile.contract.arguments import Source
from subtile.contract.formats import scale_arrays
from subtile.contract.kernel import KernelInfo, largest_ld
from subtile.contract.launch import ZEROED, launch_plan
from subtile.contract.operation import Parameter
from subtile.contract.own_kernel import SUBNORMALS
from subtile.contract.own_launch import own_limits
from subtile.contract.schedules import StreamK
from subtile.geometry.formats.widened import on_vector_alu
from subtile.runtime.call import Array, Call, Launch, Tensor, launches, sizes_of
from subtile.runtime.operands import tiled_bytes
from subtile.target import ELEMENTS, TARGETS
from subtile.target.elements import working_type
from subtile.verify.case import Case, Spacing, Window, windows
from subtile.verify.experts import Routing
from subtile.verify.hosts import as_passed
from subtile.verify.memory import NAN_BYTE, Matrices, TiledMatrices, allocate
from subtile.verify.operands import as_multiplied, operand_elements
from subtile.verify.operations import Work, follow
from subtile.verify.parameters import Parameters, has_reduction
from subtile.verify.reference import Estimate, Expected, FragmentReference
from subtile.verify.scales import Scales
from subtile.verify.values import Values, widened


class Outcome(NamedTuple):
    """One window of an array that the kernel has written."""

    name: str
    window: Window
    found: Array
    expected: Expected
    storage: Matrices
    extent: str = "matrix"  # as a parameter's

    def offset(self, batch: int, row: int, column: int) -> int:
        within = {"matrix": (column, row), "m": (0, row), "n": (0, column), "one": (0, 0)}[self.extent]
        return self.storage.offset((batch, *within))


class Complaint(NamedTuple):
    """What a run has left wrong, and the first byte of that."""

    text: str
    subject: str  # names that byte
    memory: object
    offset: int


def padding_damage(arrays: Mapping[str, Matrices]) -> Complaint | None:
    for name, storage in arrays.items():
        if (damaged := storage.damaged_padding()).size:
            text = f"{damaged.size} bytes of {name}'s padding were overwritten, from byte {damaged[0]}"
            return Complaint(text, f"byte {damaged[0]} of {name}", storage.tensor.memory, int(damaged[0]))
    return None


class Trial:
    @np.errstate(all="ignore")
    def __init__(self, info: KernelInfo, case: Case, *, on_gpu: bool = False) -> None:
        self._on_gpu, self._slacks = on_gpu, count(1)
        self._info, self._solution, self._case = info, info.solution, case
        self._values, self._tensors = Values(case), dict[str, Tensor]()
        self._numbers: dict[str, float] = {}
        self.windows = windows(case, info.solution.tuning.tile[:2], whole=has_reduction(info.solution))
        self._routing = Routing(case, self._values.random)
        self.d = self._like_d(info.solution.problem.d, case.batch, case.spacing_d)
        self._a, self._b, self._cs = self._operand("a"), self._operand("b"), self._c()
        self._parameters = Parameters(
            info, case, self.windows, self._values, self._other_matrix, self._routing
        )
        self._tensors |= {"d": self.d.tensor, **self._parameters.tensors, **self._routing.tensors}
        sizes = case.m, case.n, case.k, case.batch
        numbers = self._numbers | self._parameters.numbers | self._routing.numbers
        self.call = Call(*sizes, case.alpha, case.beta, self._tensors, numbers=numbers)
        if case.sharing:
            chosen = StreamK().values_for(case.sharing, launch_plan(info).grid, sizes_of(info, self.call))
            self.call = self.call._replace(launch_values=chosen)
        self._protect_inputs()
        self._add_workspaces()

    def launches(self) -> list[Launch]:
        if not self._case.one_launch:
            return [as_passed(self._info, self._case, each) for each in launches(self._info, self.call)]
        d, workspace = self._tensors["d"], self._tensors["workspace"]
        exchanged = {"d": d._replace(memory=workspace.memory), "workspace": Tensor(d.memory)}
        return launches(self._info, self.call._replace(tensors=self._tensors | exchanged))[:1]

    def outcomes(self, fragments: Mapping[str, FragmentReference]) -> Iterator[Outcome]:
        """Pair what the run has written with what it should have."""
        if self._case.is_ranged or self._case.exponent:
            fragments = {point: each._replace(may_overflow=True) for point, each in fragments.items()}
        solution, case, parameters = self._solution, self._case, self._parameters
        for at, window in enumerate(self.windows):
            a, b = self._a[at], self._b[at].swapaxes(1, 2)
            given = {"a": a, "b": b, "beta": case.beta, **parameters.numbers, **parameters.given[at]}
            given |= {"rows": np.array(window.rows)[:, np.newaxis], "columns": np.array(window.columns)}
            given["alpha"] = case.alpha if case.k else 0
            given |= {"c": self._real(self._cs[at])} if self._cs else {}
            product = self._flushed(self._product(a, b))
            shape = len(window.batches), *product.value.shape[1:]
            product = product._replace(value=np.broadcast_to(product.value, shape))
            work = Work(product, given, working_type(ELEMENTS[solution.problem.d]).name, fragments)
            written = follow(work, parameters.operations, len(window.rows))
            found = self.d.read(window.start, window.shape).swapaxes(1, 2)
            yield Outcome(
                "D", window, found, self._flushed(written["d"]).stored_as(solution.problem.d), self.d
            )
            for name, (parameter, storage) in parameters.outputs.items():
                found, expected = parameters.read(name, window), written[name].stored_as(parameter.element)
                rows = range(window.rows.start // parameter.group, window.rows.stop)
                yield Outcome(name, window._replace(rows=rows), found, expected, storage, parameter.extent)

    def _flushed(self, estimate: Estimate) -> Estimate:
        """Let an f32 subnormal be zero, if the kernel's entry waives that rule."""
        if SUBNORMALS not in self._solution.own.waive:
            return estimate
        size = np.abs(estimate.value)
        return estimate._replace(error=estimate.error + np.where(size < np.finfo("f4").tiny, size, 0))

    def _product(self, a: Array, b: Array) -> Estimate:
        """Estimate A times B. The emulator's adder is IEEE's; a GPU's is known only on small integers."""
        solution, case = self._solution, self._case
        if solution.problem.a == solution.problem.b == "i8":
            return Estimate.product(a, b, solution.problem.a, exact=True)
        exact = case.values != "normal"
        if self._on_gpu and not on_vector_alu(solution):
            exact = case.values == "small" and TARGETS[solution.target].arch.exact_sums
        product = Estimate.product(a, b, solution.problem.a, exact=exact)
        return product.rounded(working_type(ELEMENTS[solution.problem.d]).name) if case.is_ranged else product

    def damage(self) -> Complaint | None:
        """Describe what the run has left changed that it should not have."""
        outputs = {"D": self.d} | {name: storage for name, (_, storage) in self._parameters.outputs.items()}
        if not self._case.corners and (damage := padding_damage(outputs)):
            return damage
        for name in ZEROED:
            if isinstance(memory := self._tensors.get(name, Tensor()).memory, np.ndarray) and memory.any():
                text = f"`{name}` does not hold zeros again, as the next launch needs"
                first = int(memory.nonzero()[0][0])
                return Complaint(text, f"byte {first} of `{name}`", memory, first)
        return None

    def _protect_inputs(self) -> None:
        """Make the inputs read-only, so that the emulator faults on a store to one."""
        outputs = self.d.tensor, *(storage.tensor for _, storage in self._parameters.outputs.values())
        for memory, *_ in self._tensors.values():
            if isinstance(memory, np.ndarray):
                memory.flags.writeable = any(memory is each.memory for each in outputs)

    def _add_workspaces(self) -> None:
        case, plan = self._case, launch_plan(self._info)
        sizes = {**plan.values(sizes_of(self._info, self.call), self._tensors), **self.call.launch_values}
        for name, _, kind, source, *_ in plan.steps[0].arguments:
            if source is Source.LAUNCH and kind == "pointer" and sizes[name]:
                fill = 0 if name in ZEROED else NAN_BYTE
                self._tensors[name] = Tensor(allocate(sizes[name], fill, sparse=case.corners))
        if case.one_launch:
            waves = sizes["tiles"] * prod(self._solution.tuning.wave_group)
            self._tensors["arrivals"] = Tensor(allocate(4 * waves, 0, sparse=False))

    def _batches(self, name: str, window: Window) -> range:
        return range(1) if name in self._case.broadcast else window.batches

    def _operand(self, name: str) -> list[Array]:
        """Fill an operand, and give each window's rows of A, or columns of B, as (batch, rows, K)."""
        case = self._case
        halves, batch = self._solution.epilogue.halves, 1 if name in case.broadcast else case.batch
        batch = min(batch, self._routing.shared_batch) if name == "b" else batch
        extents = [each.halves(halves, case.m) if name == "a" else [each.columns] for each in self.windows]
        rows = halves * case.m if name == "a" else case.n
        if case.alpha == 0 or case.k == 0:
            along_k = self._along_k(name)
            self._tensors[name] = Tensor(None, max(case.k, 1) if along_k else rows)
            return [np.zeros((1, sum(map(len, parts)), 0)) for parts in extents]

        storage = self._storage(name, batch, rows)
        self._tensors[name] = storage.tensor
        scales = None
        if array := scale_arrays(self._solution)["ab".index(name)]:
            scales = Scales(array, name, self._values, case, batch, rows, self._solution)
            self._tensors[array.name] = scales.tensor
            self._numbers |= scales.numbers
            if name == "b":
                scales.storage = self._routing.through("gather", scales.storage)

        if name == "b":
            storage = self._routing.through("gather", storage)
        written: dict[tuple[int, int], Array] = {}

        def block(batches: range, extent: range) -> Array:
            place = batches.start if storage.tensor.batch_stride else 0, extent.start
            if place not in written:
                shape = len(batches), len(extent), case.k
                values = operand_elements(self._values, case, self._solution, name, shape)
                if self._along_k(name):
                    storage.write((*place, 0), scales.stored(values) if scales else values)
                else:
                    storage.write((place[0], 0, extent.start), values.swapaxes(1, 2))
                values = as_multiplied(values, self._solution, name)
                written[place] = widened(values, np.float32) if case.values == "small" else self._real(values)
            # Batches that share their elements may still have scales of their own.
            return scales.apply(written[place], batches, extent) if scales else written[place]

        joined = {}  # the strips of a large D all share A
        keys = [(self._batches(name, x), *parts) for x, parts in zip(self.windows, extents, strict=True)]
        for batches, *parts in dict.fromkeys(keys):
            first, *rest = (block(batches, part) for part in parts)
            joined[(batches, *parts)] = np.concatenate([first, *rest], axis=1) if rest else first
        return [joined[key] for key in keys]

    def _real(self, values: Array) -> Array:
        """Widen values to a type in which the reference rounds far less than the kernel."""
        needs_more = values.dtype == np.float64 and self._case.values != "small"
        return widened(values, np.longdouble if needs_more else np.float64)

    def _along_k(self, name: str) -> bool:
        axis = "ab".index(name)
        return self._solution.problem.layout[axis] == "TN"[axis] or self._info.tiling(name) is not None

    def _storage(self, name: str, batch: int, rows: int) -> Matrices | TiledMatrices:
        case, element = self._case, self._solution.key(name)
        spacing: Spacing = getattr(case, f"spacing_{name}")
        if tiling := self._info.tiling(name):
            bits = ELEMENTS[element].bits
            layout = tiled_bytes(tiling, rows, case.k, bits)
            tiled = TiledMatrices(layout, batch, bits, spacing, sparse=case.corners)
            if self._info.serves_hipblaslt:  # which passes the leading dimension from before tiling
                tiled.tensor = tiled.tensor._replace(ld=case.k)
            return tiled
        shape = (batch, rows, case.k) if self._along_k(name) else (batch, case.k, rows)
        limit = int(case.reach * largest_ld(getattr(self._info.limits, f"span_{name}"), element))
        return self._matrices(name, element, shape, spacing, limit)

    def _matrices(
        self, name: str, element: str, shape: tuple[int, int, int], spacing: Spacing, largest: int
    ) -> Matrices:
        """Make matrices for A, B or D, spaced as nearly as asked as the kernel's own limits allow."""
        own, bits = own_limits(self._solution), ELEMENTS[element].bits
        if own.max_bytes:
            largest = min(largest, own.max_bytes * 8 // bits // max(shape[1], 1))
        spacing = "dense" if name in own.dense else spacing
        sparse, slack = self._case.corners, next(self._slacks)
        return Matrices(
            element, shape, spacing, largest, sparse=sparse, slack=slack, ld_multiple=own.ld_multiple
        )

    def _like_d(self, element: str, batch: int, spacing: Spacing, group: int = 1) -> Matrices:
        case, limit = self._case, largest_ld(self._info.limits.span_d, self._solution.problem.d)
        shape = min(batch, self._routing.shared_batch), case.n, -(-case.m // group)
        return self._routing.through("scatter", self._matrices("d", element, shape, spacing, limit))

    def _other_matrix(self, parameter: Parameter) -> Matrices:
        """Make a matrix like D, with strides unlike C's and D's."""
        if parameter.name == self._case.in_place:
            return self.d
        spacings: dict[Spacing, Spacing] = {"far": "far", "word": "odd"}
        return self._like_d(
            parameter.element, self._case.batch, spacings.get(self._case.spacing_d, "word"), parameter.group
        )

    def _c(self) -> list[Array]:
        case = self._case
        if case.c == "null":
            self._tensors["c"] = self.d.tensor._replace(memory=None)
            return []
        # C's strides differ from D's, so that a kernel which confuses them is caught.
        spacing: Spacing = {"wide": "dense", "far": "far"}.get(case.spacing_d, "wide")  # type: ignore[assignment]
        batch = 1 if "c" in case.broadcast else case.batch
        storage = self.d if case.c == "same" else self._like_d(self._solution.problem.d, batch, spacing)
        self._tensors["c"] = storage.tensor
        addends = []
        for window in self.windows if case.beta else ():
            batches = self._batches("c", window)
            draw = self._values.moderate if case.exponent else self._values.elements  # beta then scales it
            values = draw(self._solution.problem.d, (len(batches), *window.shape[1:]))
            storage.write((batches.start, *window.start[1:]), values)
            addends.append(values.swapaxes(1, 2))
        return addends
