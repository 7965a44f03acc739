"""From a solution to its plan: the best arrangement that fits the hardware."""

from collections.abc import Iterator
from itertools import accumulate, product
from math import lcm, prod
from typing import NamedTuple

from subtile.base.rounding import ceil_div, round_up
from subtile.contract.abi import HIPBLASLT, abi_of
from subtile.contract.kernel import KernelInfo, Limits, Resources, TileTime
from subtile.contract.own_kernel import OwnKernel
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import Solution
from subtile.contract.tuning import DIRECT, THROUGH_LDS
from subtile.contract.utilities import GEMM
from subtile.geometry import budget
from subtile.geometry.arithmetic import divisors
from subtile.geometry.chain import CHAIN_REGISTERS, can_chain
from subtile.geometry.direct_read import tiling_of
from subtile.geometry.epilogue import EpilogueRegisters, plan_epilogue, within_epilogue
from subtile.geometry.formats import choose_formats
from subtile.geometry.infeasible import Infeasible
from subtile.geometry.iteration_time import iteration_time
from subtile.geometry.mma import Mma, choose_mma
from subtile.geometry.operand import Operand
from subtile.geometry.output import Output
from subtile.geometry.pipeline import Pipeline, buffer_bytes, iteration_multiplies, pipelines
from subtile.geometry.register_map import ALWAYS, MAIN_LOOP, PIPELINED, Region, RegisterMap
from subtile.geometry.routes import plan_operands
from subtile.geometry.rules import check_rules
from subtile.geometry.source import SourcePlan, plan_source
from subtile.geometry.tile_time import epilogue_cycles, prologue_cycles, result_cycles
from subtile.geometry.unaligned_loop import UnalignedLoop, needs_unaligned_loop, plan_unaligned_loop
from subtile.geometry.utility import UtilityPlan, plan_utility
from subtile.geometry.wave_sums import WaveSums, plan_wave_sums
from subtile.target import TARGETS, Target
from subtile.target.arch import BANK

MAX_PIPELINED_MULTIPLIES = 4096  # unrolled; a longer loop would overflow the 64 KB instruction cache
MAX_MULTIPLIES = 1 << 16  # of one wave in one tile of K, which is half a megabyte of code
MOST_ADDED_IN_PLACE = 32  # accumulators that waves add up stay out of AGPRs, which the VALU cannot read


