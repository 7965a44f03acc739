"""Split-K's workspace. Its order is [output tile][part][portion of results][piece][thread].

That is the order of the registers, so partial sums need no masks and always go 16 bytes at a time if they
can. The reducer has as many threads as a part, and thread i adds up what thread i of each part wrote.
"""

from typing import NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.frame import Frame
from subtile.codegen.memory import THREAD
from subtile.codegen.scalars import DESCRIPTOR, PART_OFFSET, PARTS_LEFT
from subtile.codegen.symbolic import symbol
from subtile.geometry.arithmetic import divisors, power_of_two_factor
from subtile.isa import Item, Label, Register, await_, op, v

REDUCER_REGISTERS = 128  # what even the largest workgroup may have


class PartialSums(NamedTuple):
    workspace: Register
    parts: int
    tile_bytes: int
    threads: int
    frame: Frame
    landing: int  # the reducer's first free register
    registers: int = REDUCER_REGISTERS  # that it may use in all

    @property
    def values(self) -> Register:
        return self.frame.all_values

    @property
    def _width(self) -> int:
        return power_of_two_factor(self.values.count, 4)

    @property
    def parts_in_flight(self) -> int:
        room = min(64, self.registers - self.landing) // (self.values.count + self.values.count % 2)
        return max(count for count in divisors(self.parts) if count <= max(1, room))

    @property
    def reducer_registers(self) -> int:
        return self._landing(self.parts_in_flight - 1).index + self.values.count

    def store(self) -> Instructions:
        code = Code()
        part = symbol(scalars.SPLIT_PART) * (self.tile_bytes // self.parts)
        self._point(code)
        code.assign(PART_OFFSET, part + self._portion_offset)
        self._access(code, memory.buffer_store(4 * self._width), self.values, 0)
        return code.finish()

    def add_up(self) -> tuple[Item, ...]:
        """Part 0 first and the last part last, whatever order they ran in, so results are reproducible."""
        start, again, count = Code(), Label("more_parts"), self.parts_in_flight
        self._point(start)
        start.assign(PART_OFFSET, self._portion_offset)
        start.assign(PARTS_LEFT, self.parts // count - 1)
        items: list[Item] = [*start.finish(), *(op.v_mov_b32(value, 0) for value in self.values), again]
        code, part_bytes = Code(), self.tile_bytes // self.parts
        for part in range(count):
            self._access(
                code,
                memory.buffer_load(4 * self._width),
                self._landing(part),
                part * part_bytes,
            )
        items += code.finish()
        add, totals = op[self.frame.sums.add], self.frame.each(self.values)
        for part in range(count):
            items += (
                await_(self._landing(part).mask),
                *map(add, totals, totals, self.frame.each(self._landing(part))),
            )
        advance = (
            op.s_add_i32(PART_OFFSET, PART_OFFSET, count * part_bytes),
            op.s_sub_u32(PARTS_LEFT, PARTS_LEFT, 1),
        )
        return (*items, *advance, op.s_cbranch_scc0(again))

    @property
    def _portion_offset(self) -> int:
        offset: int = symbol(scalars.PORTION_NUMBER) * (4 * self.values.count * self.threads)
        return offset

    def _landing(self, part: int) -> Register:
        return v(self.landing + part * (self.values.count + self.values.count % 2), self.values.count)

    def _point(self, code: Code) -> None:
        memory.add_product(
            code,
            DESCRIPTOR,
            self.workspace,
            symbol(scalars.OUTPUT_TILE),
            code.scalar("s_mov_b32", self.tile_bytes),
        )
        code.assign(DESCRIPTOR[2], self.tile_bytes)
        code.assign(DESCRIPTOR[3], self.frame.target.arch.buffer_word)

    def _access(self, code: Code, mnemonic: str, data: Register, offset: int) -> None:
        for first in range(0, data.count, self._width):
            position = symbol(PART_OFFSET) + offset + 4 * first * self.threads
            code.emit(
                mnemonic,
                data.part(first, self._width),
                THREAD * 4 * self._width,
                DESCRIPTOR,
                position,
                mods="offen",
            )
