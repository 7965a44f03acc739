"""Brings the epilogue's vectors from memory into LDS, as `geometry/vectors.py` lays them out.

They are fetched before the loops where registers allow, and otherwise after them. Either way no load stands
among the stores, where it would wait for all those before it.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code
from subtile.codegen.conversions import widen
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.epilogue.vectors import Vector, by_bias_type
from subtile.codegen.labels import Items, scoped, skipped_if, switch
from subtile.codegen.memory import THREAD
from subtile.codegen.rows import Rows
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import symbol
from subtile.contract.arguments import Use
from subtile.contract.keys import ANY
from subtile.geometry.register_map import Region
from subtile.geometry.vectors import StagedVector
from subtile.isa import EXEC, VCC, Comment, Item, Register, op, v
from subtile.isa.registers import ALL_LDS, lds_filled
from subtile.target import ELEMENTS

_ARGUMENTS = ("{}", "batch_stride_{}", "step_{}", "{}_type", "{}_axis")  # that a vector may have


class Staging:
    """The `vectors` of one kernel's templates. Without a call of `prefetch`, `stage` does the loads too."""

    def __init__(self, context: EpilogueContext, arguments: Arguments, early: Register | None) -> None:
        self._context, self._arguments, self._early = context, arguments, early
        names = (form.format(x.parameter.name) for x in context.vectors.members for form in _ARGUMENTS)
        self._copies = arguments.copied_for_loops(frozenset(filter(arguments.get, names))) if early else None
        self._has_arguments = self._is_fetched = self.is_staged = False

    @property
    def regions(self) -> tuple[Region, ...]:
        return self._copies.regions if self._copies else ()

    def load_arguments(self) -> Items:
        self._has_arguments = True
        return self._copies.loads[Use.LOOPS] if self._copies else ()

    def prefetch(self) -> Items:
        if not (self._copies and self._early and self._has_arguments):
            return ()
        self._is_fetched = True
        return _fetch(self._context, self._copies, self._early)

    def stage(self) -> Items:
        """Put the vectors in LDS. Every wave must come here, with the epilogue's arguments."""
        context, arguments, self.is_staged = self._context, self._arguments, True
        if not context.vectors.members:
            return ()
        if self._early and self._is_fetched:
            return _stage(context, arguments, self._early)
        late = v(context.values.index, context.vectors.registers)
        return *_fetch(context, arguments, late), *_stage(context, arguments, late)


@memo.per_kernel
def _fetch(context: EpilogueContext, arguments: Arguments, landing: Register) -> Items:
    """Load each vector as it is stored. One that is not given is all 0, or all 1 if it multiplies."""
    items: list[Item] = [Comment("// Fetch the epilogue's vectors")]
    items += memory.set_format(DESCRIPTOR, context.target.arch), *_drop_without_product(context, arguments)
    for vector in context.vectors.members:
        name, own = vector.parameter.name, _registers(vector, landing)
        one = 1 if vector.parameter.element == "i32" else 1.0
        items += (op.v_mov_b32(each, one if vector.parameter.is_factor else 0) for each in own)
        loads = _by_type(vector, arguments, partial(_load_on_its_axis, context, arguments, vector, own))
        body = skipped_if([op.s_cmp_lg_u64(arguments[name], 0)], 0, "fetched", loads)
        items += scoped(_label(vector), body)
    return tuple(items)


def _drop_without_product(context: EpilogueContext, arguments: Arguments) -> Items:
    """Null the product's factors if alpha or K is 0, so that a NaN among them does not count."""
    factors = [x.parameter for x in context.vectors.members if x.parameter.scales_product and not x.half]
    if not factors:
        return ()
    code = Code()
    context.arithmetic.test_not_zero(code, arguments["alpha"])
    code.emit("s_cmp_lg_u32", code.compute("s_cselect_b32", arguments["k"], 0), 0, note="is there a product?")
    for each in factors:
        code.emit("s_cselect_b64", arguments[each.name], arguments[each.name], 0)
    return code.finish()


