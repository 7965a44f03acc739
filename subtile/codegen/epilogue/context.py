"""A subtile of results in registers, and where in D each of them belongs.

A value's row is `WAVE_ROW + SUBTILE_ROW + lane_row + run.row` and its place in the run. Its column is
`WAVE_COLUMN + SUBTILE_COLUMN + lane_column`, the same for all of a lane's subtile.
"""

from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions, Place
from subtile.codegen.epilogue.arithmetic import ARITHMETIC
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.rows import rows_of
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.symbolic import symbol
from subtile.codegen.templating import Templates
from subtile.geometry.arithmetic import log2
from subtile.geometry.output import Output, Run
from subtile.geometry.register_map import Region
from subtile.geometry.vectors import StagedVectors
from subtile.isa import Instruction, Label, Register, await_, op, v
from subtile.isa.registers import lds_read
from subtile.target import Element, Target

_NO_ROW = 1 << 10  # past the rows of any subtile


class ContextPlan(NamedTuple):
    target: Target
    sums: Element
    working: Element  # the type of the epilogue's arithmetic
    output: Output
    waves: tuple[int, int, int]
    values: Register  # of each half
    incoming: Register  # as many again, for any operation to use
    addresses: Register
    vectors: StagedVectors
    own: tuple[Region, ...]  # of the vectors and the operations
    m: Register
    scatter: tuple[Register, Register] | None  # with N, where indices may place the columns
    templates: Templates
    tags: tuple[str, str]  # of the loads and of the stores
    cache_bits: tuple[str, ...]  # likewise


