"""Adds the sums of the waves that share a tile's K. `geometry.wave_sums` has the layout."""

from itertools import product
from typing import NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.arithmetic import ARITHMETIC
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.memory import THREAD
from subtile.geometry.wave_sums import WaveSums
from subtile.isa import Instruction, Register, op
from subtile.isa.registers import ALL_LDS, lds_filled, lds_read
from subtile.target import Element

_ADDRESS = scalars.VECTOR_TEMPORARIES[0]
_OWN = scalars.VECTOR_TEMPORARIES.part(1, 4)  # a piece of the sums, while it is out of the AGPRs


class WaveAdder(NamedTuple):
    layout: WaveSums
    waves: tuple[int, int, int]
    accumulators: Accumulators
    sums: Element
    landing: Register  # free since the loops ended

    def rounds(self) -> list[range]:
        return self.layout.rounds()

    def barrier(self, note: str) -> Instruction:
        return memory.synchronise(self.waves, ALL_LDS, note)

    def test_owner(self) -> Instruction:
        owners = self.waves[0] * self.waves[1]
        return op.s_cmp_lt_u32(scalars.WAVE_ID, owners, note="is this wave the first along K?")

    def write(self, pieces: range) -> Instructions:
        code, layout = Code(), self.layout
        code.assign(_ADDRESS, layout.lane_address(THREAD - layout.owners))
        for first in pieces:
            data, offset = self.accumulators.at(first, layout.piece), memory.ds_offset(layout.offset(first))
            code.emit(memory.ds_write(4 * layout.piece), _ADDRESS, data, mods=offset, lds=lds_filled(0))
        return code.finish()

    def add(self, pieces: range) -> Instructions:
        """Add the partners' sums, reading as far ahead as the landing registers allow."""
        code, layout = Code(), self.layout
        code.assign(_ADDRESS, layout.lane_address(THREAD))
        work, ahead = list(product(pieces, range(layout.partners))), self.landing.count // layout.piece
        places = [self.landing.part(at % ahead * layout.piece, layout.piece) for at in range(len(work))]
        read = op[memory.ds_read(4 * layout.piece)]
        reads = [
            read(place, _ADDRESS, mods=memory.ds_offset(layout.offset(*each)), lds=lds_read(0))
            for place, each in zip(places, work, strict=True)
        ]
        instructions = [*code.finish(), *reads[:ahead]]
        for at, (first, partner) in enumerate(work):
            instructions += *self._add_piece(first, partner, places[at]), *reads[at + ahead : at + ahead + 1]
        return tuple(instructions)

    def _add_piece(self, first: int, partner: int, theirs: Register) -> list[Instruction]:
        sums, words = self.accumulators.at(first, theirs.count), self.sums.bits // 32
        own = _OWN.part(0, sums.count) if sums.file == "a" else sums
        add = op[ARITHMETIC[self.sums.name].add]
        instructions = [
            add(own.part(at, words), own.part(at, words), theirs.part(at, words))
            for at in range(0, sums.count, words)
        ]
        if sums.file == "a" and partner == 0:
            instructions[:0] = map(op.v_accvgpr_read_b32, own, sums)
        if sums.file == "a" and partner == self.layout.partners - 1:
            instructions += map(op.v_accvgpr_write_b32, sums, own)
        return instructions
