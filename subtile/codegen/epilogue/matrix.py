"""A matrix shaped like D: the loads and stores of one subtile of it.

The descriptor starts at the subtile and ends with the last column that exists. Rows are masked lane by lane.
"""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, widen
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.labels import Items, scoped, skipped_if, switch
from subtile.codegen.mainloop.accesses import BufferLoad, BufferStore
from subtile.codegen.pointer_arrays import PointerArray, follow
from subtile.codegen.scalars import DESCRIPTOR, SUBTILE_ROWS
from subtile.codegen.symbolic import Value, symbol
from subtile.codegen.template_files import template_name
from subtile.codegen.templating import Templates
from subtile.geometry.arithmetic import LANE_BYTES
from subtile.geometry.output import Run
from subtile.isa import VCC, Instruction, Item, Label, Register, await_, op
from subtile.target import Element


class Matrix:
    def __init__(
        self,
        name: str,
        context: EpilogueContext,
        tensor: TensorRegisters,
        element: Element,
        array: PointerArray | None = None,
    ) -> None:
        self._array = array
        self.name, self.context, self.tensor, self.element = name, context, tensor, element
        self.size = element.bits // 8
        # Lanes swap results only once they are packed, which halves the swaps.
        runs = context.output.runs if self.size < 4 else context.runs
        self.runs = [piece for run in runs for piece in run.cut(LANE_BYTES // self.size)]
        self._widest = max(run.width for run in self.runs)
        self.load = cache(self._load)

    @cached_property
    def move_to_wave(self) -> Items:
        code, pointer = Code(), self.tensor.pointer
        memory.move_to_batch(code, self.tensor, self.element.bits)
        memory.ld_to_bytes(code, self.tensor, self.element.bits)
        self.context.placement.move_to_wave(code, self.tensor)
        memory.add_product(code, pointer, pointer, symbol(scalars.WAVE_ROW), self.size)
        return *follow([self._array]), *code.finish()

    def open_if_given(self) -> Items:
        """`move_to_wave`, for a pointer that may be null. A leading dimension of 0 then says so."""
        pointer, ld, _ = self.tensor
        return op.s_cmp_eq_u64(pointer, 0), op.s_cselect_b32(ld, 0, ld), *self.move_to_wave

    def if_given(self, body: Iterable[Item]) -> Items:
        return skipped_if([op.s_cmp_lg_u32(self.tensor.ld, 0)], 0, f"no_{self.name}", body)

    def store_copy(self, scratch: Register) -> Items:
        """Store the values, and leave them as they are."""
        context = self.context
        return *map(op.v_mov_b32, context.incoming, context.values), *self.store(context.incoming, scratch)

    def lane_offsets(self, code: Code, runs: list[Run]) -> None:
        context, ld = self.context, symbol(self.tensor.ld)
        for lane_swapped in sorted({run.lane_swapped for run in runs}):
            offset = context.placement.of_lane * ld + context.lane_row(lane_swapped) * self.size
            code.assign(context.offsets[lane_swapped], offset, f"this lane's place in {self.name}")

    def _load(self, into: Register) -> Items:
        """Load and widen a subtile: by whole runs, unless the matrix ends in one. Missing values are 0."""
        whole = self._load_runs(self.runs, into)
        if self._widest == 1:
            return (*self._point(self.runs), *whole)
        ragged, loaded = Label("ragged"), Label("loaded")
        singles = self._load_runs(self.context.singles, into)
        choice = self._test_rows(self._widest - 1), op.s_cbranch_scc1(ragged)
        point = self._point([*self.runs, *self.context.singles])
        items: Items = *point, *choice, *whole, op.s_branch(loaded), ragged, *singles, loaded
        return scoped(self.name.lower(), items)

    @cached_property
    def store_values(self) -> Items:
        return self.store(self.context.values, self.context.incoming)

    def store(self, data: Register, scratch: Register) -> Items:
        """Convert and store one subtile, overwriting both runs of registers."""
        context, masked = self.context, self.spell_stores(self._masked(BufferStore, self.runs, data))
        stores: Items = *masked, *self._store_partial_runs(data, scratch)
        if not context.output.mma.splits_k_over_lanes:  # where only some lanes store, even of whole rows
            whole = [
                self.store_of(x, self.packed(data, x), context.offsets[x.lane_swapped]) for x in self.runs
            ]
            stores = switch("rows", SUBTILE_ROWS, {(context.band_rows,): self.spell_stores(whole)}, stores)
        return *self._point(self.runs), *self.convert(self.runs, data), *scoped(self.name.lower(), stores)

    def convert(self, runs: list[Run], data: Register) -> list[Instruction]:
        """Turn the values of some runs into what their stores take."""
        converts = narrow(self.context.target, self.element, [self.context.part(data, run) for run in runs])
        return [*converts, *self._swaps(runs, data)]

    def _swaps(self, runs: list[Run], data: Register) -> list[Instruction]:
        return [
            x for run in runs if run.lane_swapped for x in self.context.swap_lanes(self.packed(data, run))
        ]

    def packed(self, data: Register, run: Run) -> Register:
        return self.context.part(data, run).part(0, memory.dwords(run.width * self.size))

    def store_of(self, run: Run, data: Register, offset: Register, setup: Instructions = ()) -> BufferStore:
        return BufferStore(run.width * self.size, data, offset, DESCRIPTOR, 0, run.row * self.size, setup)

    def spell_stores(self, stores: Sequence[BufferLoad]) -> list[Item]:
        template, hint = template_name("store", self.context.tags[1]), self.context.cache_bits[1]
        return _spelled(self.context.templates, template, self.name, hint, stores=tuple(stores))

    def _point(self, runs: list[Run]) -> Instructions:
        code, output, ld = Code(), self.context.output, symbol(self.tensor.ld)
        self.context.placement.point(code, self.tensor)
        if output.subtile_tiles < output.tiles[0]:
            memory.add_offset(code, DESCRIPTOR, DESCRIPTOR, symbol(scalars.SUBTILE_ROW) * self.size)
        code.assign(DESCRIPTOR[2], self.context.placement.reached(code) * ld, "the columns that exist")
        self.lane_offsets(code, runs)
        return code.finish()

    def _load_runs(self, runs: list[Run], into: Register) -> list[Item]:
        widening, per_word = list[Instruction](), 32 // self.element.bits
        for run in runs:
            landing = self.context.part(into, run)
            for at in reversed(range(run.width) if per_word > 1 else ()):
                word, item = divmod(at, per_word)
                widening += widen(self.context.target.arch, self.element, landing[at], landing[word], item)
        template, loads = template_name("load", self.context.tags[0]), self._masked(BufferLoad, runs, into)
        hint = self.context.cache_bits[0]
        spelled = _spelled(self.context.templates, template, self.name, hint, loads=tuple(loads))
        return [*spelled, await_(into.mask), *self._swaps(runs, into), *widening]

    def _masked(self, kind: type[BufferLoad], runs: list[Run], data: Register) -> list[BufferLoad]:
        """List the runs' accesses, each out of range in the lanes where it does not exist whole."""
        context = self.context
        ends = (
            (context.lane_row(x.lane_swapped), x.row + x.width, context.offsets[x.lane_swapped]) for x in runs
        )
        return [
            kind(*self.store_of(run, self.packed(data, run), offset, setup))
            for run, (setup, (offset,)) in zip(runs, _masked_offsets(*ends), strict=True)
        ]

    def _test_rows(self, bits: int) -> Instruction:
        return op.s_and_b32(scalars.SCALAR_TEMPORARIES[0], SUBTILE_ROWS, bits)

    def _store_partial_runs(self, data: Register, offsets: Register) -> Items:
        """Runs start at multiples of their width, so the row count's bits say which stores to make."""
        runs, context, code = [run for run in self.runs if run.width > 1], self.context, Code()
        if not runs:
            return ()
        off = code.vector(symbol(scalars.LANE_OFF))
        for run in runs:
            partial_row = symbol(SUBTILE_ROWS) // run.width * run.width - run.row
            code.emit("v_cmp_eq_u32", VCC, partial_row, context.lane_row(run.lane_swapped))
            code.emit("v_cndmask_b32", offsets[run.first], off, context.offsets[run.lane_swapped], VCC)
        items: list[Item] = [*code.finish()]
        for width in max(runs, key=lambda run: run.width).edge_widths():
            stores = self._store_parts([run for run in runs if run.width > width], width, data, offsets)
            items += skipped_if([self._test_rows(width)], 0, f"no_{width}_left", stores)
        return skipped_if([self._test_rows(self._widest - 1)], 0, "stored", items)

    def _store_parts(self, runs: list[Run], width: int, subtile: Register, offsets: Register) -> list[Item]:
        """Store each run's next `width` elements, and move the rest down to take their place."""
        size, stores, moves = width * self.size, [], list[Instruction]()
        for run in runs:
            data, offset, count = self.packed(subtile, run), offsets[run.first], memory.dwords(size)
            stores.append(self.store_of(run._replace(width=width), data.part(0, count), offset, tuple(moves)))
            moves = [op.v_add_u32(offset, size, offset)] if width > 1 else []
            if moves and size < 4:
                moves.append(op.v_lshrrev_b32(data[0], 8 * size, data[0]))
            elif moves:
                moves += (op.v_mov_b32(data[word], data[count + word]) for word in range(count))
        return [*self.spell_stores(stores), *moves]


@memo.per_piece
def _masked_offsets(*runs: tuple[Value, int, Register]) -> list[tuple[Instructions, list[Any]]]:
    """Mask each run's offset, given the lane's first row and the row after the run."""
    code = Code()
    for lane_row, end, offset in runs:
        left = symbol(code.vector(symbol(SUBTILE_ROWS) - lane_row))
        code.hole(memory.off_if_negative(code, left - end, offset))
    return code.finish_holes()


@memo.per_piece
def _spelled(
    templates: Templates, template: str, name: str, hint: str, **accesses: Sequence[BufferLoad]
) -> list[Item]:
    return templates.render(template, matrix=name.upper(), hint=hint, **accesses)


matrix_of = memo.per_piece(Matrix)  # kernels that differ only in other operations share its code
