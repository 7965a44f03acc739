"""MX scales, which go to the instruction as they are loaded."""

from subtile.codegen import scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.decoders.decoder import Decoder
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.multiply import Input
from subtile.geometry.formats.format import Scaled
from subtile.geometry.formats.mx import UnitScales
from subtile.isa import op, v

UNIT_SCALES = 0x7F7F7F7F  # 1.0 in E8M0, four times


def clear_missing_scales(source: DirectSource, first: int) -> Instructions:
    """Clear a dword's second step past the end of K, where zeros would not cancel a NaN."""
    if source.read.packing[1] == 1:
        return ()
    by_k: dict[int, Code] = {}
    for fetch in source.read.fetches():
        code, loaded = by_k.setdefault(fetch.k, Code()), v(first + fetch.register)
        second_step = source.first_k(scalars.K_TILE) + fetch.k + source.read.lanes.step_k
        missing = code.compute("v_ashrrev_i32", 31, source.margin(second_step))
        dropped = code.compute("v_lshlrev_b32", 16, missing)
        code.emit("v_bfi_b32", loaded, dropped, 0, loaded, note="clear the scales past the end of K")
    return tuple(instruction for code in by_k.values() for instruction in code.finish())


class MxDecoder(Decoder[Scaled]):
    def after_tail_load(self, source: DirectSource, first: int) -> Instructions:
        return clear_missing_scales(source, first)


class UnitScalesDecoder(Decoder[UnitScales]):
    def set_up(self) -> Instructions:
        return (op.v_mov_b32(v(self.registers.constants), UNIT_SCALES, note="scales of 1"),)

    def input(self, first: int, scales: int, tile: int, step: int) -> Input:
        return super().input(first, scales, tile, step)._replace(scale=v(self.registers.constants))
