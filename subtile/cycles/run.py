"""Run one workgroup in the emulator, and time it on as full a compute unit as its resources allow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from subtile.base.rounding import round_up
from subtile.cycles.figures import Profile, profile_steps
from subtile.cycles.recorder import Recorder
from subtile.cycles.schedule import Step, replay
from subtile.emulator.arguments import Argument
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.dispatch import describe, launch
from subtile.target import TARGETS


class Recording(NamedTuple):
    waves: list[list[Step]]
    occupancy: int  # workgroups that fit one compute unit

    def profile(self, workgroups: int | None = None) -> Profile:
        """The timing of this many copies side by side; by default, all that fit."""
        return profile_steps(self.waves, workgroups or self.occupancy)

    def cycles(self, workgroups: int) -> int:
        """The profile's total alone, which is quicker."""
        return max(wave.end for wave in replay(self.waves, workgroups))


def record(
    code_object: bytes,
    kernel: str,
    grid: Sequence[int],
    block: Sequence[int],
    args: Sequence[Argument],
    dynamic_lds: int = 0,
    **options: Any,
) -> Recording:
    """Run one workgroup, by default the first, with no checks. Arguments and options are `launch`'s."""
    descriptor = describe(code_object, kernel, None)
    recorder = Recorder(descriptor.target.name)
    options = {"workgroups": [0], **options, "observer": recorder}
    launch(code_object, kernel, grid, block, args, dynamic_lds, False, **options)
    return Recording(recorder.waves, _occupancy(descriptor, len(recorder.waves), dynamic_lds))


def _occupancy(kernel: LoadedKernel, waves: int, dynamic_lds: int) -> int:
    gpu = TARGETS[kernel.target.name]
    registers = round_up(kernel.vgprs + kernel.agprs, gpu.register_granule)
    waves_per_simd = min(gpu.max_waves_per_simd, gpu.vector_registers // registers)
    by_registers = waves_per_simd * gpu.simds // waves
    granules = -(-(kernel.lds_bytes + dynamic_lds) // gpu.lds_granule)
    by_lds = gpu.halves * gpu.lds_bytes // gpu.lds_granule // granules if granules else by_registers
    return max(1, min(by_registers, by_lds))
