"""From a solution to its assembly: plan, bind fragments to the plan, render, run the passes."""

from collections.abc import Mapping
from typing import Any

from subtile.base import memo
from subtile.base.errors import SubtileError
from subtile.codegen import passes, template_files
from subtile.codegen.arguments import Arguments, argument_registers
from subtile.codegen.descriptor import describe_kernel
from subtile.codegen.epilogue.driver import Operations
from subtile.codegen.epilogue.frame import Frame, FramePlan
from subtile.codegen.epilogue.matrix import matrix_of
from subtile.codegen.epilogue.operation import StoredInput
from subtile.codegen.epilogue.portions import Portions
from subtile.codegen.epilogue.whole_tile import WholeTile
from subtile.codegen.legend import with_legend
from subtile.codegen.mainloop.binding import Loops
from subtile.codegen.prologue import Prologue
from subtile.codegen.scalars import SCALAR_COUNT
from subtile.codegen.templating import Templates
from subtile.codegen.tiles import ROLES, OneTile
from subtile.codegen.user_fragments import UserFragments, keys_for_users
from subtile.contract import signature
from subtile.contract.assembly import Assembly
from subtile.contract.keys import spell
from subtile.contract.launch import roles
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.contract.unit import KernelUnit
from subtile.geometry import Plan, plan
from subtile.geometry.epilogue import EPILOGUE_ADDRESSES
from subtile.geometry.register_map import ALWAYS, EPILOGUE, Region
from subtile.isa import Label, a, s, v
from subtile.target import ELEMENTS
from subtile.target.elements import working_type


class Generator:
    """Renders kernels from the given texts of templates and fragment files. It reads no file itself.

    Each part of a kernel is bound to only the part of the plan that it depends on, and remembered by it.
    """

    def __init__(self, templates: Mapping[str, str], fragments: Mapping[str, str]) -> None:
        self._templates = Templates(templates)
        self._user_fragments = UserFragments(fragments)
        self._loops = Loops(self._templates)
        self._frame, self._whole_tile = memo.per_kernel(Frame), memo.per_kernel(WholeTile)
        self._operations = memo.per_kernel(Operations)

    def render(self, solution: Solution, *, named: bool = False) -> tuple[Assembly, ...]:
        """The solution's kernels, in the order of their launches. If `named`, registers have names."""
        return self.render_plan(plan(solution), named=named)

    def render_plan(self, planned: Plan, *, named: bool = False) -> tuple[Assembly, ...]:
        solution = planned.solution
        info, arguments = planned.info, argument_registers(signature.arguments(solution))
        context = self._context(planned, arguments)
        kernels = []
        for role in roles(solution):
            own = argument_registers(role.arguments) if role.arguments else arguments
            schedule = ROLES[role.name](planned, info, own, context["results"])
            kernel = self._render(role, schedule, context)
            if named:
                kernel = kernel._replace(code=with_legend(kernel.code, _regions(schedule)))
            kernels.append(kernel)
        return tuple(kernels)

    def _render(self, role: KernelUnit, schedule: OneTile, context: dict[str, Any]) -> Assembly:
        planned, resources = schedule.planned, schedule.resources
        name = planned.solution.name + role.suffix
        declared = v(0, resources.vgprs).mask | s(0, SCALAR_COUNT).mask
        declared |= a(0, resources.agprs).mask if resources.agprs else 0
        accumulators = context["accumulators"] if schedule.has_accumulators else None
        full_waits: list[passes.FullWait] = []
        try:
            items = self._templates.render(
                template_files.role_template(role.name),
                prologue=Prologue(schedule.arguments, planned.target.arch),
                schedule=schedule,
                portions=Portions(planned.output, accumulators, schedule.frame.all_values),
                **context,
            )
            code = passes.finish(items, planned.target, declared, full_waits.append)
        except SubtileError as error:
            raise SubtileError(f"{name} ({planned.solution.target}): {error}") from error
        kernel = describe_kernel(name, code, planned.target, resources, schedule.arguments)
        return kernel._replace(warnings=tuple(dict.fromkeys(map(str, full_waits))))

    def _context(self, planned: Plan, arguments: Arguments) -> dict[str, Any]:
        """What templates can use, whichever of the solution's kernels they make."""
        solution, loops = planned.solution, self._loops.context(planned, arguments)
        frame = self._frame(_frame_plan(planned, arguments))
        place = self._user_fragments.placer(solution)
        inputs = tuple(StoredInput(x.element, x.k_contiguous) for x in (planned.a, planned.b))
        around = frame, arguments, planned.epilogue.own, inputs, place if solution.fragments else None
        d = matrix_of("D", frame, arguments.tensor("d"), ELEMENTS[solution.problem.d])
        return {
            "solution": keys_for_users(solution),
            "summary": _summary(planned),
            "label": Label,
            "fragment": place,
            **loops,
            "whole_tile": self._whole_tile(d, loops["accumulators"]),
            "results": frame,
            "d": d,
            "operations": self._operations(operations(solution), *around),
            "has_epilogue_fragment": "epilogue" in dict(solution.fragments),
        }


def _regions(schedule: OneTile) -> list[Region]:
    planned = schedule.planned
    sums = [Region("accumulators", "a", 0, planned.agprs, ALWAYS)] if planned.agprs else []
    regions = [*schedule.arguments.regions, *planned.regions, *sums, *schedule.regions]
    return regions if schedule.has_accumulators else [x for x in regions if x.phases & EPILOGUE]


def _frame_plan(planned: Plan, arguments: Arguments) -> FramePlan:
    registers, count = planned.epilogue, planned.output.portion_registers
    return FramePlan(
        planned.target.instruction_set,
        planned.mma.atom.accumulator,
        working_type(ELEMENTS[planned.solution.problem.d]),
        planned.output,
        planned.solution.tuning.wave_group,
        v(registers.values, count * planned.output.halves),
        v(registers.incoming, count),
        v(registers.addresses, EPILOGUE_ADDRESSES),
        arguments["m"],
        (arguments["scatter"], arguments["n"]) if schedule_of(planned.solution).is_indexed else None,
    )


def _summary(planned: Plan) -> str:
    mma, output = planned.mma, planned.output
    instruction = mma.atom.mnemonic if mma.atom.on_matrix_unit else "the vector ALU"
    return f"Each wave computes {spell(output.wave_shape)}, as {spell(output.tiles)} tiles of {instruction}."
