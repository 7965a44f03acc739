"""The accumulators, and the instruction that adds one product of fragments to them."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from subtile.codegen.code import Instructions
from subtile.geometry.mma import Mma
from subtile.isa import Instruction, Item, Register, a, op, v
from subtile.target import Element
from subtile.target.matrix import FORMAT_CODES

UNIT_SCALES = 0x7F7F7F7F  # 1.0 in E8M0, four times


class Accumulators(NamedTuple):
    total: int
    agprs: int
    spill: int  # the first VGPR of those that are not AGPRs

    def at(self, index: int, count: int = 1) -> Register:
        return a(index, count) if index < self.agprs else v(self.spill + index - self.agprs, count)

    def clear(self) -> Instructions:
        return _clear(self)

    def read(self, index: int, into: Register) -> Instruction:
        source = self.at(index)
        return op.v_accvgpr_read_b32(into, source) if source.file == "a" else op.v_mov_b32(into, source)


@lru_cache(maxsize=256)
def _clear(accumulators: Accumulators) -> Instructions:
    registers = map(accumulators.at, range(accumulators.total))
    return tuple(
        (op.v_accvgpr_write_b32 if each.file == "a" else op.v_mov_b32)(each, 0) for each in registers
    )


class Input(NamedTuple):
    """One fragment: its tile, its registers, and the register and byte that hold its scale."""

    tile: int
    first: int
    scale: int
    scale_byte: int
    mask: int  # of the registers that are loaded


class Product(NamedTuple):
    """Instruction number `part` of a step, for the tile where two fragments meet."""

    left: Input
    right: Input
    part: int


class Recipe:
    """A loop's code with its multiplies left open. All types of one width share it."""

    def __init__(self, items: Iterable[Item | Product]) -> None:
        self.items = tuple(items)


class Multiplier(NamedTuple):
    mma: Mma
    elements: tuple[Element, Element]
    tiles_m: int
    accumulators: Accumulators

    def __call__(self, recipe: Recipe) -> tuple[Item, ...]:
        return _follow(self, recipe)

    def instruction(self) -> Callable[[Product], Instruction]:
        mma, size = self.mma, self.mma.result_registers
        order = -1 if mma.swapped else 1
        count_x, count_y = (lanes.registers // mma.depth for lanes in (mma.a, mma.b)[::order])
        mnemonic, formats = self._spelling(*(element.mnemonic for element in self.elements[::order]))
        build, scaled = op[mnemonic], any(element.block_scaled for element in self.elements)

        def multiply(product: Product) -> Instruction:
            left, right, part = product
            total = self.accumulators.at((right.tile * self.tiles_m + left.tile) * size, size)
            x, y = (left, right)[::order]
            sources = v(x.first + part * count_x, count_x), v(y.first + part * count_y, count_y)
            if mnemonic == "v_fmac_f32":
                return build(total, *sources)
            if not scaled:
                return build(total, *sources, total, mods=formats)
            low = f"op_sel:[{x.scale_byte % 2},{y.scale_byte % 2},0]"
            high = f"op_sel_hi:[{x.scale_byte // 2},{y.scale_byte // 2},0]"
            return build(
                total, *sources, total, v(x.scale), v(y.scale), mods=f"{low} {high} {formats}".rstrip()
            )

        return multiply

    def _spelling(self, first: str, second: str) -> tuple[str, str]:
        """The mnemonic and modifiers for inputs of these formats, in the instruction's order."""
        matrix_op = self.mma.op
        if matrix_op is None:
            return "v_mad_i32_i24" if self.elements[0].is_integer else "v_fmac_f32", ""
        if matrix_op.names_formats:
            codes = {"cbsz": FORMAT_CODES[first], "blgp": FORMAT_CODES[second]}
            return matrix_op.mnemonic, " ".join(f"{field}:{code}" for field, code in codes.items() if code)
        if first != second:
            return f"{matrix_op.mnemonic.rsplit('_', 2)[0]}_{first}_{second}", ""
        return matrix_op.mnemonic, ""


@lru_cache(maxsize=512)
def _follow(multiplier: Multiplier, recipe: Recipe) -> tuple[Item, ...]:
    multiply = multiplier.instruction()
    return tuple(multiply(item) if isinstance(item, Product) else item for item in recipe.items)
