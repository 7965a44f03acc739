"""A matrix shaped like D: the loads and stores of one portion of it.

The descriptor starts at the portion and ends with the last column that exists. Rows are masked lane by lane.
"""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, widen
from subtile.codegen.epilogue.frame import Frame
from subtile.codegen.labels import Items, scoped, skipped_if
from subtile.codegen.scalars import DESCRIPTOR, PORTION_ROWS
from subtile.codegen.symbolic import symbol
from subtile.geometry.arithmetic import LANE_BYTES
from subtile.geometry.output import Run
from subtile.isa import VCC, Instruction, Item, Label, Register, await_, op
from subtile.target import Element


class Matrix:
    def __init__(self, name: str, frame: Frame, tensor: TensorRegisters, element: Element) -> None:
        self.name, self.frame, self.tensor, self.element = name, frame, tensor, element
        self.size = element.bits // 8
        self.runs = [piece for run in frame.runs for piece in run.cut(LANE_BYTES // self.size)]
        self._widest = max(run.width for run in self.runs)
        self.load = cache(self._load)

    @cached_property
    def move_to_wave(self) -> Instructions:
        code, pointer = Code(), self.tensor.pointer
        memory.move_to_batch(code, self.tensor, self.element.bits)
        memory.ld_to_bytes(code, self.tensor, self.element.bits)
        self.frame.placement.move_to_wave(code, self.tensor)
        memory.add_product(code, pointer, pointer, symbol(scalars.WAVE_ROW), self.size)
        return code.finish()

    def open_if_given(self) -> Instructions:
        """`move_to_wave`, for a pointer that may be null. A leading dimension of 0 then says so."""
        pointer, ld, _ = self.tensor
        return op.s_cmp_eq_u64(pointer, 0), op.s_cselect_b32(ld, 0, ld), *self.move_to_wave

    def if_given(self, body: Iterable[Item]) -> Items:
        return skipped_if([op.s_cmp_lg_u32(self.tensor.ld, 0)], 0, f"no_{self.name}", body)

    def store_copy(self, scratch: Register) -> Items:
        """Stores the values, and leaves them as they are."""
        frame = self.frame
        return *map(op.v_mov_b32, frame.incoming, frame.values), *self.store(frame.incoming, scratch)

    def lane_offsets(self, code: Code) -> None:
        frame = self.frame
        for traded in frame.kinds:
            offset = frame.placement.of_lane * symbol(self.tensor.ld) + frame.lane_row(traded) * self.size
            code.assign(frame.offsets[traded], offset, f"this lane's place in {self.name}")

    def _load(self, into: Register) -> Items:
        """Widened. Runs load whole unless the matrix ends within one. What does not exist loads as 0."""
        whole = self._load_runs(self.runs, into)
        if self._widest == 1:
            return (*self._point(), *whole)
        ragged, loaded = Label("ragged"), Label("loaded")
        singles = self._load_runs([piece for run in self.runs for piece in run.cut(1)], into)
        choice = self._test_rows(self._widest - 1), op.s_cbranch_scc1(ragged)
        items: Items = *self._point(), *choice, *whole, op.s_branch(loaded), ragged, *singles, loaded
        return scoped(self.name.lower(), items)

    @cached_property
    def store_values(self) -> Items:
        return self.store(self.frame.values, self.frame.incoming)

    def store(self, data: Register, scratch: Register) -> Items:
        """It overwrites both, which are each a portion's registers."""
        code, frame = Code(), self.frame
        for run in self.runs:
            operands = self.packed(data, run), self._masked(code, run), DESCRIPTOR, 0
            code.emit(memory.buffer_store(run.width * self.size), *operands, mods=self.offen(run))
        converts = narrow(frame.target, self.element, [frame.part(data, run) for run in self.runs])
        partial = scoped(self.name.lower(), self._store_partial_runs(data, scratch))
        return (*self._point(), *converts, *code.finish(), *partial)

    def packed(self, data: Register, run: Run) -> Register:
        return self.frame.part(data, run).part(0, memory.dwords(run.width * self.size))

    def offen(self, run: Run) -> str:
        return memory.offen(run.row * self.size)

    def _point(self) -> Instructions:
        code, output, ld = Code(), self.frame.output, symbol(self.tensor.ld)
        self.frame.placement.point(code, self.tensor)
        if output.portion_tiles < output.tiles[0]:
            memory.add_offset(code, DESCRIPTOR, DESCRIPTOR, symbol(scalars.PORTION_ROW) * self.size)
        code.assign(DESCRIPTOR[2], self.frame.placement.reached(code) * ld, "the columns that exist")
        self.lane_offsets(code)
        return code.finish()

    def _load_runs(self, runs: list[Run], into: Register) -> list[Instruction]:
        code, widening, per_word = Code(), list[Instruction](), 32 // self.element.bits
        for run in runs:
            operands = self.packed(into, run), self._masked(code, run), DESCRIPTOR, 0
            code.emit(memory.buffer_load(run.width * self.size), *operands, mods=self.offen(run))
            landing = self.frame.part(into, run)
            for at in reversed(range(run.width) if per_word > 1 else ()):
                widening += widen(
                    self.frame.target.arch, self.element, landing[at], landing[at // per_word], at % per_word
                )
        return [*code.finish(), await_(into.mask), *widening]

    def _masked(self, code: Code, run: Run) -> Any:
        left = symbol(code.vector(symbol(PORTION_ROWS) - self.frame.lane_row(run.traded)))
        return memory.off_if_negative(code, left - run.row - run.width, self.frame.offsets[run.traded])

    def _test_rows(self, bits: int) -> Instruction:
        return op.s_and_b32(scalars.SCALAR_TEMPORARIES[0], PORTION_ROWS, bits)

    def _store_partial_runs(self, data: Register, offsets: Register) -> Items:
        """Runs start at multiples of their width, so the row count's bits say which stores to make."""
        runs, frame, code = [run for run in self.runs if run.width > 1], self.frame, Code()
        if not runs:
            return ()
        off = code.vector(symbol(scalars.LANE_OFF))
        for run in runs:
            partial_row = symbol(PORTION_ROWS) // run.width * run.width - run.row
            code.emit("v_cmp_eq_u32", VCC, partial_row, frame.lane_row(run.traded))
            code.emit("v_cndmask_b32", offsets[run.first], off, frame.offsets[run.traded], VCC)
        items: list[Item] = [*code.finish()]
        for width in max(runs, key=lambda run: run.width).edge_widths():
            longer = [run for run in runs if run.width > width]
            stores = [
                each for run in longer for each in self._store_part(run, width, data, offsets[run.first])
            ]
            items += skipped_if([self._test_rows(width)], 0, f"no_{width}_left", stores)
        return skipped_if([self._test_rows(self._widest - 1)], 0, "stored", items)

    def _store_part(self, run: Run, width: int, portion: Register, offset: Register) -> list[Instruction]:
        """Stores the run's next `width` elements, and moves the rest down to take their place."""
        size, data = width * self.size, self.packed(portion, run)
        count = memory.dwords(size)
        store = op[memory.buffer_store(size)](
            data.part(0, count), offset, DESCRIPTOR, 0, mods=self.offen(run)
        )
        if width == 1:
            return [store]
        if size < 4:
            moves = [op.v_lshrrev_b32(data[0], 8 * size, data[0])]
        else:
            moves = [op.v_mov_b32(data[word], data[count + word]) for word in range(count)]
        return [store, op.v_add_u32(offset, size, offset), *moves]


matrix_of = memo.per_piece(Matrix)  # kernels that differ only in other operations share its code
