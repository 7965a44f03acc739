"""Loads straight into the multiplier's registers: a pre-tiled B, and MX scales."""

from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.memory import LANE
from subtile.codegen.scalars import Tensor
from subtile.codegen.symbolic import Value, constant_part, symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry.direct_read import DirectRead, Fetch
from subtile.geometry.global_read import MAX_LOAD_OFFSET
from subtile.geometry.operand import Operand
from subtile.isa import Instruction, Register, v


class DirectSource(NamedTuple):
    operand: Operand
    read: DirectRead
    tensor: Tensor
    offsets: int

    @property
    def descriptor(self) -> Register:
        own = scalars.OPERANDS[self.operand.axis]
        return own.scale_descriptor if self.read.is_scale else own.descriptor

    @property
    def _rows_before(self) -> Any:
        """Rows of the tile's first group that belong to an earlier tile."""
        if self.operand.rows % self.read.group_rows == 0:
            return 0
        return symbol(scalars.OPERANDS[self.operand.axis].first_row) % self.read.group_rows

    def addresses(self) -> Instructions:
        """The descriptor's base, which never moves, and an offset for each row of tiles."""
        code, ld, group = Code(), symbol(self.tensor.ld), self.read.group_rows
        first_row = symbol(scalars.OPERANDS[self.operand.axis].first_row) - self._rows_before
        memory.add_product(code, self.descriptor, self.tensor.pointer, first_row, ld)
        wave = memory.wave_along(self.operand.waves, self.operand.axis)
        instructions: list[Instruction] = [*code.finish()]
        period = max(1, group // (self.read.lanes.rows * self.read.packing[0]))
        for first in range(min(period, self.read.row_offsets)):
            code = Code()
            row, k = self.read.lane_position(wave, LANE, first)
            row += self._rows_before
            offset = row // group * group * ld + self.read.byte_in_group(row % group, k)
            code.assign(v(self.offsets + first), offset, f"where this lane reads {self._name}")
            for index in range(first + period, self.read.row_offsets, period):
                code.emit("v_add_u32", v(self.offsets + index), ld * group, v(self.offsets + index - period))
            instructions += code.finish()
        return tuple(instructions)

    def open(self, code: Code) -> None:
        rows = symbol(scalars.OPERANDS[self.operand.axis].rows, self.operand.rows + 1) + self._rows_before
        group = self.read.group_rows
        code.assign(self.descriptor[2], (rows + group - 1) // group * group * symbol(self.tensor.ld))

    def load(self, code: Code, fetch: Fetch, tile: Register, first: int, guarded: bool) -> None:
        k = self._first_k(tile) + fetch.k
        position = self.read.byte_in_group(0, k) + fetch.byte
        immediate = constant_part(position) % (MAX_LOAD_OFFSET + 1)
        offset: Any = v(self.offsets + fetch.row)
        if guarded:
            offset = memory.off_if_negative(code, self._margin(k), offset)
        data = v(first + fetch.register, memory.dwords(fetch.width))
        operands = data, offset, self.descriptor, position - immediate
        code.emit(memory.buffer_load(fetch.width), *operands, mods=memory.offen(immediate), note=self._name)

    def clear_padding(self, code: Code, fetch: Fetch, first: int) -> None:
        """A scale past the end of K may be NaN, which zero data would not cancel."""
        if self.read.packing[1] == 1:
            return
        second_step = self._first_k(scalars.K_TILE) + fetch.k + self.read.lanes.step_k
        missing = code.compute("v_ashrrev_i32", 31, self._margin(second_step))
        dropped = code.compute("v_lshlrev_b32", 16, missing)
        code.emit("v_bfi_b32", v(first + fetch.register), dropped, 0, v(first + fetch.register))

    def _first_k(self, tile: Register) -> Any:
        return symbol(tile, SIZE_LIMIT // self.operand.tile_k) * self.operand.tile_k

    def _margin(self, k: Value) -> Value:
        margin: Value = symbol(scalars.K_END) - 1 - k - self.read.lanes.k(LANE)
        return margin

    @property
    def _name(self) -> str:
        return self.operand.name.upper() + ("'s scales" if self.read.is_scale else "")


def load_tile(sources: list[tuple[DirectSource, int]], tile: Register, guarded: bool) -> Instructions:
    """Every source's loads for one tile of K, earliest K first, into the registers paired with it."""
    by_k: dict[int, Code] = {}
    for source, first in sources:
        for fetch in source.read.fetches():
            source.load(by_k.setdefault(fetch.k, Code()), fetch, tile, first, guarded)
    return tuple(instruction for k in sorted(by_k) for instruction in by_k[k].finish())
