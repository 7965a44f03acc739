"""Binds the loops' fragments to a plan, under the names by which templates use them."""

from functools import lru_cache
from typing import Any

from subtile.codegen.mainloop.guarded_loop import GuardedLoop
from subtile.codegen.mainloop.inputs import InputPlan, Inputs
from subtile.codegen.mainloop.main_loop import MainLoop
from subtile.codegen.mainloop.multiply import Accumulators, Multiplier
from subtile.codegen.scalars import Arguments
from subtile.codegen.templating import Templates
from subtile.geometry import Plan
from subtile.geometry.operand import Operand
from subtile.target import Element

REMEMBERED_LOOPS = 256


class Loops:
    """Each fragment sees only the part of the plan that it depends on, and is remembered by it."""

    def __init__(self, templates: Templates) -> None:
        self._templates = templates
        remember = lru_cache(maxsize=REMEMBERED_LOOPS)
        self._inputs, self._main, self._guarded = remember(Inputs), remember(MainLoop), remember(GuardedLoop)

    def context(self, planned: Plan, arguments: Arguments) -> dict[str, Any]:
        total = planned.output.accumulators
        accumulators = Accumulators(total, planned.agprs, planned.spill if total > planned.agprs else 0)
        inputs = self._inputs(_input_plan(planned, arguments, accumulators), self._templates)
        elements = planned.a.element, planned.b.element
        return {
            "accumulators": accumulators,
            "inputs": inputs,
            "multiply": Multiplier(planned.mma, elements, planned.a.tiles, accumulators),
            "loop": planned.pipeline and self._main(inputs, planned.pipeline, planned.loop),
            "guarded": self._guarded(inputs, planned.guarded),
        }


def _input_plan(planned: Plan, arguments: Arguments, accumulators: Accumulators) -> InputPlan:
    block_scaled = planned.a.scales or planned.b.scales
    return InputPlan(
        planned.mma.depth,
        planned.mma.cycles,
        (_by_width(planned.a), _by_width(planned.b)),
        (arguments.tensor("a"), arguments.tensor("b")),
        (arguments.tensor("mx_a"), arguments.tensor("mx_b")) if block_scaled else (),
        (planned.lds_offset(planned.a), planned.lds_offset(planned.b)),
        planned.buffers,
        planned.shared,
        accumulators,
    )


def _by_width(operand: Operand) -> Operand:
    """Moving data needs only its width, unless it is converted on the way."""
    if operand.lanes.register_bits != operand.element.bits:
        return operand
    return operand._replace(element=Element("", operand.element.bits, "", ""))
