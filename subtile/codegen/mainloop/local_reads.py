"""Reads of fragments from an operand's LDS image into the registers that the multiplier takes."""

from functools import lru_cache
from typing import NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.conversions import widen
from subtile.codegen.memory import LANE
from subtile.geometry.budget import DS_REACH, windows
from subtile.geometry.local_read import Read, Route
from subtile.geometry.operand import LdsRoute, Operand
from subtile.isa import Instruction, op, v
from subtile.isa.registers import lds_read

_LOW_HALVES = 0x05040100  # v_perm_b32 numbers the second source's bytes 0 to 3, and the first's 4 to 7


class Reader(NamedTuple):
    operand: Operand
    lds_offset: int
    buffers: int
    bases: int
    permuting: int

    @property
    def route(self) -> LdsRoute:
        assert self.operand.lds
        return self.operand.lds

    def addresses(self) -> Instructions:
        return _addresses(self._replace(permuting=0))

    def fragment(self, tile: int, step: int, buffer: int, first: int) -> list[Instruction]:
        """Reads one unit of tiles into the registers from `first` on."""
        local, note = self.route.read, f"{self.operand.name.upper()} tile {tile}, step {step}"
        landing = self.permuting if local.route is Route.PERMUTED else first
        reads, bases = local.reads(tile, step), self.route.bases
        instructions = []
        for read in reads:
            number, distance = bases.locate(read)
            window, offset = divmod(buffer * self.route.fill.image.size + distance, DS_REACH)
            base = v(self.bases + window * len(bases.registers) + number)
            transposed = local.route is Route.TRANSPOSED
            mnemonic = f"ds_read_b64_tr_b{local.bits}" if transposed else memory.ds_read(read.width)
            data = v(landing + read.register, memory.dwords(read.width))
            instructions.append(
                op[mnemonic](data, base, mods=memory.ds_offset(offset), note=note, lds=lds_read(buffer))
            )
        if local.route is Route.PERMUTED:
            instructions += self._sort(reads, first)
        elif local.route is Route.ELEMENTS:
            for read in reads:
                instructions += widen(
                    self.operand.element, v(first + read.register), v(first + read.register)
                )
        return instructions

    def _sort(self, reads: list[Read], first: int) -> list[Instruction]:
        """Each read holds one K of several tiles. A fragment wants several K of one tile."""
        local, selectors = self.route.read, scalars.SELECTORS
        per_register = 32 // local.bits
        instructions = []
        for register in range(local.lanes.registers):
            group = reads[register * per_register : (register + 1) * per_register]
            for tile in range(local.unit):
                result = v(first + tile * local.lanes.registers + register)
                word, item = divmod(tile, per_register)
                low, high, *rest = (v(self.permuting + read.register + word) for read in group)
                instructions.append(op.v_perm_b32(result, high, low, selectors[item]))
                if rest:
                    upper = scalars.VECTOR_TEMPORARIES[0]
                    instructions.append(op.v_perm_b32(upper, rest[1], rest[0], selectors[item]))
                    instructions.append(op.v_perm_b32(result, upper, result, selectors[4]))
        return instructions


def selectors(bits: int) -> Instructions:
    """Selector i joins item i of two registers. The last joins the two low halves."""
    values = (
        [_LOW_HALVES, 0x07060302] if bits == 16 else [0x04000400 + 0x01010101 * item for item in range(4)]
    )
    joins = (op.s_mov_b32(scalars.SELECTORS[4], _LOW_HALVES),) if bits == 8 else ()
    return (*(op.s_mov_b32(scalars.SELECTORS[item], value) for item, value in enumerate(values)), *joins)


@lru_cache(maxsize=2048)
def _addresses(reader: Reader) -> Instructions:
    route, operand = reader.route, reader.operand
    line, column = route.read.lane_position(memory.wave_along(operand.waves, operand.axis), LANE)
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
