"""Reductions of a term for each of D's elements, to one value for each row or each column.

A wave reduces its own block, and stores that part in the workspace, whose order is [batch][part][item]. A
following kernel joins the parts in order. With no atomics, the bits depend on nothing but the wave's shape.

Terms are first encoded so that 0 changes nothing, which makes a masked or missing one harmless.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import in_fours, narrow
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.epilogue.vectors import Vector
from subtile.codegen.labels import Items, scoped, skipped_if
from subtile.codegen.scalars import DESCRIPTOR, PARTS_LEFT, SUBTILE_ROWS, SUMMED_ROW
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import Value, symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.operation import Parameter
from subtile.isa import Instruction, Item, Label, Register, await_, op, v
from subtile.target import ELEMENTS

_SIGN = 1 << 31
_TOTAL, _OFFSET, _LANDING = v(8), v(9), v(10, 8)  # of the kernel that joins the parts
JOINING_VGPRS = _LANDING.index + _LANDING.count


class Combiner(NamedTuple):
    mnemonic: str
    encode: Callable[[Sequence[Register]], Instructions] = lambda _: ()
    decode: Callable[[Register], Instructions] = lambda _: ()


def _ranked(negated: bool) -> Combiner:
    """Rank floats as unsigned integers, with a NaN above all. v_max_f32 would lose it."""

    def encode(terms: Sequence[Register]) -> Instructions:
        instructions = list[Instruction]()
        for group in in_fours(terms):
            instructions += [op.v_cmp_o_f32(mask, term, term) for term, mask in group]
            for (term, mask), flipped in zip(group, scalars.VECTOR_TEMPORARIES, strict=False):
                instructions += (
                    op.v_ashrrev_i32(flipped, 31, term),
                    op.v_or_b32(flipped, _SIGN, flipped),
                    op["v_xnor_b32" if negated else "v_xor_b32"](term, flipped, term),
                    op.v_cndmask_b32(term, -1, term, mask),
                )
        return tuple(instructions)

    def decode(rank: Register) -> Instructions:
        code = Code()
        if negated:
            code.emit("v_not_b32", rank, rank)
        is_negative = code.compute("v_ashrrev_i32", 31, code.compute("v_not_b32", rank))
        code.emit("v_xor_b32", rank, code.compute("v_or_b32", _SIGN, is_negative), rank)
        return code.finish()

    return Combiner("v_max_u32", encode, decode)


COMBINERS = {"sum": Combiner("v_add_f32"), "max": _ranked(negated=False), "min": _ranked(negated=True)}


class Reduction:
    """The code of one parameter that has a `reduction`. Without the parameter's pointer, it does nothing."""

    def __init__(self, parameter: Parameter, context: EpilogueContext, arguments: Arguments) -> None:
        self._parameter, self._context, self._arguments = parameter, context, arguments
        self._combiner = COMBINERS[parameter.reduction]
        self._combine = op[self._combiner.mnemonic]
        self._kept = "mn".index(parameter.extent)  # the axis that the result lies along
        self._length, self._parts = symbol(arguments[parameter.extent]), arguments[parameter.parts]
        self._side = context.output.wave_shape[1 - self._kept]

    def add_to_columns(self, terms: Register) -> Items:
        """Reduce a subtile's terms into its columns' parts. It overwrites them, and `incoming`."""
        context, total = self._context, terms[0]
        items: list[Item] = [
            *self._combiner.encode(list(terms)),
            *context.clear_missing_rows(terms, "rows_masked"),
            *(self._combine(total, total, term) for term in list(terms)[1:]),
            *self._across_lanes(total),
        ]
        code, offset, earlier = Code(), context.offsets[0], context.incoming[0]
        self._point_at_wave(code, scalars.WAVE_ROW, context.first_column, context.columns(code))
        memory.off_if_negative(code, 0 - context.lane_row(), context.lane_column * 4, offset)
        items += code.finish()
        if context.band_rows < self._side:  # the same lane stored what the earlier bands came to
            load = op.buffer_load_dword(earlier, offset, DESCRIPTOR, 0, mods="offen")
            is_first = op.s_cmp_eq_u32(scalars.SUBTILE_ROW, 0)
            items += skipped_if([is_first], 1, "first_band", [load, self._combine(total, total, earlier)])
        items.append(op.buffer_store_dword(total, offset, DESCRIPTOR, 0, mods="offen"))
        return self._if_wanted(skipped_if([op.s_cmp_eq_u32(SUBTILE_ROWS, 0)], 1, "no_rows", items))

    def add_to_rows(self, terms: Register, totals: Register) -> Items:
        """Reduce a subtile's terms into the totals of its band of rows. It overwrites the terms."""
        code, context = Code(), self._context
        exists = code.compute("v_ashrrev_i32", 31, context.lane_column - context.columns(code))
        for term, total in zip(terms, totals, strict=True):
            code.emit("v_and_b32", term, exists, term)
            code.emit(self._combiner.mnemonic, total, total, term)
        return self._if_wanted((*self._combiner.encode(list(terms)), *code.finish()))

    def store_rows(self, totals: Register) -> Items:
        """Store the totals of a band of rows, as the wave's part."""
        code, context = Code(), self._context
        self._point_at_wave(code, scalars.WAVE_COLUMN, context.first_row, symbol(SUBTILE_ROWS))
        offset = memory.off_if_negative(code, 0 - context.lane_column, context.lane_row() * 4)
        for run, total in zip(context.singles, totals, strict=True):
            operands = total, offset, DESCRIPTOR, 0
            code.emit("buffer_store_dword", *operands, mods=memory.offen(run.row * 4))
        body = *self._across_lanes(totals), *code.finish()
        return self._if_wanted(skipped_if([op.s_cmp_le_i32(scalars.COLUMNS_LEFT, 0)], 1, "no_columns", body))

    def join_parts(self, threads: int) -> Items:
        """Write the results of a tile's rows or columns, if it is the first tile that has them."""
        own, other = scalars.OPERANDS[self._kept], scalars.OPERANDS[1 - self._kept]
        first, count = symbol(own.first_row) + symbol(SUMMED_ROW), symbol(own.rows) - symbol(SUMMED_ROW)
        start, store = Code(), Code()
        self._point(start, 0, first, count)
        start.assign(PARTS_LEFT, self._part_count - 1)
        start.assign(_OFFSET, memory.THREAD * 4)
        start.assign(_TOTAL, 0)
        adding: list[Item] = [more_parts := Label("more_parts")]
        for each in _LANDING:
            loads = Code()
            loads.emit("buffer_load_dword", each, _OFFSET, DESCRIPTOR, 0, mods="offen")
            memory.add_product(loads, DESCRIPTOR, DESCRIPTOR, self._length, 4)
            adding += *loads.finish(), *memory.count_down(PARTS_LEFT, [DESCRIPTOR])
        adding += (self._combine(_TOTAL, _TOTAL, each) for each in _LANDING)
        adding += op.s_cmp_ge_i32(PARTS_LEFT, 0), op.s_cbranch_scc1(more_parts)

        name, element = self._parameter.name, ELEMENTS[self._parameter.element]
        size, stride = element.bits // 8, self._arguments[f"batch_stride_{name}"]
        Vector(self._arguments[name], element, stride).point(store, first, count)
        store.emit(memory.buffer_store(size), _TOTAL, memory.THREAD * size, DESCRIPTOR, 0, mods="offen")
        body = (
            op.s_mov_b32(SUMMED_ROW, 0),
            more_items := Label("more_items"),
            *start.finish(),
            *adding,
            *self._combiner.decode(_TOTAL),
            *narrow(self._context.target, element, [_TOTAL]),
            *store.finish(),
            op.s_add_u32(SUMMED_ROW, SUMMED_ROW, threads),
            op.s_cmp_lt_u32(SUMMED_ROW, own.rows),
            op.s_cbranch_scc1(more_items),
        )
        return self._if_wanted(skipped_if([op.s_cmp_eq_u32(other.first_row, 0)], 0, "left_to_first", body))

    @property
    def _part_count(self) -> Any:
        return tiles_in(self._arguments["nm"[self._kept]], self._side)

    def _point_at_wave(self, code: Code, origin: Register, first: Value, count: Value) -> None:
        self._point(code, symbol(origin, SIZE_LIMIT) // self._side, first, count)

    def _point(self, code: Code, part: Value, first: Value, count: Value) -> None:
        """Aim the descriptor at some items of one part."""
        code.assign(DESCRIPTOR[2], count * 4)
        slot = symbol(scalars.BATCH) * self._part_count + part  # fewer than the launch has waves
        memory.add_product(code, DESCRIPTOR, self._parts, code.scalar("s_lshl_b32", slot, 2), self._length)
        memory.add_product(code, DESCRIPTOR, DESCRIPTOR, first, 4)

    def _across_lanes(self, values: Register) -> list[Instruction]:
        """Combine the values of the lanes that lie along the reduced axis."""
        context, instructions = self._context, list[Instruction]()
        others = context.incoming.part(0, values.count)
        for apart in context.lane_distances(1 - self._kept):
            code, note = Code(), f"from the lane {apart} away"
            for other, value in zip(others, values, strict=True):
                code.emit("ds_bpermute_b32", other, (context.lane ^ apart) * 4, value, note=note)
            instructions += *code.finish(), await_(others.mask), *map(self._combine, values, values, others)
        return instructions

    def _if_wanted(self, body: Items) -> Items:
        is_given = op.s_cmp_lg_u64(self._parts, 0)
        return scoped(self._parameter.name, skipped_if([is_given], 0, "not_reduced", body))
