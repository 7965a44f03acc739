"""Loads straight into the multiplier's registers: pre-tiled operands, and scales."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.accesses import BufferLoad
from subtile.codegen.symbolic import Value, constant_part, symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry.direct_read import DirectRead, Fetch
from subtile.geometry.global_read import MAX_LOAD_OFFSET
from subtile.geometry.operand import OperandPath
from subtile.isa import Instruction, Register, v


class DirectSource(NamedTuple):
    operand: OperandPath
    read: DirectRead
    tensor: TensorRegisters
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
            row, k = self.read.lane_position(wave, self._lane, first)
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

    def leave_load(self, code: Code, fetch: Fetch, tile: Register, first: int, guarded: bool) -> None:
        """Leaves a hole with the operands of a `BufferLoad`."""
        k = self.first_k(tile) + fetch.k
        position = self.read.byte_in_group(0, k) + fetch.byte
        immediate = constant_part(position) % (MAX_LOAD_OFFSET + 1)
        offset: Any = v(self.offsets + fetch.row)
        if guarded:
            offset = memory.off_if_negative(code, self.margin(k), offset)
        data = v(first + fetch.register, memory.dwords(fetch.width))
        code.hole(fetch.width, data, offset, self.descriptor, position - immediate, immediate)

    def first_k(self, tile: Register) -> Any:
        return symbol(tile, SIZE_LIMIT // self.operand.tile_k) * self.operand.tile_k

    def margin(self, k: Value) -> Value:
        """Below 0 in lanes whose part of the step at `k` lies past the end of K."""
        margin: Value = symbol(scalars.K_END) - 1 - k - self.read.lanes.k(self._lane)
        return margin

    @property
    def _lane(self) -> Any:
        return memory.lane(self.operand.arch.wave_size)

    @property
    def _name(self) -> str:
        return self.operand.name.upper() + ("'s scales" if self.read.is_scale else "")


def tile_loads(
    sources: Sequence[tuple[DirectSource, int]], tile: Register, guarded: bool
) -> list[tuple[DirectSource, BufferLoad]]:
    """Every source's loads for one tile of K, earliest K first, into the registers paired with it."""
    by_k: dict[int, tuple[Code, list[DirectSource]]] = {}
    for source, first in sources:
        for fetch in source.read.fetches():
            code, owners = by_k.setdefault(fetch.k, (Code(), []))
            source.leave_load(code, fetch, tile, first, guarded)
            owners.append(source)
    return [
        (source, BufferLoad(*operands)._replace(setup=setup))
        for code, owners in (by_k[k] for k in sorted(by_k))
        for source, (setup, operands) in zip(owners, code.finish_holes(), strict=True)
    ]
