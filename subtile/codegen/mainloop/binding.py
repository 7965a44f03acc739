"""Binds the loops' fragments to a plan, under the names by which templates use them."""

from functools import cache, partial
from typing import Any

from subtile.base import memo
from subtile.codegen.arguments import Arguments
from subtile.codegen.mainloop.clusters import cluster_length
from subtile.codegen.mainloop.halves import Halves
from subtile.codegen.mainloop.inputs import InputPlan, Inputs
from subtile.codegen.mainloop.main_loop import MainLoop
from subtile.codegen.mainloop.multiply import Accumulators, Multiplier
from subtile.codegen.mainloop.spelling import Spelling
from subtile.codegen.mainloop.stagger import Stagger
from subtile.codegen.mainloop.tail_loop import TailLoop
from subtile.codegen.mainloop.wave_sums import WaveAdder
from subtile.codegen.pointer_arrays import PointerArray
from subtile.codegen.rows import rows_of
from subtile.codegen.templating import Templates
from subtile.contract.schedules import schedule_of
from subtile.geometry import Plan
from subtile.geometry.budget import FIRST_FREE
from subtile.isa import v

MOST_LANDING = 32  # registers: as many reads as LDS queues


class Loops:
    """Makes the loops. Each is remembered by the part of the plan that it depends on."""

    def __init__(self, templates: Templates) -> None:
        self._spelling = cache(partial(Spelling, templates))
        self._inputs = memo.per_kernel(Inputs)
        self._main, self._tail = memo.per_kernel(MainLoop), memo.per_kernel(TailLoop)

    def context(self, planned: Plan, arguments: Arguments) -> dict[str, Any]:
        spill = planned.spill if planned.output.all_accumulators > planned.agprs else 0
        accumulators = Accumulators(planned.output.accumulators, planned.agprs, spill)
        spelling = self._spelling(tuple(map(planned.solution.tuning.cache_bits, "ab")))
        inputs = self._inputs(_input_plan(planned, arguments, accumulators), spelling)
        return {
            "accumulators": accumulators,
            "inputs": inputs,
            "halves": Halves(arguments["m"], accumulators) if planned.output.halves > 1 else None,
            "multiply": Multiplier(planned.mma, planned.a.tiles, accumulators),
            "loop": planned.pipeline
            and self._main(inputs, planned.pipeline, planned.loop, bool(planned.chained)),
            "unaligned": planned.unaligned and self._main(inputs, *planned.unaligned),
            "wave_sums": _wave_adder(planned, accumulators),
            "tail": self._tail(inputs, planned.tail, not planned.takes_any_lines),
        }


def _wave_adder(planned: Plan, accumulators: Accumulators) -> WaveAdder | None:
    if (layout := planned.wave_sums) is None:
        return None
    landing = v(FIRST_FREE, min(planned.spill - FIRST_FREE, MOST_LANDING))
    waves = planned.solution.tuning.wave_group
    return WaveAdder(layout, waves, accumulators, planned.mma.atom.accumulator, landing)


def _input_plan(planned: Plan, arguments: Arguments, accumulators: Accumulators) -> InputPlan:
    return InputPlan(
        planned.target.arch,
        planned.mma.depth,
        planned.mma.cycles,
        (planned.a.path, planned.b.path),
        (arguments.tensor("a"), arguments.tensor("b")),
        tuple(x.scales and arguments.tensor(x.scales.tensor) for x in (planned.a, planned.b)),
        planned.lds_offsets,
        planned.buffers,
        planned.shared,
        accumulators,
        rows_of(planned.solution.tuning.tile, schedule_of(planned.solution).is_indexed),
        arguments["k"],
        planned.a.scales and arguments.get(planned.a.scales.k_shift),
        tuple(PointerArray.of(arguments, x.name, x.element.bits) for x in (planned.a, planned.b)),
        Stagger.of(planned),
        cluster_length(planned),
    )
