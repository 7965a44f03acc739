"""Converts an operand between the multiplies, a few registers ahead of them.

The multiplies of a block are put in the order of that operand's dwords, so that each is converted once.
"""

from itertools import groupby
from typing import NamedTuple

from subtile.base import memo
from subtile.base.rounding import ceil_div
from subtile.codegen.code import Instructions
from subtile.codegen.mainloop.decoders.decoder import Decoder, Steps, blocks_of, depth_of
from subtile.codegen.mainloop.decoders.mx import clear_missing_scales
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.multiply import Input, TileProduct
from subtile.geometry.formats.converted import SLOTS, Converted
from subtile.isa import Instruction, Register, op, v
from subtile.isa.instruction import Modified, Operand
from subtile.target.conversion import Conversion


class _Places(NamedTuple):
    """The registers that a conversion's names stand for."""

    conversion: Conversion
    constants: int
    temporaries: int

    def operand(self, name: str, loaded: int, results: int, scale: Register | None) -> Operand:
        match name[0]:
            case "#":
                return v(self.constants + self.conversion.constants.index(name))
            case "t":
                return v(self.temporaries + int(name[1]), len(name) - 1)
            case "p":
                return v(self.temporaries + self.conversion.temporaries + int(name[1]))
            case "o":
                return v(results + int(name[1]))
            case "w":
                return v(loaded + int(name[1:] or 0))
        if name == "sext(w)":
            return Modified(v(loaded), f"sext({v(loaded)})")
        if name == "s":
            assert scale
            return scale
        return float(name) if "." in name else int(name, 0)


@memo.per_block
def _spelled(
    places: _Places, lines: tuple[str, ...], loaded: int, results: int, scale: Register | None, byte: int
) -> Instructions:
    instructions = []
    for line in lines:
        mnemonic, *words = line.format(byte=byte, bit=8 * byte).replace(", ", " ").split()
        operands = [places.operand(each, loaded, results, scale) for each in words if ":" not in each]
        instructions.append(op[mnemonic](*operands, mods=" ".join(each for each in words if ":" in each)))
    return tuple(instructions)


class ConvertingDecoder(Decoder[Converted]):
    def set_up(self) -> Instructions:
        note = f"for converting {self.operand.name.upper()}"
        return tuple(
            op.v_mov_b32(v(self.registers.constants + at), int(name[1:], 0), note=note)
            for at, name in enumerate(self.decoding.conversion.constants)
        )

    def after_tail_load(self, source: DirectSource, first: int) -> Instructions:
        return clear_missing_scales(source, first)

    def rewrite(self, steps: Steps) -> Steps:
        part_registers = self._fragment_registers // depth_of(steps)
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
            conversions.append(self._convert(own, number, size, results, SLOTS * size))
            moved = {"right" if axis else "left": own._replace(first=results - number * size)}
            users.append([each._replace(**moved) for each in same])  # type: ignore[arg-type]
        block: Steps = [*conversions[0]] if users else []
        for same, following in zip(users, [*conversions[1:], []], strict=False):
            share = ceil_div(len(following), len(same))
            for at, product in enumerate(same):
                block += (*following[at * share : (at + 1) * share], product)
        return block, slot + len(users)

    @property
    def _fragment_registers(self) -> int:
        """The registers of a fragment once it is converted."""
        return (
            self.operand.lanes.registers * self.decoding.conversion.results // self.decoding.conversion.loaded
        )

    def _convert(self, own: Input, number: int, size: int, results: int, kept: int) -> list[Instruction]:
        """Convert unit `number` of a fragment, which fills `size` registers. Temporaries follow `kept`."""
        how, scale = self.decoding.conversion, (own.scale, own.scale_byte)
        places = _Places(how, self.registers.constants, self.registers.scratch + kept)
        instructions = [] if number else [*_spelled(places, how.prepare, 0, 0, *scale)]
        for at in range(0, size, how.results):
            loaded = own.first + (number * size + at) // how.results * how.loaded
            instructions += _spelled(places, how.convert, loaded, results + at, *scale)
        return instructions

    def _factor(self, into: Register, scale: Register) -> Instructions:
        """Compute what the sum of a fragment's products is to be multiplied by."""
        how = self.decoding.conversion
        return _spelled(_Places(how, self.registers.constants, 0), how.factor, 0, into.index, scale, 0)


class HeldDecoder(ConvertingDecoder):
    def rewrite(self, steps: Steps) -> Steps:
        """Convert each fragment of B before its first product, into the registers of its tile."""
        size, held = self._fragment_registers, dict[int, int]()
        rewritten: Steps = []
        for step in steps:
            if type(step) is not TileProduct:
                rewritten.append(step)
                continue
            own, results = step.right, self.registers.scratch + step.right.tile * size
            if held.get(own.tile) != own.step:
                held[own.tile] = own.step
                rewritten += self._convert(own, 0, size, results, self.operand.tiles * size)
            rewritten.append(step._replace(right=own._replace(first=results)))
        return rewritten