def _load_on_its_axis(
    context: EpilogueContext, arguments: Arguments, vector: StagedVector, into: list[Register], element: str
) -> Items:
    load, extent = partial(_load, context, arguments, vector, into, element), vector.parameter.extent
    if extent == ANY:
        return switch("axis", arguments[f"{vector.parameter.name}_axis"], {(0,): load("m")}, load("n"))
    return load(extent)


def _load(
    context: EpilogueContext,
    arguments: Arguments,
    vector: StagedVector,
    into: list[Register],
    element: str,
    extent: str,
) -> Items:
    """Load the tile's items. Those past the matrix's edge are out of range, and load as 0."""
    code, name, size = Code(), vector.parameter.name, ELEMENTS[element].bits // 8
    stored = Vector(arguments[name], ELEMENTS[element], arguments.get(f"batch_stride_{name}"))
    if extent == "one":
        stored.point(code, 0, 1)
        code.emit(memory.buffer_load(size), into[0], "off", DESCRIPTOR, 0, note=name)
        return code.finish()
    axis = "mn".index(extent)
    # A scale of B belongs to a row of B, and any other vector to a row or column of D.
    rows = context.rows[axis] if vector.parameter.scales_product else Rows(axis, context.tile[axis])
    first = rows.first + symbol(arguments["m"]) * (vector.half if axis == 0 else 0)
    step: Any = symbol(given, 2) if (given := arguments.get(f"step_{name}")) else 1
    stored.point(code, first * step, (rows.count - 1) * step + 1)
    for turn, each in enumerate(into):
        rows.look_up(code, THREAD + turn * context.threads, each)
    for turn, each in enumerate(into):
        offset = rows.place(code, THREAD + turn * context.threads, each) * step * size
        code.emit(memory.buffer_load(size), each, offset, DESCRIPTOR, 0, mods="offen", note=name)
    return code.finish()


@memo.per_kernel
def _stage(context: EpilogueContext, arguments: Arguments, landing: Register) -> Items:
    items: list[Item] = [Comment("// Hand the epilogue's vectors round")]
    writes, barrier = Code(), partial(memory.synchronise, context.waves, ALL_LDS)
    for vector in context.vectors.members:
        own = _registers(vector, landing)
        if ELEMENTS.get(vector.parameter.element, ELEMENTS["f16"]).bits < 32:
            items += scoped(
                _label(vector), _by_type(vector, arguments, partial(_widen, context, own), "wide")
            )
        if not vector.length:
            items.append(op.v_mov_b32(context.item(vector.parameter.name), own[0]))
        for first, each in zip(range(0, vector.length, context.threads), own, strict=False):
            address, offset = writes.value(THREAD * 4), memory.ds_offset(vector.lds_offset + 4 * first)
            if is_partial := vector.length - first < context.threads:
                writes.emit("v_cmp_gt_u32", VCC, vector.length - first, scalars.THREAD_ID)
                writes.emit("s_mov_mask", EXEC, VCC)
            writes.emit("ds_write_b32", address, each, mods=offset, lds=lds_filled(0))
            if is_partial:
                writes.emit("s_mov_mask", EXEC, -1)
    if not context.vectors.lds_bytes:
        return tuple(items)
    return *items, barrier("nobody needs what LDS holds"), *writes.finish(), barrier("the vectors are in LDS")


def _widen(context: EpilogueContext, registers: list[Register], element: str) -> Iterable[Item]:
    return (x for each in registers for x in widen(context.target.arch, ELEMENTS[element], each, each))


def _by_type(
    vector: StagedVector, arguments: Arguments, body: Callable[[str], Iterable[Item]], label: str = "type"
) -> Items:
    name, element = vector.parameter.name, vector.parameter.element
    return by_bias_type(label, element, arguments[f"{name}_type"] if element == ANY else None, body)


def _registers(vector: StagedVector, landing: Register) -> list[Register]:
    return [landing[at] for at in vector.registers]


def _label(vector: StagedVector) -> str:
    return vector.parameter.name + "_second_half" * vector.half
