"""The workspace for parts of a tile's sums. Its order is [slot][subtile of results][piece][thread].

A tile's parts lie in neighbouring slots. The rest is the order of the registers, so partial sums need no
masks and always go 16 bytes at a time if they can. Thread i adds up what thread i of each part wrote.

Within a launch, parts are stored and loaded at the device's scope. That passes by the caches that other
workgroups cannot see, so that no wave writes back or invalidates a whole cache.
"""

from typing import Any, NamedTuple

from subtile.base.rounding import round_up
from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.labels import Items
from subtile.codegen.memory import THREAD
from subtile.codegen.scalars import DESCRIPTOR, PART_OFFSET, PARTS_LEFT
from subtile.codegen.symbolic import Value, symbol
from subtile.geometry.arithmetic import power_of_two_factor
from subtile.geometry.register_map import EPILOGUE, Region
from subtile.isa import EXEC, Item, Label, Register, await_, op, v

REDUCER_REGISTERS = 128  # what even the largest workgroup may have
DEVICE_SCOPE = "sc1"
_MOST_IN_FLIGHT = 64  # registers


class PartialSums(NamedTuple):
    workspace: Register
    first_slot: Value  # of the tile. This workgroup's is SPLIT_PART further on
    other_parts: Register | int  # one less than the tile has
    usual_parts: int  # more than this are not worth loading at once
    slot_bytes: int
    threads: int  # of a workgroup. Only the context's owners have a place in a slot
    context: EpilogueContext
    landing: int  # the first register for parts that are loaded
    registers: int = REDUCER_REGISTERS  # that the kernel may use in all
    scope: str = ""  # DEVICE_SCOPE, if another workgroup of this launch loads the parts

    @property
    def values(self) -> Register:
        return self.context.all_values

    @property
    def _width(self) -> int:
        return power_of_two_factor(self.values.count, 4)

    @property
    def parts_in_flight(self) -> int:
        room = min(_MOST_IN_FLIGHT, self.registers - self.landing) // round_up(self.values.count, 2)
        return max(1, min(room, self.usual_parts))

    @property
    def reducer_registers(self) -> int:
        return self._landing(self.parts_in_flight - 1).index + self.values.count

    @property
    def further_regions(self) -> list[Region]:
        """The plan has registers for one part. The others take those that the loops have left."""
        first = self._landing(1).index
        region = Region("more_parts", "v", first, self.reducer_registers - first, EPILOGUE)
        return [region] if self.parts_in_flight > 1 else []

    def store(self) -> Instructions:
        code = Code()
        self._point(code, self.first_slot + symbol(scalars.SPLIT_PART))
        self._access(code, memory.buffer_store(4 * self._width), self.values)
        return code.finish()

    def arrive(self, counters: Value, done: Label) -> Items:
        """Count this wave in the tile's set of counters, out of those that DESCRIPTOR starts at.

        It falls through in the last wave to arrive, once that can read what the others stored.
        """
        counted = self._atomic("inc", self.other_parts, counters, "the last wraps it to 0")
        return op.fence_stores(), *counted, op.s_cbranch_scc0(done)

    def test_last(self, counters: Value) -> Items:
        """Set SCC if every other part has arrived. It counts nothing."""
        return self._atomic("add", 0, counters, "only to read it")

    def _atomic(self, kind: str, operand: Register | int, counters: Value, note: str) -> Items:
        code, count, waves = Code(), self.context.incoming[0], self.threads // self.context.target.wave_size
        memory.add_product(code, DESCRIPTOR, DESCRIPTOR, counters * waves + symbol(scalars.WAVE_ID), 4)
        code.assign(DESCRIPTOR[2], 4)
        return (
            *code.finish(),
            memory.set_format(DESCRIPTOR, self.context.target.arch),
            op.s_mov_mask(EXEC, 1),
            op.v_mov_b32(count, operand),
            op[f"buffer_atomic_{kind}"](count, "off", DESCRIPTOR, 0, mods="sc0", note=note),
            op.v_readfirstlane_b32(PARTS_LEFT, count),
            op.s_mov_mask(EXEC, -1),
            op.s_cmp_eq_u32(PARTS_LEFT, self.other_parts),
        )

    def add_up(self, kept: Register | None = None) -> Items:
        """Add the parts in the order of K, whatever order they ran in, so that results are reproducible.

        If `kept` holds -1, part 0 is in the values and was never stored.
        """
        start, again, parts = Code(), Label("more_parts"), range(self.parts_in_flight)
        add, totals = op[self.context.sums.add], self.context.each(self.values)
        if kept:
            mask = start.scalar("s_ashr_i32", kept, 31)
            self._point(start, self.first_slot - mask)
            start.emit("s_add_i32", PARTS_LEFT, self.other_parts, mask)
            for value in self.values:
                start.emit("v_and_b32", value, mask, value)
            first = [add(each, 0, each, note="as a loaded part is, for the sign of 0") for each in totals]
        else:
            self._point(start, self.first_slot)
            start.emit("s_mov_b32", PARTS_LEFT, self.other_parts)
            first = [op.v_mov_b32(value, 0) for value in self.values]
        items: list[Item] = [*start.finish(), *first, again]
        for part in parts:
            code = Code()
            self._access(code, memory.buffer_load(4 * self._width), self._landing(part))
            memory.add_offset(code, DESCRIPTOR, DESCRIPTOR, self.slot_bytes)
            items += (*code.finish(), *memory.count_down(PARTS_LEFT, [DESCRIPTOR]))
        for landing in map(self._landing, parts):
            items += (await_(landing.mask), *map(add, totals, totals, self.context.each(landing)))
        return (*items, op.s_cmp_ge_i32(PARTS_LEFT, 0), op.s_cbranch_scc1(again))

    def _landing(self, part: int) -> Register:
        return v(self.landing + part * round_up(self.values.count, 2), self.values.count)

    def _point(self, code: Code, slot: Value) -> None:
        memory.add_product(code, DESCRIPTOR, self.workspace, slot, code.scalar("s_mov_b32", self.slot_bytes))
        code.assign(DESCRIPTOR[2], self.slot_bytes)
        code.assign(DESCRIPTOR[3], self.context.target.arch.buffer_word)
        code.assign(
            PART_OFFSET, symbol(scalars.SUBTILE_NUMBER) * (4 * self.values.count * self.context.owners)
        )

    def _access(self, code: Code, mnemonic: str, data: Register) -> None:
        owners = self.context.owners
        place: Any = THREAD * 4 * self._width
        if owners < self.threads:
            place = memory.off_if_negative(code, owners - 1 - THREAD, place)
        for first in range(0, data.count, self._width):
            position = symbol(PART_OFFSET) + 4 * first * owners
            operands = data.part(first, self._width), place, DESCRIPTOR, position
            code.emit(mnemonic, *operands, mods=f"offen {self.scope}".strip())
