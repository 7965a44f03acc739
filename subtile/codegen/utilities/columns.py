"""What the kernels share whose workgroups each take a column: its steps, loads and stores, and reductions."""

from collections.abc import Iterable, Sequence
from typing import Any

from subtile.base.rounding import ceil_div
from subtile.codegen import memory, scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import narrow, widen
from subtile.codegen.labels import Items
from subtile.codegen.symbolic import Value, symbol
from subtile.codegen.tiles.division import Divisor
from subtile.codegen.utilities.base import UtilityCode
from subtile.contract.formats import NIBBLE_ORDER
from subtile.contract.solution import Solution
from subtile.contract.utilities import CHUNK
from subtile.geometry.arithmetic import LANE_BYTES, log2
from subtile.isa import Instruction, Item, Label, Register, barrier, op, v
from subtile.target import ELEMENTS

_T = scalars.VECTOR_TEMPORARIES


class ColumnCode(UtilityCode):
    """A template has `s`, `lane`, `position`, and the VGPRs from v10 on."""

    column, wave, lane_off = scalars.WORKGROUP_ID, scalars.WAVE_ID, scalars.LANE_OFF
    nibble_order = NIBBLE_ORDER
    lane, position = v(8), v(9)  # the second is that of the lane's first element

    def __init__(self, solution: Solution, arguments: Arguments) -> None:
        super().__init__(solution, arguments)
        spare = arguments.spare(20)
        self.descriptor, self.s, self._first = spare.part(0, 4), spare.part(4, 15), spare[19]
        self.wave_size = self.target.wave_size

    @staticmethod
    def v(first: int, count: int = 1) -> Register:
        return v(first, count)

    @staticmethod
    def size_of(element: str) -> int:
        return ELEMENTS[element].bits // 8

    def start(self) -> Instructions:
        lane = op.v_and_b32(self.lane, self.wave_size - 1, scalars.THREAD_ID)
        return lane, memory.set_format(self.descriptor, self.target.arch)

    def first_step(self) -> Instructions:
        code = Code()
        code.assign(self._first, symbol(self.wave) * self.wave_size * CHUNK, "the wave's first element")
        return code.finish()

    def find_position(self, done: Label) -> Instructions:
        """Start a step, in which each lane takes `CHUNK` elements, or branch if the wave has none left."""
        code = Code()
        code.assign(self.position, symbol(self._first) + symbol(self.lane) * CHUNK)
        return op.s_cmp_lt_u32(self._first, self.arguments["m"]), op.s_cbranch_scc0(done), *code.finish()

    def next_step(self) -> Instruction:
        return op.s_add_u32(self._first, self._first, self.waves * self.wave_size * CHUNK)

    def slice(self, first: Register, end: Register, count: Register, per_lane: int) -> Instructions:
        """Find the wave's own stretch of some items. It is whole steps, of so many items for each lane."""
        code, step = Code(), per_lane * self.wave_size
        length = (symbol(count) + self.waves * step - 1) // (self.waves * step) * step
        code.assign(first, symbol(self.wave) * length)
        code.emit("s_min_u32", end, symbol(first) + length, count)
        return code.finish()

    def aim(self, name: str, column: Any, length: Any, size: Any, stride: Any = None) -> Instructions:
        """Aim the descriptor at one column of an array. Its length and stride count items of `size` bytes."""
        code, (column, length, size, stride) = Code(), map(_value, (column, length, size, stride or length))
        if column == 0:
            code.emit("s_mov_b64", self.descriptor.part(0, 2), self.arguments[name])
        else:
            memory.add_product(code, self.descriptor, self.arguments[name], column, stride * size)
        code.assign(self.descriptor[2], length * size)
        return code.finish()

    def load(self, element: str, *chunks: tuple[Iterable[Item], Register]) -> Items:
        """Load the lane's chunk of each column that is aimed at, as 32-bit values. Past M they are 0."""
        stored, size = ELEMENTS[element], self.size_of(element)
        offset = op.v_lshlrev_b32(_T[0], log2(size), self.position)
        wide: list[Item] = []
        single: list[Item] = []
        for aim, values in chunks:
            wide += *aim, offset, *self._accesses("load", values, CHUNK * size)
            single += *aim, offset
            single += (self._access("load", x, size, at * size) for at, x in enumerate(values))
        for _, values in chunks:
            for at in reversed(range(CHUNK)):
                wide += widen(self.target.arch, stored, values[at], values[at * size // 4], at % (4 // size))
                single += widen(self.target.arch, stored, values[at], values[at])
        return self._whole_or_not(wide, single)

    def store(self, element: str, values: Register) -> Items:
        """Round the lane's chunk, and store it in the workgroup's column of `d`."""
        stored = ELEMENTS[element]
        return *narrow(self.target, stored, [values]), *self.store_packed(stored.bits, values)

    def store_packed(self, bits: int, packed: Register) -> Items:
        code, size = Code(), ceil_div(bits, 8)
        aim = self.aim("d", self.column, (symbol(self.arguments["m"]) * bits + 7) // 8, 1)
        code.assign(_T[0], symbol(self.position, 1 << 28) * bits // 8)
        single: list[Item] = []
        for at in range(0, bits, size):  # a chunk has as many bytes as an element has bits
            item = _T[1 + at % 4] if at % 4 else packed[at // 4]
            single += [op.v_lshrrev_b32(item, at % 4 * 8, packed[at // 4])] * bool(at % 4)
            single.append(self._access("store", item, size, at))
        return *aim, *code.finish(), *self._whole_or_not(self._accesses("store", packed, bits), single)

    def across_lanes(self, mnemonic: str, value: Register, count: int, first: int = 1) -> list[Instruction]:
        """Combine the values of each `count` neighbouring lanes, of which each `first` agree already."""
        instructions: list[Instruction] = []
        for apart in (1 << bit for bit in range(log2(first), log2(count))):
            code = Code()
            code.emit("ds_bpermute_b32", _T[6], (symbol(self.lane) ^ apart) * 4, value)
            instructions += *code.finish(), op[mnemonic](value, value, _T[6])
        return instructions

    def from_waves(self, *values: Register) -> Instructions:
        """Give each lane the values of wave number `lane % waves`, in which all lanes agree."""
        places = [memory.ds_offset(4 * self.waves * self.wave_size * at) for at in range(len(values))]
        code = Code()
        for value, place in zip(values, places, strict=True):
            code.emit("ds_write_b32", memory.THREAD * 4, value, mods=place)
        writes, code = code.finish(), Code()
        source = code.vector(symbol(self.lane) % self.waves * self.wave_size * 4)
        for value, place in zip(values, places, strict=True):
            code.emit("ds_read_b32", value, source, mods=place)
        return *writes, barrier(), *code.finish()

    def widen(self, element: str, value: Register) -> list[Instruction]:
        return widen(self.target.arch, ELEMENTS[element], value, value)

    def buffer_load(self, element: str) -> str:
        return memory.buffer_load(self.size_of(element))

    def reciprocal(self, result: Register, divisor: Register) -> Instructions:
        """Compute 2**32 / divisor, so nearly that the quotient of a 27-bit number is at most 1 too low."""
        code = Code()
        code.assign(result, Divisor.of(code, symbol(divisor), "a choice's number").reciprocal)
        return code.finish()

    def _whole_or_not(self, whole: Sequence[Item], single: Sequence[Item]) -> Items:
        """Go by single elements unless M is whole chunks, since no access may straddle a buffer's limit."""
        ragged, done = Label("ragged"), Label("accessed")
        test = op.s_and_b32(scalars.SCALAR_TEMPORARIES[0], self.arguments["m"], CHUNK - 1)
        return test, op.s_cbranch_scc1(ragged), *whole, op.s_branch(done), ragged, *single, done

    def _accesses(self, verb: str, registers: Register, size: int) -> list[Instruction]:
        width = min(size, LANE_BYTES)
        parts = ((registers.part(at // 4, width // 4), at) for at in range(0, size, width))
        return [self._access(verb, part, width, at) for part, at in parts]

    def _access(self, verb: str, data: Register, size: int, offset: int) -> Instruction:
        mnemonic = memory.buffer_load(size) if verb == "load" else memory.buffer_store(size)
        return op[mnemonic](data, _T[0], self.descriptor, 0, mods=memory.offen(offset))


def _value(given: Register | Value) -> Value:
    return symbol(given) if isinstance(given, Register) else given