class EpilogueContext:
    def __init__(self, plan: ContextPlan, half: int = 0) -> None:
        self._plan, self.half, count = plan, half, plan.incoming.count
        self.target, self.output, self.runs = plan.target, plan.output, plan.output.own_runs
        self.all_values, self.values = plan.values, plan.values.part(half * count, count)
        self.incoming, self.templates, self.tags = plan.incoming, plan.templates, plan.tags
        self.cache_bits = plan.cache_bits
        # Waves that only helped along K count as lying past the tile's last column, so they store nothing.
        self.waves = plan.waves[0], plan.waves[1] * plan.waves[2]
        self.sums, self.arithmetic = ARITHMETIC[plan.sums.name], ARITHMETIC[plan.working.name]
        self.vectors, self.threads = plan.vectors, prod(plan.waves) * plan.target.wave_size
        self.registers = {region.name: v(region.first, region.length) for region in plan.own}
        self.rows = rows_of(self.tile, is_indexed=bool(plan.scatter))
        self.lane = memory.lane(plan.target.wave_size)
        # Each pair has a register for plain runs, and one for lane-swapped runs.
        self._lane_rows, self.offsets = plan.addresses.part(0, 2), plan.addresses.part(2, 2)
        self._lane_column = plan.addresses[4]
        self.placement = (
            ScatteredColumns(self, *plan.scatter, plan.addresses[5]) if plan.scatter else Columns(self)
        )

    @cached_property
    def halves(self) -> list["EpilogueContext"]:
        """The contexts of a gated product's halves, M rows apart. Any other product has only this one."""
        return [self, *(EpilogueContext(self._plan, half) for half in range(1, self.output.halves))]

    def held(self, name: str) -> Register:
        """Give a parameter's register for each value. Those of a vector along M have its items."""
        return self.registers[f"{name}_values"].part(self.half * self.values.count, self.values.count)

    def item(self, name: str) -> Register:
        """Give the register with a single value, or with a vector's item for this lane's column."""
        return self.registers[f"{name}_item"]

    def each(self, subtile: Register) -> list[Register]:
        """Split a subtile's registers into those of each value."""
        words = self.output.mma.item_registers
        return [subtile.part(first, words) for first in range(0, subtile.count, words)]

    def part(self, subtile: Register, run: Run) -> Register:
        words = self.output.mma.item_registers
        return subtile.part(run.first * words, run.width * words)

    @property
    def first_row(self) -> Any:
        return symbol(scalars.WAVE_ROW) + symbol(scalars.SUBTILE_ROW) + symbol(self._plan.m) * self.half

    @property
    def tile(self) -> list[int]:
        return [side * count for side, count in zip(self.output.wave_shape, self._plan.waves, strict=False)]

    @property
    def owners(self) -> int:
        """The threads that have results. They are the workgroup's first."""
        return self._plan.waves[0] * self._plan.waves[1] * self.target.wave_size

    @property
    def band_rows(self) -> int:
        """The rows that a whole subtile lies in."""
        return self.output.subtile_tiles * self.output.mma.shape[0]

    @property
    def singles(self) -> list[Run]:
        """A run of one for each value."""
        return [single for run in self.runs for single in run.cut(1)]

    @property
    def first_column(self) -> Any:
        return symbol(scalars.WAVE_COLUMN) + symbol(scalars.SUBTILE_COLUMN)

    def lane_row(self, lane_swapped: bool = False) -> Any:
        return symbol(self._lane_rows[lane_swapped], 1 << 16)

    @property
    def lane_column(self) -> Any:
        return symbol(self._lane_column, self.output.lane_columns)

    def columns(self, code: Code) -> Any:
        """Count the subtile's columns that exist."""
        left = symbol(scalars.COLUMNS_LEFT) - symbol(scalars.SUBTILE_COLUMN)
        return memory.clamp(code, left, self.output.lane_columns)

    def row_mask(self, code: Code, run: Run) -> Place:
        """Compute all ones in the lanes where a value's row exists, and 0 in the others."""
        left = code.vector(symbol(scalars.SUBTILE_ROWS) - self.lane_row())
        return code.compute("v_ashrrev_i32", 31, code.compute("v_sub_u32", run.row, left))

    def clear_missing_rows(self, subtile: Register, label: str) -> Items:
        code, is_whole = Code(), op.s_cmp_eq_u32(scalars.SUBTILE_ROWS, self.band_rows)
        for run, value in zip(self.singles, subtile, strict=True):
            code.emit("v_and_b32", value, self.row_mask(code, run), value)
        return skipped_if([is_whole], 1, label, code.finish())

    def lane_distances(self, axis: int) -> list[int]:
        """List the bits of a lane's number that move its results along M (axis 0) or N."""
        bits = (1 << bit for bit in range(log2(self.target.wave_size)))
        return [bit for bit in bits if self.output.lane_position(bit)[axis]]

    @cached_property
    def find_wave(self) -> Instructions:
        """Compute the wave's origin and remaining extent, which may be negative."""
        code = Code()
        places = (scalars.WAVE_ROW, scalars.ROWS_LEFT), (scalars.WAVE_COLUMN, scalars.COLUMNS_LEFT)
        for axis, ((first, left), what) in enumerate(zip(places, ("row", "column"), strict=True)):
            tile = scalars.OPERANDS[axis]
            along = memory.wave_along(self.waves, axis) * self.output.wave_shape[axis]
            code.assign(first, symbol(tile.first_row) + along, f"the wave's first {what}")
            code.assign(left, symbol(tile.rows) - along)
        summed = self.output.mma.summed_lanes
        for lane_swapped in sorted({False, *(run.lane_swapped for run in self.output.runs)}):
            row, column = self.output.lane_position(self.lane, lane_swapped)
            repeats = self.lane // summed[0] if summed else 0  # after `gather`, the first lanes hold it all
            code.assign(self._lane_rows[lane_swapped], row + repeats * _NO_ROW, "this lane's first row")
        code.assign(self._lane_column, column, "this lane's column")
        if address := self.registers.get("column_in_lds"):
            code.assign(address, (self.origin_in_tile(1) + self.lane_column) * 4)
        return (*code.finish(), memory.set_format(scalars.DESCRIPTOR, self.target.arch))

    def origin_in_tile(self, axis: int) -> Any:
        return memory.wave_along(self._plan.waves, axis) * self.output.wave_shape[axis]

    def read_columns(self, column: int) -> Instructions:
        """Read the vectors' items for a subtile's columns from LDS."""
        return tuple(
            op.ds_read_b32(
                self.item(each.parameter.name),
                self.registers["column_in_lds"],
                mods=memory.ds_offset(each.lds_offset + 4 * column),
                lds=lds_read(0),
            )
            for each in self.vectors.members
            if each.has_columns
        )

    @cached_property
    def read_rows(self) -> Instructions:
        """Read the vectors' items for a band of rows from LDS."""
        if not any(each.has_rows for each in self.vectors.members):
            return ()
        code, wanted = Code(), 0
        row = self.origin_in_tile(0) + symbol(scalars.SUBTILE_ROW) + self.output.lane_position(self.lane)[0]
        address = code.vector(row * 4)
        for each in (each for each in self.vectors.members if each.has_rows):
            held = self.halves[each.half].held(each.parameter.name)
            for run in (piece for whole in self.runs for piece in whole.cut(4)):
                read, offset = memory.ds_read(4 * run.width), memory.ds_offset(each.lds_offset + 4 * run.row)
                code.emit(read, self.part(held, run), address, mods=offset, lds=lds_read(0))
            wanted |= held.mask
        return *code.finish(), await_(wanted)

    def skip_missing(self, following: Label, end: Label) -> Instructions:
        """Branch if no result of the subtile exists: to `end` if none of a later subtile does either."""
        return (
            op.s_cmp_le_i32(scalars.ROWS_LEFT, scalars.SUBTILE_ROW, note="is it past the last row?"),
            op.s_cbranch_scc1(end),
            op.s_cmp_le_i32(scalars.COLUMNS_LEFT, 0, note="is the whole wave past the last column?"),
            op.s_cbranch_scc1(end),
            *self.skip_missing_columns(following),
        )

    def skip_missing_columns(self, following: Label) -> Instructions:
        test = op.s_cmp_le_i32(
            scalars.COLUMNS_LEFT, scalars.SUBTILE_COLUMN, note="is it past the last column?"
        )
        return test, op.s_cbranch_scc1(following)

    @cached_property
    def find_rows(self) -> Instructions:
        code = Code()
        rows = memory.clamp(code, symbol(scalars.ROWS_LEFT) - symbol(scalars.SUBTILE_ROW), self.band_rows)
        code.assign(scalars.SUBTILE_ROWS, rows, "the subtile's rows that exist")
        return code.finish()

    @cached_property
    def gather(self) -> Instructions:
        """Add up the parts of each sum, where several lanes hold them."""
        return tuple(instruction for half in self.halves for instruction in half._gather_half())

    def _gather_half(self) -> Instructions:
        instructions: list[Instruction] = []
        partner, own, others = scalars.VECTOR_TEMPORARIES[0], self.each(self.values), self.each(self.incoming)
        for distance in self.output.mma.summed_lanes:
            code = Code()
            code.assign(partner, (self.lane ^ distance) * 4, f"add the sums of the lane {distance} away")
            instructions += code.finish()
            instructions += map(op.ds_bpermute_b32, self.incoming, [partner] * self.values.count, self.values)
            instructions += (await_(self.incoming.mask), *map(op[self.sums.add], own, own, others))
        return tuple(instructions)

    def swap_lanes(self, registers: Register) -> list[Instruction]:
        half, swap = registers.count // 2, op[f"v_permlane{self.output.mma.shape[0]}_swap_b32"]
        return [swap(registers[at], registers[half + at]) for at in range(half)]


