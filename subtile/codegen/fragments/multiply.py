"""The accumulators, and the instruction that adds one product of fragments to them."""

from functools import lru_cache
from typing import NamedTuple

from subtile.codegen.code import Instructions
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.isa import Instruction, Register, a, op, v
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
    """The registers of one fragment, and the register and byte that hold its scale."""

    first: int
    scale: int = 0
    scale_byte: int = 0


class Multiplier:
    def __init__(self, mma: Mma, operands: tuple[Operand, Operand], accumulators: Accumulators) -> None:
        self._mma, self._accumulators = mma, accumulators
        self._tiles_m = operands[0].tiles
        self._scaled = any(operand.scales for operand in operands)
        self._integer = operands[0].element.is_integer
        ordered = operands[::-1] if mma.swapped else operands
        self._counts = [operand.lanes.registers // mma.depth for operand in ordered]
        self._mnemonic, self._formats = "", ""
        if mma.op:
            self._mnemonic = mma.op.mnemonic
            first, second = (operand.element.mnemonic for operand in ordered)
            if mma.op.names_formats:
                codes = zip(("cbsz", "blgp"), (FORMAT_CODES[first], FORMAT_CODES[second]), strict=True)
                self._formats = " ".join(f"{field}:{code}" for field, code in codes if code)
            elif first != second:
                self._mnemonic = f"{self._mnemonic.rsplit('_', 2)[0]}_{first}_{second}"

    def multiply(self, tile_m: int, tile_n: int, part: int, left: Input, right: Input) -> Instruction:
        """Instruction number `part` of a step, for one tile of the wave's."""
        mma, (count_x, count_y) = self._mma, self._counts
        size = mma.result_registers
        total = self._accumulators.at((tile_n * self._tiles_m + tile_m) * size, size)
        x, y = (right, left) if mma.swapped else (left, right)
        sources = v(x.first + part * count_x, count_x), v(y.first + part * count_y, count_y)
        if mma.op is None:
            return (
                op.v_mad_i32_i24(total, *sources, total) if self._integer else op.v_fmac_f32(total, *sources)
            )
        if not self._scaled:
            return op[self._mnemonic](total, *sources, total, mods=self._formats)
        low = f"op_sel:[{x.scale_byte % 2},{y.scale_byte % 2},0]"
        high = f"op_sel_hi:[{x.scale_byte // 2},{y.scale_byte // 2},0]"
        mods = f"{low} {high} {self._formats}".rstrip()
        return op[self._mnemonic](total, *sources, total, v(x.scale), v(y.scale), mods=mods)
