"""How near a kernel comes to what the GPU's multipliers and memory allow, by the speed model."""

from math import prod
from typing import NamedTuple

from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import schedule_of
from subtile.contract.speed_terms import terms_of
from subtile.contract.unit import Sizes
from subtile.runtime.cost import CostModel
from subtile.target import TARGETS, matrix_ops


class Roofline(NamedTuple):
    flops: float
    bytes: float  # of A, B, their scales and D, each moved once
    microseconds: float
    peak_tflops: float  # of the kernel's instruction
    peak_tb_per_s: float

    @classmethod
    def of(cls, info: KernelInfo, sizes: Sizes) -> "Roofline":
        solution, terms, target = info.solution, terms_of(info), TARGETS[info.solution.target]
        m, n, k, batch = schedule_of(solution).as_batch(sizes)[:4]
        moved = k / terms.tile_k * (m * terms.stored_a + n * terms.stored_b) + m * n * terms.result_bytes
        rates = [prod(info.instruction) / info.instruction_cycles]  # of one SIMD
        if solution.own.source:  # whose instruction no plan states
            rates += (
                prod(x.shape) / x.cycles
                for x in matrix_ops(target.name, solution.problem.a, solution.problem.b)
            )
            rates += [prod(solution.tuning.tile) / terms.matrix / target.simds] if terms.matrix else []
        return cls(
            2 * m * solution.epilogue.halves * n * k * batch,
            float(batch * moved),
            CostModel.of([info]).microseconds(*sizes[:4]).item(),
            2 * max(rates) * target.simds * target.compute_units * target.clock_ghz / 1e3,
            target.hbm_gb_per_s / 1e3,
        )

    @property
    def tflops(self) -> float:
        return self.flops / self.microseconds / 1e6

    @property
    def tb_per_s(self) -> float:
        return self.bytes / self.microseconds / 1e6

    @property
    def is_bound_by_bytes(self) -> bool:
        return self.bytes / self.peak_tb_per_s > self.flops / self.peak_tflops

    @property
    def share(self) -> float:
        """The part of its roof that the kernel reaches."""
        return max(self.tflops / self.peak_tflops, self.tb_per_s / self.peak_tb_per_s)

    def __str__(self) -> str:
        speeds = f"{self.microseconds:,.1f} us, {self.tflops:,.1f} TFLOP/s, {self.tb_per_s:.2f} TB/s"
        roof = (
            f"bytes, {self.peak_tb_per_s:g} TB/s"
            if self.is_bound_by_bytes
            else f"multiplies, {self.peak_tflops:,.0f} TFLOP/s"
        )
        return f"{speeds}: {self.share:.0%} of its roof of {roof}"
