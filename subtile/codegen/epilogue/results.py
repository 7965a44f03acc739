"""C and D: their descriptors, a lane's offsets, and the loads and stores of one batch.

A descriptor starts at the batch and ends with the last column that exists. Rows are masked lane by lane.
"""

from functools import cached_property
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, widen
from subtile.codegen.memory import LANE
from subtile.codegen.scalars import Tensor
from subtile.codegen.symbolic import symbol
from subtile.geometry.output import Output, Run
from subtile.isa import VCC, Instruction, Item, Label, Register, await_, op, v
from subtile.target import Element, Target

ROWS, COLUMNS = (operand.rows for operand in scalars.OPERANDS)  # from here on, the wave's
# Places among the address registers. The first three are pairs: for plain runs, and for traded ones.
_LANE_ROWS, _D_OFFSETS, _C_OFFSETS, _FACTOR = 0, 2, 4, 6


class ResultPlan(NamedTuple):
    target: Target
    element: Element
    integer_sums: bool
    output: Output
    waves: tuple[int, int]
    sizes: tuple[Register, Register]
    d: Tensor
    c: Tensor
    values: Register
    incoming: Register
    addresses: Register


class Results:
    def __init__(self, plan: ResultPlan) -> None:
        self.plan, self._output, self._bytes = plan, plan.output, plan.element.bits // 8
        self.runs, self.values = plan.output.runs, plan.values
        self.factor, self.in_integers = plan.addresses[_FACTOR], plan.element.is_integer
        self._widest = max(run.width for run in self.runs)
        self._kinds = sorted({run.traded for run in self.runs})

    def lane_row(self, traded: bool) -> Any:
        return symbol(self.plan.addresses[_LANE_ROWS + traded], 1 << 16)

    def d_offset(self, run: Run) -> Register:
        return self.plan.addresses[_D_OFFSETS + run.traded]

    @property
    def lane_column(self) -> Any:
        return self._output.lane_position(LANE)[1]

    @cached_property
    def move_to_wave(self) -> Instructions:
        plan, instructions = self.plan, list[Instruction]()
        code, origin = Code(), (scalars.WAVE_ROW, scalars.WAVE_COLUMN)
        for axis, first in enumerate(origin):
            along = memory.wave_along(plan.waves, axis) * self._output.wave_shape[axis]
            code.assign(
                first,
                symbol(scalars.OPERANDS[axis].first_row) + along,
                f"the wave's first {('row', 'column')[axis]}",
            )
        instructions += code.finish()
        for tensor in (plan.d, plan.c):
            code = Code()
            memory.move_to_batch(code, tensor, plan.element.bits)
            memory.ld_to_bytes(code, tensor, plan.element.bits)
            memory.add_product(code, tensor.pointer, tensor.pointer, symbol(origin[1]), symbol(tensor.ld))
            memory.add_product(code, tensor.pointer, tensor.pointer, symbol(origin[0]), self._bytes)
            instructions += code.finish()
        return tuple(instructions)

    @cached_property
    def measure(self) -> Instructions:
        """What is left of the matrix from the wave's corner on, which may be less than nothing."""
        code = Code()
        code.assign(ROWS, symbol(self.plan.sizes[0]) - symbol(scalars.WAVE_ROW))
        code.assign(COLUMNS, symbol(self.plan.sizes[1]) - symbol(scalars.WAVE_COLUMN))
        return (
            *code.finish(),
            memory.set_format(scalars.D_DESCRIPTOR),
            *self._lane_offsets(self.plan.d, _D_OFFSETS),
        )

    @cached_property
    def prepare_batches(self) -> Instructions:
        code = Code()
        for traded in self._kinds:
            code.assign(
                self.plan.addresses[_LANE_ROWS + traded],
                self._output.lane_position(LANE, traded)[0],
                "this lane's first row",
            )
        formats = memory.set_format(scalars.C_DESCRIPTOR), memory.set_format(scalars.VECTOR_DESCRIPTOR)
        return (*code.finish(), *formats, *self._lane_offsets(self.plan.c, _C_OFFSETS))

    @cached_property
    def gather(self) -> Instructions:
        """Brings each run's values into one lane."""
        instructions: list[Instruction] = []
        if self._output.mma.splits_k_over_lanes:
            partner = scalars.VECTOR_TEMPORARIES[0]
            add = op.v_add_u32 if self.plan.integer_sums else op.v_add_f32
            for distance in (4, 8, 16, 32):
                code = Code()
                code.assign(partner, (LANE ^ distance) * 4, f"add the sums of the lane {distance} away")
                pairs = list(zip(self.values, self.plan.incoming, strict=True))
                instructions += (
                    *code.finish(),
                    *(op.ds_bpermute_b32(other, partner, own) for own, other in pairs),
                )
                instructions += (
                    await_(self.plan.incoming.mask),
                    *(add(own, own, other) for own, other in pairs),
                )
        for run in self.runs:
            instructions += self.trade(self.registers(run)) if run.traded else ()
        return tuple(instructions)

    @cached_property
    def find_rows(self) -> Instructions:
        code, band = Code(), self._output.batch_tiles * self._output.mma.shape[0]
        rows = memory.clamp(code, symbol(ROWS) - symbol(scalars.BATCH_ROW), band)
        code.assign(scalars.BATCH_ROWS, rows, "the batch's rows that exist")
        return code.finish()

    def columns_left(self, code: Code) -> Any:
        return memory.clamp(code, symbol(COLUMNS) - symbol(scalars.BATCH_COLUMN), self._output.lane_columns)

    @cached_property
    def load_c(self) -> tuple[Item, ...]:
        """Into `incoming`, widened. Runs load whole unless the matrix ends within one."""
        plan, ragged, loaded = self.plan, Label("ragged_c"), Label("c_loaded")
        items: list[Item] = [*self._point(scalars.C_DESCRIPTOR, plan.c)]
        whole = self._load_runs(self.runs)
        if self._widest == 1:
            return (*items, *whole)
        singles = [
            Run(run.first + at, run.row + at, 1, run.traded) for run in self.runs for at in range(run.width)
        ]
        items += (
            op.s_and_b32(scalars.SCALAR_TEMPORARIES[0], scalars.BATCH_ROWS, self._widest - 1),
            op.s_cbranch_scc1(ragged),
        )
        return (*items, *whole, op.s_branch(loaded), ragged, *self._load_runs(singles), loaded)

    def _load_runs(self, runs: list[Run] | tuple[Run, ...]) -> list[Instruction]:
        code, element, widening = Code(), self.plan.element, list[Instruction]()
        for run in runs:
            landing = self.plan.incoming.part(run.first, run.width)
            width = run.width * self._bytes
            operands = (
                landing.part(0, memory.dwords(width)),
                self._masked(code, run, _C_OFFSETS),
                scalars.C_DESCRIPTOR,
                0,
            )
            code.emit(memory.buffer_load(width), *operands, mods=memory.offen(run.row * self._bytes))
            for at in reversed(range(run.width)):
                word, item = divmod(at, 32 // element.bits)
                widening += widen(element, landing[at], landing[word], item)
        return [*code.finish(), await_(self.plan.incoming.mask), *widening]

    @cached_property
    def store(self) -> tuple[Item, ...]:
        plan, code = self.plan, Code()
        for run in self.runs:
            operands = self.packed(run), self._masked(code, run, _D_OFFSETS), scalars.D_DESCRIPTOR, 0
            code.emit(
                memory.buffer_store(run.width * self._bytes),
                *operands,
                mods=memory.offen(run.row * self._bytes),
            )
        converts = narrow(plan.target, plan.element, [self.registers(run) for run in self.runs])
        return (
            *self._point(scalars.D_DESCRIPTOR, plan.d),
            *converts,
            *code.finish(),
            *self._store_partial_runs(),
        )

    def _store_partial_runs(self) -> list[Item]:
        """Runs start at multiples of their width, so the row count's bits say which stores to make."""
        runs = [run for run in self.runs if run.width > 1]
        if not runs:
            return []
        scratch, stored, code = scalars.SCALAR_TEMPORARIES[0], Label("stored"), Code()
        items: list[Item] = [
            op.s_and_b32(scratch, scalars.BATCH_ROWS, self._widest - 1),
            op.s_cbranch_scc0(stored),
        ]
        rows, off = symbol(scalars.BATCH_ROWS), code.vector(symbol(scalars.LANE_OFF))
        for run in runs:
            code.emit("v_cmp_eq_u32", VCC, rows // run.width * run.width - run.row, self.lane_row(run.traded))
            code.emit(
                "v_cndmask_b32",
                self.plan.incoming[run.first],
                off,
                self.d_offset(run),
                VCC,
            )
        items += code.finish()
        for width in max(runs, key=lambda run: run.width).edge_widths():
            skip = Label(f"no_{width}_left")
            items += (op.s_and_b32(scratch, scalars.BATCH_ROWS, width), op.s_cbranch_scc0(skip))
            items += (each for run in runs if run.width > width for each in self._store_part(run, width))
            items.append(skip)
        return [*items, stored]

    def _store_part(self, run: Run, width: int) -> list[Instruction]:
        """Stores the run's next `width` elements, and moves the rest down to take their place."""
        size, data, offset = width * self._bytes, self.packed(run), self.plan.incoming[run.first]
        count, mods = memory.dwords(size), memory.offen(run.row * self._bytes)
        store = op[memory.buffer_store(size)](data.part(0, count), offset, scalars.D_DESCRIPTOR, 0, mods=mods)
        if width == 1:
            return [store]
        if size < 4:
            moves = [op.v_lshrrev_b32(data[0], 8 * size, data[0])]
        else:
            moves = [op.v_mov_b32(data[word], data[count + word]) for word in range(count)]
        return [store, op.v_add_u32(offset, size, offset), *moves]

    def _masked(self, code: Code, run: Run, first_address: int) -> Any:
        left = symbol(code.vector(symbol(scalars.BATCH_ROWS) - self.lane_row(run.traded)))
        return memory.off_if_negative(
            code, left - run.row - run.width, self.plan.addresses[first_address + run.traded]
        )

    def _lane_offsets(self, tensor: Tensor, first_address: int) -> Instructions:
        code = Code()
        for traded in self._kinds:
            row, column = self._output.lane_position(LANE, traded)
            offset, into = (
                column * symbol(tensor.ld) + row * self._bytes,
                self.plan.addresses[first_address + traded],
            )
            if self._output.mma.splits_k_over_lanes:
                memory.off_if_negative(code, 3 - LANE, offset, into)  # after the sum, four lanes hold it all
            else:
                code.assign(into, offset, "where this lane's results go")
        return code.finish()

    def _point(self, descriptor: Register, tensor: Tensor) -> Instructions:
        code = Code()
        memory.add_product(code, descriptor, tensor.pointer, symbol(scalars.BATCH_COLUMN), symbol(tensor.ld))
        if self._output.batch_tiles < self._output.tiles[0]:
            memory.add_offset(code, descriptor, descriptor, symbol(scalars.BATCH_ROW) * self._bytes)
        code.assign(descriptor[2], self.columns_left(code) * symbol(tensor.ld), "the columns that exist")
        return code.finish()

    def trade(self, registers: Register) -> list[Instruction]:
        half, swap = registers.count // 2, op[f"v_permlane{self._output.mma.shape[0]}_swap_b32"]
        return [swap(registers[at], registers[half + at]) for at in range(half)]

    def registers(self, run: Run) -> Register:
        return v(self.values.index + run.first, run.width)

    def packed(self, run: Run) -> Register:
        return self.registers(run).part(0, memory.dwords(run.width * self._bytes))