class Columns:
    """Where a subtile's columns lie in the matrices like D. Here they are in order."""

    in_order = True

    def __init__(self, context: EpilogueContext) -> None:
        self.context = context

    def move_to_wave(self, code: Code, tensor: TensorRegisters) -> None:
        pointer, ld, _ = tensor
        memory.add_product(code, pointer, pointer, symbol(scalars.WAVE_COLUMN), symbol(ld))

    def find(self) -> Items:
        """Locate the subtile's columns, before any matrix is touched."""
        return ()

    def point(self, code: Code, tensor: TensorRegisters) -> None:
        """Start the descriptor at the first column that it reaches."""
        pointer, ld, _ = tensor
        memory.add_product(code, DESCRIPTOR, pointer, symbol(scalars.SUBTILE_COLUMN), symbol(ld))

    def reached(self, code: Code) -> Any:
        return self.context.columns(code)

    @property
    def of_lane(self) -> Any:
        """The lane's column among those. It is past the last if the lane's column does not exist."""
        return self.context.lane_column


class ScatteredColumns(Columns):
    """A descriptor reaches the whole matrix. A column whose index is out of range counts as missing."""

    in_order = False

    def __init__(self, context: EpilogueContext, scatter: Register, n: Register, index: Register) -> None:
        super().__init__(context)
        self._scatter, self._n, self._index = scatter, n, index

    def move_to_wave(self, code: Code, tensor: TensorRegisters) -> None:
        pass

    def find(self) -> Items:
        context, index, own, limit = self.context, self._index, Code(), Code()
        own.assign(index, context.first_column + context.lane_column, "unless the column has an index")
        margin = context.columns(limit) - 1 - context.lane_column
        limit.emit("v_min_u32", index, self._n, memory.off_if_negative(limit, margin, index))
        given, take = op.s_cmp_lg_u64(self._scatter, 0), op.v_mov_b32(index, context.item("scatter"))
        return *own.finish(), *skipped_if([given], 0, "not_scattered", [take]), *limit.finish()

    def point(self, code: Code, tensor: TensorRegisters) -> None:
        code.emit("s_mov_b64", DESCRIPTOR.part(0, 2), tensor.pointer)

    def reached(self, code: Code) -> Any:
        return symbol(self._n)

    @property
    def of_lane(self) -> Any:
        return symbol(self._index)
