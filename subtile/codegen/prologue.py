"""The start of every kernel: its sizes, and which wave this is."""

from typing import NamedTuple

from subtile.codegen import scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Instructions
from subtile.contract.arguments import Use
from subtile.contract.kernel import OFFSET_LIMIT
from subtile.geometry.arithmetic import log2
from subtile.isa import op
from subtile.target import Arch


class Prologue(NamedTuple):
    arguments: Arguments
    arch: Arch

    def load_sizes(self) -> Instructions:
        return self.arguments.loads[Use.THROUGHOUT]

    def load_inputs(self) -> Instructions:
        """Load the arguments that the loops use, for each tile."""
        return self.arguments.loads[Use.LOOPS]

    def load_outputs(self) -> Instructions:
        """Load the arguments that the epilogue uses. They take the loops' registers."""
        return self.arguments.loads[Use.EPILOGUE]

    def find_wave(self) -> Instructions:
        wave = scalars.WAVE_ID
        return (
            op.v_readfirstlane_b32(wave, scalars.THREAD_ID),
            op.s_lshr_b32(wave, wave, log2(self.arch.wave_size), note="this wave's number"),
            op.s_mov_b32(scalars.LANE_OFF, OFFSET_LIMIT),
        )
