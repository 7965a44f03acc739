"""The start of every kernel: its arguments, and which wave this is."""

from functools import lru_cache
from typing import NamedTuple

from subtile.codegen import scalars
from subtile.codegen.code import Instructions
from subtile.codegen.scalars import Arguments
from subtile.contract.kernel import OFFSET_LIMIT
from subtile.geometry.arithmetic import log2
from subtile.isa import op, s
from subtile.target import Arch


class Prologue(NamedTuple):
    arguments: Arguments
    arch: Arch

    def load_arguments(self) -> Instructions:
        return _load_arguments(self.arguments)

    def find_wave(self) -> Instructions:
        wave = scalars.WAVE_ID
        return (
            op.v_readfirstlane_b32(wave, scalars.THREAD_ID),
            op.s_lshr_b32(wave, wave, log2(self.arch.wave_size), note="this wave's number"),
            op.s_mov_b32(scalars.LANE_OFF, OFFSET_LIMIT),
        )


@lru_cache(maxsize=64)
def _load_arguments(arguments: Arguments) -> Instructions:
    loads, offset = [], scalars.SKIPPED_ARGUMENT_BYTES
    while offset < arguments.size:
        count = next(count for count in (16, 8, 4, 2, 1) if offset + 4 * count <= arguments.size)
        first = scalars.FIRST_ARGUMENT + (offset - scalars.SKIPPED_ARGUMENT_BYTES) // 4
        names = " ".join(each.name for each in arguments.layout if 0 <= each.offset - offset < 4 * count)
        mnemonic = "s_load_dword" + (f"x{count}" if count > 1 else "")
        loads.append(op[mnemonic](s(first, count), scalars.KERNEL_ARGUMENTS, offset, note=names))
        offset += 4 * count
    return tuple(loads)
