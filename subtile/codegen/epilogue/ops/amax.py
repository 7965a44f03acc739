"""Finds the largest magnitude in D, before D's scale. A NaN counts as the largest.

Each wave raises the synchronizer's second word to its own largest, and then counts itself in the first. The
last to arrive takes the result and leaves both words 0. Only atomics touch them, so no cache has a copy.
"""

from collections.abc import Iterable

from subtile.codegen import scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.arithmetic import across_lanes
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.sizes import all_tiles
from subtile.isa import EXEC, Instruction, Item, Register, await_, op

_COUNT, _LARGEST = 0, 4  # in the synchronizer


class Amax(EpilogueOp, name="amax"):
    title = "Keep the largest magnitude"

    def begin(self) -> Iterable[Item]:
        return [op.v_mov_b32(self.own, 0)]

    def apply(self) -> Iterable[Item]:
        code, context = Code(), self.context
        no_column = code.compute("v_ashrrev_i32", 31, context.columns(code) - 1 - context.lane_column)
        counted = code.compute("v_lshrrev_b32", 1, code.compute("v_not_b32", no_column))  # and no sign
        for run, value in zip(context.singles, self.values, strict=True):
            exists = context.row_mask(code, run)
            magnitude = code.compute("v_and_b32", exists, code.compute("v_and_b32", counted, value))
            code.emit("v_max_u32", self.own, self.own, magnitude)
        return self.if_given("amax", code.finish())

    def end(self) -> Iterable[Item]:
        largest, count, arrived = self.own, scalars.VECTOR_TEMPORARIES[0], scalars.SCALAR_TEMPORARIES[0]
        is_last = op.v_readfirstlane_b32(arrived, count), op.s_cmp_eq_u32(arrived, scalars.LAST_WAVE)
        finish = (
            *(op.v_mov_b32(each, 0) for each in (largest, count)),
            _atomic("swap", largest, _LARGEST),
            _atomic("swap", count, _COUNT),
            *self._point("amax", 1),
            op.buffer_store_dword(largest, "off", DESCRIPTOR, 0),
        )
        body = (
            *across_lanes(self.context.target.arch, "v_max_u32", largest),
            *self._point("synchronizer", 2),
            *self._count_waves(),
            op.s_mov_mask(EXEC, 1),
            _atomic("umax", largest, _LARGEST),
            await_(largest.mask),
            op.v_mov_b32(count, 1),
            _atomic("add", count, _COUNT),
            *skipped_if(is_last, 0, "amax_left_to_others", finish),
            op.s_mov_mask(EXEC, -1),
        )
        return self.if_given("amax", body, "amax_done")

    def _point(self, name: str, words: int) -> Instructions:
        pointer = self.arguments[name]
        return op.s_mov_b64(DESCRIPTOR.part(0, 2), pointer), op.s_mov_b32(DESCRIPTOR[2], 4 * words)

    def _count_waves(self) -> Instructions:
        code, context = Code(), self.context
        waves = all_tiles(self.arguments, context.tile, context.waves[0] * context.waves[1])
        code.assign(scalars.LAST_WAVE, waves - 1)
        return code.finish()


def _atomic(kind: str, data: Register, offset: int) -> Instruction:
    """Issue an atomic that returns the old value, so that a wait for that is a wait for its effect."""
    return op[f"buffer_atomic_{kind}"](data, "off", DESCRIPTOR, 0, mods=f"offset:{offset} sc0")
