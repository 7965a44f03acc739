"""Converts a narrow operand between the multiplies, a few registers ahead of them.

The multiplies of a block are put in the order of that operand's dwords, so that each is converted once.
"""

from itertools import groupby
from typing import NamedTuple

from subtile.base import memo
from subtile.base.rounding import ceil_div
from subtile.codegen.code import Instructions
from subtile.codegen.mainloop.decoders.decoder import Decoder, Steps, blocks_of
from subtile.codegen.mainloop.decoders.mx import clear_missing_scales
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.multiply import Input, TileProduct
from subtile.geometry.formats.converted import SLOTS, Converted
from subtile.isa import Instruction, Register, op, v
from subtile.isa.instruction import Modified, Operand
from subtile.target.widening import Widening


class _Places(NamedTuple):
    """The registers that a widening's names stand for."""

    widening: Widening
    constants: int
    temporaries: int

    def operand(self, name: str, loaded: int, results: int, scale: Register | None) -> Operand:
        match name[0]:
            case "#":
                return v(self.constants + self.widening.constants.index(name))
            case "t":
                return v(self.temporaries + int(name[1]), len(name) - 1)
            case "p":
                return v(self.temporaries + self.widening.temporaries + int(name[1]))
            case "o":
                return v(results + int(name[1]))
        if name in ("w", "sext(w)"):
            return v(loaded) if name == "w" else Modified(v(loaded), f"sext({v(loaded)})")
        if name == "s":
            assert scale
            return scale
        return float(name) if "." in name else int(name, 0)


@memo.per_block
def _spelled(
    places: _Places, prepares: bool, loaded: int, results: int, scale: Register | None, byte: int
) -> Instructions:
    instructions = []
    for line in places.widening.prepare if prepares else places.widening.convert:
        mnemonic, *words = line.format(byte=byte, bit=8 * byte).replace(", ", " ").split()
        operands = [places.operand(each, loaded, results, scale) for each in words if ":" not in each]
        instructions.append(op[mnemonic](*operands, mods=" ".join(each for each in words if ":" in each)))
    return tuple(instructions)


class ConvertingDecoder(Decoder[Converted]):
    def set_up(self) -> Instructions:
        note = f"for converting {self.operand.name.upper()}"
        return tuple(
            op.v_mov_b32(v(self.registers.constants + at), int(name[1:], 0), note=note)
            for at, name in enumerate(self.decoding.widening.constants)
        )

    def after_tail_load(self, source: DirectSource, first: int) -> Instructions:
        return clear_missing_scales(source, first)

    def rewrite(self, steps: Steps) -> Steps:
        depth = 1 + max(step.part for step in steps if type(step) is TileProduct)
        part_registers = self.operand.lanes.run // 2 // depth
        rewritten: Steps = []
        slot = 0
        for others, products in blocks_of(steps):
            block, slot = self._block(products, part_registers, slot)
            rewritten += (*others, *block)
        return rewritten

    def _block(self, products: list[TileProduct], part_registers: int, slot: int) -> tuple[Steps, int]:
        """Weave conversions into a block. The first precedes all multiplies, as its reads are due then."""
        axis, size = self.operand.axis, self.decoding.slot_registers(part_registers)
        parts = size // part_registers

        def unit(product: TileProduct) -> tuple[int, int, int]:
            own: Input = product[axis]  # type: ignore[assignment]
            return own.step, own.tile, product.part // parts

        conversions, users = list[list[Instruction]](), list[list[TileProduct]]()
        for (_, _, number), group in groupby(sorted(products, key=unit), unit):
            same, results = list(group), self.registers.scratch + (slot + len(users)) % SLOTS * size
            own = same[0].right if axis else same[0].left
            conversions.append(self._convert(own, number, size, results))
            moved = {"right" if axis else "left": own._replace(first=results - number * size)}
            users.append([each._replace(**moved) for each in same])  # type: ignore[arg-type]
        block: Steps = [*conversions[0]] if users else []
        for same, following in zip(users, [*conversions[1:], []], strict=False):
            share = ceil_div(len(following), len(same))
            for at, product in enumerate(same):
                block += (*following[at * share : (at + 1) * share], product)
        return block, slot + len(users)

    def _convert(self, own: Input, number: int, size: int, results: int) -> list[Instruction]:
        """Convert unit `number` of a fragment, which fills `size` registers."""
        temporaries = self.registers.scratch + SLOTS * size
        places = _Places(self.decoding.widening, self.registers.constants, temporaries)
        each, scale = 16 // self.decoding.bits, (own.scale, own.scale_byte)
        instructions = [] if number else [*_spelled(places, True, 0, 0, *scale)]
        for at in range(0, size, each):
            loaded = own.first + (number * size + at) // each
            instructions += _spelled(places, False, loaded, results + at, *scale)
        return instructions
