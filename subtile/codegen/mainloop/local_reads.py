"""Reads of fragments from an operand's LDS image into the registers that the multiplier takes."""

from collections.abc import Sequence
from typing import NamedTuple

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.accesses import FragmentReads, Join, LdsOperands
from subtile.codegen.mainloop.decoders import DECODERS
from subtile.geometry.budget import DS_REACH, windows
from subtile.geometry.local_read import Route
from subtile.geometry.operand import LdsRoute, OperandPath
from subtile.isa import Instruction, Register, op, v

_LOW_HALVES = 0x05040100  # v_perm_b32 numbers the second source's bytes 0 to 3, and the first's 4 to 7
# By width, the selector that joins item i of two registers.
_ITEMS = {16: (_LOW_HALVES, 0x07060302), 8: tuple(0x04000400 + 0x01010101 * item for item in range(4))}


class Reader(NamedTuple):
    operand: OperandPath
    lds_offset: int
    buffers: int
    bases: int
    permuting: int
    selectors: tuple[int, ...]

    @property
    def route(self) -> LdsRoute:
        assert self.operand.lds
        return self.operand.lds

    def addresses(self) -> Instructions:
        return _addresses(self._replace(permuting=0, selectors=()))

    def fragment(self, tile: int, step: int, buffer: int, first: int) -> FragmentReads:
        """Read one unit of tiles into the registers from `first` on."""
        route, decoding = self.route, self.operand.decoding
        permuted, bases = route.read.route is Route.PERMUTED, route.bases
        landing, reads = self.permuting if permuted else first, []
        for read in route.read.reads(tile, step):
            number, distance = bases.locate(read)
            window, offset = divmod(buffer * route.fill.image.size + distance, DS_REACH)
            base = v(self.bases + window * len(bases.registers) + number)
            data = v(landing + read.register, memory.dwords(read.width))
            reads.append(LdsOperands(read.width, data, base, offset))
        after_read = DECODERS[type(decoding)].after_read
        decode = tuple(each for read in reads for each in after_read(decoding, read.data))
        return FragmentReads(tile, step, reads, self._joins(reads, first) if permuted else [], decode)

    def _joins(self, reads: list[LdsOperands], first: int) -> list[Join]:
        """Sort reads, each with one K of several tiles, into fragments with several K of one tile."""
        local, joins = self.route.read, []
        per_register, upper = 32 // local.bits, scalars.VECTOR_TEMPORARIES[0]
        for register in range(local.lanes.registers):
            group = reads[register * per_register : (register + 1) * per_register]
            for tile in range(local.unit):
                result = v(first + tile * local.lanes.registers + register)
                word, item = divmod(tile, per_register)
                low, high, *rest = (read.data[word] for read in group)
                selector = self._selector(_ITEMS[local.bits][item])
                joins.append(Join(result, high, low, selector))
                if rest:
                    joins.append(Join(upper, rest[1], rest[0], selector))
                    joins.append(Join(result, upper, result, self._selector(_LOW_HALVES)))
        return joins

    def _selector(self, value: int) -> Register:
        return scalars.SELECTORS[self.selectors.index(value)]


def selectors_for(operands: Sequence[OperandPath]) -> tuple[int, ...]:
    """List the values of `scalars.SELECTORS` that these operands need."""
    widths = sorted(x.bits for x in operands if x.lds and x.lds.read.route is Route.PERMUTED)
    return tuple(dict.fromkeys(value for bits in widths for value in (*_ITEMS[bits], _LOW_HALVES)))


def set_selectors(values: Sequence[int]) -> Instructions:
    note = "a selector for v_perm_b32"
    return tuple(op.s_mov_b32(scalars.SELECTORS[at], value, note=note) for at, value in enumerate(values))


@memo.per_piece
def _addresses(reader: Reader) -> Instructions:
    route, operand = reader.route, reader.operand
    line, column = route.read.lane_position(
        memory.wave_along(operand.waves, operand.axis),
        memory.lane(operand.arch.wave_size),
        memory.wave_along(operand.waves, 2),
    )
    bases, note = route.bases.registers, f"where this lane reads {operand.name.upper()} in LDS"
    instructions: list[Instruction] = []
    for number, base in enumerate(bases):
        if base.flips is None:
            code = Code()
            address = route.fill.image.address(line + base.line, column + base.column) + reader.lds_offset
            code.assign(v(reader.bases + number), address, note)
            instructions += code.finish()
        else:
            instructions.append(op.v_xor_b32(v(reader.bases + number), base.flips, v(reader.bases)))
    further = range(
        reader.bases + len(bases), reader.bases + len(bases) * windows(route.fill, reader.buffers)
    )
    return (*instructions, *(op.v_add_u32(v(base), DS_REACH, v(base - len(bases))) for base in further))