class Plan(NamedTuple):
    solution: Solution
    mma: Mma
    a: Operand
    b: Operand
    output: Output
    pipeline: Pipeline | None  # None when only the tail loop fits
    loop: budget.LoopRegisters | None
    tail: budget.TailRegisters
    shared: budget.SharedRegisters
    epilogue: EpilogueRegisters
    agprs: int  # accumulators; the rest start at VGPR `spill`
    spill: int
    regions: tuple[Region, ...]  # of the VGPRs
    unaligned: UnalignedLoop | None = None
    # The last VGPRs may be one of these.
    prefetched: Region | None = None  # the epilogue's vectors, while the loops run
    chained: Region | None = None  # for the stores between chained tiles

    @property
    def target(self) -> Target:
        return TARGETS[self.solution.target]

    @property
    def waves(self) -> int:
        return prod(self.solution.tuning.wave_group)

    @property
    def buffers(self) -> int:
        return self.pipeline.buffers if self.pipeline else 1

    @property
    def vgprs(self) -> int:
        last = self.prefetched or self.chained
        return last.end if last else self.spill + self.output.all_accumulators - self.agprs

    @property
    def takes_any_lines(self) -> bool:
        """The main loop has every whole tile of K, however the operands lie."""
        if self.pipeline is None or self.pipeline.alignment > 1:
            return False
        return all(each.k_contiguous or (each.lds and each.lds.by_descriptor) for each in (self.a, self.b))

    @property
    def wave_sums(self) -> WaveSums | None:
        return plan_wave_sums(self.solution, self.output.all_accumulators, self._loop_lds_bytes)

    @property
    def _loop_lds_bytes(self) -> int:
        return self.buffers * buffer_bytes(self.a, self.b)

    @property
    def _lds_bytes(self) -> int:
        sums = self.wave_sums
        return max(self._loop_lds_bytes, sums.lds_bytes if sums else 0, self.epilogue.vectors.lds_bytes)

    @property
    def lds_offsets(self) -> tuple[int, ...]:
        """Where the buffers of A, B and their scales start. One base register often reaches all of one."""
        routes = self.a.lds, self.b.lds, self.a.scales
        sizes = (self.buffers * each.fill.image.size if each and each.fill else 0 for each in routes)
        return tuple(accumulate(sizes, initial=0))

    @property
    def info(self) -> KernelInfo:
        solution, threads = self.solution, self.waves * self.target.wave_size
        owners = threads // solution.tuning.waves_k
        partial_sums = schedule_of(solution).copies_of_sums(solution) * owners * self.output.all_accumulators
        limits = Limits(
            k_multiple=lcm(self.a.decoding.k_multiple, self.b.decoding.k_multiple),
            span_a=self.a.span,
            span_b=self.b.span,
            span_d=self.output.lane_columns + 1,
        )
        return KernelInfo(
            solution=solution,
            limits=within_epilogue(limits, solution, self.a),
            resources=Resources(threads, self.vgprs, self.agprs, self._lds_bytes, self.occupancy),
            instruction=self.mma.shape,
            instruction_cycles=self.mma.cycles,
            pipeline_depth=self.pipeline.depth if self.pipeline else 1,
            unroll=self.pipeline.unroll if self.pipeline else 1,
            tiling_b=tiling_of(self.b.lanes) if self.b.tiled else None,
            tiling_a=tiling_of(self.a.lanes) if self.a.tiled else None,
            workspace_per_tile=4 * partial_sums,
            serves_hipblaslt=abi_of(solution) is HIPBLASLT,
            iteration=iteration_time(
                self.target, self.mma, self.a, self.b, self.pipeline, self.waves, self.output.halves
            ),
            tile_time=TileTime(
                prologue_cycles(solution, self.output, self.a, self.b, self.pipeline),
                epilogue_cycles(solution, self.output, bool(self.agprs)),
                result_cycles(solution, self.output),
                chains=int(self.chained is not None),
            ),
        )

    @property
    def occupancy(self) -> int:
        target = self.target
        registers = round_up(round_up(self.vgprs, 4) + self.agprs, target.register_granule)
        per_simd = min(target.max_waves_per_simd, target.vector_registers // registers)
        by_lds = target.halves * target.lds_bytes // round_up(self._lds_bytes or 1, target.lds_granule)
        return min(per_simd * target.simds // self.waves, by_lds)


AnyPlan = Plan | UtilityPlan | SourcePlan


def plan(solution: Solution) -> AnyPlan:
    """Work out the solution's geometry, or raise `Infeasible` with the rule that it breaks."""
    if solution.own != OwnKernel():
        return plan_source(solution, lambda generated: plan(generated).info)
    return _plan_gemm(solution) if solution.problem.kernel == GEMM else plan_utility(solution)


def _plan_gemm(solution: Solution) -> Plan:
    check_rules(solution)
    target, formats = TARGETS[solution.target], choose_formats(solution)
    mma, tuning = choose_mma(solution, formats), solution.tuning
    waves_per_simd = ceil_div(prod(tuning.wave_group), target.simds)
    share = target.vector_registers // waves_per_simd // target.register_granule * target.register_granule
    allowed = min(share, target.arch.vgprs + target.arch.agprs)
    wave_tiles = [tuning.tile[axis] // (tuning.waves[axis] * mma.shape[axis]) for axis in (0, 1)]
    accumulators = wave_tiles[0] * wave_tiles[1] * mma.result.registers * solution.epilogue.halves
    if accumulators >= allowed:
        raise _too_many_registers(solution, f"{accumulators} for accumulators alone", allowed)
    a, b = plan_operands(solution, mma, formats)
    _check_size(solution, mma, a, b)
    in_agprs = mma.atom.on_matrix_unit and not any(each.decoding.reads_accumulators for each in formats)
    in_agprs &= tuning.waves_k == 1 or accumulators > MOST_ADDED_IN_PLACE
    agprs = min(accumulators, target.arch.agprs) if in_agprs else 0
    vgprs = min(target.arch.vgprs, (allowed - agprs) // 4 * 4)
    for candidate in _candidates(solution, mma, a, b, agprs, room=vgprs - (accumulators - agprs)):
        if candidate.vgprs <= vgprs:
            if mma.atom.scales_by_row and (end := candidate.tail.scratch[1] + b.scratch) > BANK:
                raise _too_many_registers(solution, f"{end} for scales, which must lie below v{BANK}", vgprs)
            return _overlapping(candidate, vgprs)
    raise _too_many_registers(solution, str(candidate.vgprs + agprs), vgprs + agprs)


def _overlapping(planned: Plan, most_vgprs: int) -> Plan:
    """Add registers that let the loops overlap the epilogue's work, if no workgroup loses its place by it."""
    solution, first = planned.solution, planned.vgprs
    has_temporaries = any(x.name == "temp" and x.phases & MAIN_LOOP for x in planned.regions)
    if has_temporaries and can_chain(solution, planned.mma, (planned.a, planned.b), planned.pipeline):
        region = Region("chained_stores", "v", round_up(first, 2), CHAIN_REGISTERS, ALWAYS)
        larger = planned._replace(chained=region)
    elif (count := planned.epilogue.vectors.registers) and schedule_of(solution).prefetches_vectors:
        larger = planned._replace(prefetched=(region := Region("prefetched", "v", first, count, ALWAYS)))
    else:
        return planned
    larger = larger._replace(regions=(*planned.regions, region))
    return larger if larger.vgprs <= most_vgprs and larger.occupancy == planned.occupancy else planned


def _check_size(solution: Solution, mma: Mma, a: Operand, b: Operand) -> None:
    size, capacity = buffer_bytes(a.trimmed(), b.trimmed()), TARGETS[solution.target].lds_bytes
    multiplies = iteration_multiplies(mma, a, b)
    if size > capacity:
        rule, excess = f"one tile needs {size} bytes of LDS, and there are {capacity}", size / capacity
    elif multiplies > MAX_MULTIPLIES:
        rule = f"a wave would make {multiplies} multiplies for one tile, and the limit is {MAX_MULTIPLIES}"
        excess = multiplies / MAX_MULTIPLIES
    else:
        return
    (m, n, k), least = solution.tuning.tile, mma.shape[2] * solution.tuning.waves_k
    depths = (k // parts for parts in divisors(k // least) if parts >= excess)
    raise Infeasible("tile", rule, next((f"{m}x{n}x{depth}" for depth in depths), None))


def _candidates(
    solution: Solution, mma: Mma, a: Operand, b: Operand, agprs: int, room: int
) -> Iterator[Plan]:
    """Try each pipeline, then the tail loop alone, which needs the fewest registers and least LDS."""
    output, epilogue, fixed = plan_epilogue(solution, mma, a, b, budget.fixed_registers(), room)
    multiplies, target = iteration_multiplies(mma, a, b), TARGETS[solution.target]
    options: list[Pipeline | None] = [
        pipeline
        for pipeline in pipelines(solution, mma, a, b)
        if pipeline.unroll * multiplies <= MAX_PIPELINED_MULTIPLIES
    ]
    pinned = [name for name in "ab" if solution.key(f"scale_read_{name}") == THROUGH_LDS]
    if pinned:  # which the tail loop alone would not honour
        if not options:
            raise Infeasible(
                f"scale_read_{pinned[0]}", "no main loop fits LDS and the instruction cache", DIRECT
            )
    elif solution.tuning.lds_buffers in (None, 1):
        options.append(None)
    elif not options:
        raise Infeasible("lds_buffers", "the unrolled loop would not fit the instruction cache", "1")
    squeezes = (False,) if "loop" in dict(solution.fragments) else (False, True)
    for pipeline, tight in product(options, squeezes):
        operands, buffers = ((a, b), pipeline.buffers) if pipeline else ((a.trimmed(), b.trimmed()), 1)
        registers = fixed.copy()
        # With banks, what the loops share goes first: an instruction's scales must lie in the lowest.
        shared = budget.shared_registers(registers, operands, buffers) if target.arch.has_banks else None
        loop = budget.loop_registers(registers, operands, pipeline, tight) if pipeline else None
        addresses = 0 if shared else budget.shared_registers(RegisterMap("v"), operands, buffers).end
        unaligned, cycles = None, multiplies * mma.cycles
        fits_twice = pipeline and 2 * pipeline.unroll * multiplies <= MAX_PIPELINED_MULTIPLIES
        if pipeline and fits_twice and needs_unaligned_loop(target, pipeline, operands, cycles):
            unaligned = plan_unaligned_loop(registers, pipeline, operands, room - addresses)
        taken = max(registers.end(PIPELINED), epilogue.end - addresses) if loop else room
        tail = budget.tail_registers(registers, operands, min(room - addresses, taken))
        shared = shared or budget.shared_registers(registers, operands, buffers)
        spilled = output.all_accumulators - agprs
        alignment = _alignment(target, registers.end(), spilled, room - epilogue.vectors.registers)
        spill = registers.take("spilled_accum", spilled, ALWAYS, alignment)
        places = loop, tail, shared, epilogue, agprs, spill, tuple(registers.regions)
        yield Plan(solution, mma, operands[0], operands[1], output, pipeline, *places, unaligned)


def _alignment(target: Target, first: int, accumulators: int, room: int) -> int:
    """Start whole banks of accumulators with a bank, which spares switches, if that costs no occupancy."""
    aligned, file = round_up(first, BANK), target.vector_registers
    is_free = aligned <= room and file // (aligned + accumulators) == file // (first + accumulators)
    return BANK if target.arch.has_banks and accumulators >= BANK and is_free else 2


def _too_many_registers(solution: Solution, needed: str, allowed: int) -> Infeasible:
    m, n, k = solution.tuning.tile
    halved = f"{m // 2}x{n}x{k}" if m >= n else f"{m}x{n // 2}x{k}"
    return Infeasible("tile", f"a wave has {allowed} vector registers, and this needs {needed}", halved)
