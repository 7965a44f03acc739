"""The accumulators, and the instruction that adds one product of fragments to them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from subtile.base import memo
from subtile.codegen.code import Instructions
from subtile.geometry.mma import Mma
from subtile.isa import Instruction, Item, Register, a, op, v


class Accumulators(NamedTuple):
    total: int  # that the loops add to. A gated kernel keeps as many again after them
    agprs: int
    spill: int  # the first VGPR of those that are not AGPRs

    def at(self, index: int, count: int = 1) -> Register:
        return a(index, count) if index < self.agprs else v(self.spill + index - self.agprs, count)

    def clear(self) -> Instructions:
        return _clear(self)

    def read(self, index: int, into: Register) -> Instruction:
        source = self.at(index)
        return op.v_accvgpr_read_b32(into, source) if source.file == "a" else op.v_mov_b32(into, source)


@memo.per_kernel
def _clear(accumulators: Accumulators) -> Instructions:
    registers = map(accumulators.at, range(accumulators.total))
    return tuple(
        (op.v_accvgpr_write_b32 if each.file == "a" else op.v_mov_b32)(each, 0, note="clear an accumulator")
        for each in registers
    )


class Input(NamedTuple):
    """One fragment, and the register that holds its scale and the part of that."""

    tile: int
    step: int
    first: int  # register
    scale: Register | None
    scale_byte: int
    mask: int  # of the registers that are loaded


class TileProduct(NamedTuple):
    """Instruction `part` of a step: `into = left * right + onto`. Both default to the accumulators."""

    left: Input
    right: Input
    part: int
    into: Register | None = None
    onto: Register | int | None = None


class LoopBody:
    """A loop's code with its multiplies left open. All types of one width share it."""

    def __init__(self, items: Iterable[Item | TileProduct]) -> None:
        self.items = tuple(items)


class Multiplier(NamedTuple):
    mma: Mma
    tiles_m: int
    accumulators: Accumulators

    def __call__(self, body: LoopBody) -> tuple[Item, ...]:
        return _follow(self, body)

    def instruction(self) -> Callable[[TileProduct], Instruction]:
        atom, order = self.mma.atom, -1 if self.mma.swapped else 1
        size, count_x, count_y = atom.result.registers, atom.first.registers, atom.second.registers
        build = op[atom.mnemonic]

        def multiply(product: TileProduct) -> Instruction:
            left, right, part, into, onto = product
            total = into or self.accumulators.at((right.tile * self.tiles_m + left.tile) * size, size)
            x, y = (left, right)[::order]
            operands = total, v(x.first + part * count_x, count_x), v(y.first + part * count_y, count_y)
            if atom.adds_in_place:
                return build(*operands)
            addend = total if onto is None else onto
            if not atom.takes_scales:
                return build(*operands, addend, mods=atom.modifiers)
            selects = x.scale_byte % 2, y.scale_byte % 2, x.scale_byte // 2, y.scale_byte // 2
            return build(*operands, addend, x.scale, y.scale, mods=atom.modifiers.format(*selects))

        return multiply


@memo.per_piece
def _follow(multiplier: Multiplier, body: LoopBody) -> tuple[Item, ...]:
    multiply = multiplier.instruction()
    return tuple(multiply(item) if isinstance(item, TileProduct) else item for item in body.items)
