"""From a solution to its assembly: plan, bind fragments to the plan, render, run the passes."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from subtile.base import memo
from subtile.base.errors import SubtileError
from subtile.codegen import passes, template_files
from subtile.codegen.arguments import Arguments, Prologue, argument_registers
from subtile.codegen.descriptor import describe_kernel, with_prefetch
from subtile.codegen.epilogue.context import ContextPlan, EpilogueContext
from subtile.codegen.epilogue.driver import Operations
from subtile.codegen.epilogue.matrix import matrix_of
from subtile.codegen.epilogue.operation import StoredInput
from subtile.codegen.epilogue.subtile_loop import SubtileLoop
from subtile.codegen.epilogue.whole_tile import WholeTile
from subtile.codegen.hosts import host_code
from subtile.codegen.legend import with_legend
from subtile.codegen.mainloop.binding import Loops
from subtile.codegen.mainloop.reordering import reorder
from subtile.codegen.pointer_arrays import PointerArray
from subtile.codegen.preload import has_sizes_first, with_both_entries
from subtile.codegen.scalars import SCALAR_COUNT
from subtile.codegen.templating import Templates
from subtile.codegen.tiles import UNITS, OneTile
from subtile.codegen.tiles.chain import Chain
from subtile.codegen.user_fragments import UserFragments, keys_for_users
from subtile.codegen.utilities import UTILITY_CODE, UtilityCode
from subtile.contract import signature
from subtile.contract.kernel import KernelInfo, Resources
from subtile.contract.keys import spell
from subtile.contract.launch import units
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.contract.unit import Assembly, KernelUnit
from subtile.contract.utilities import UTILITIES
from subtile.geometry import AnyPlan, Plan, plan
from subtile.geometry.epilogue import EPILOGUE_ADDRESSES
from subtile.geometry.register_map import ALWAYS, EPILOGUE, Region
from subtile.isa import Label, a, s, v
from subtile.target import ELEMENTS, TARGETS
from subtile.target.elements import working_type


class Generator:
    """Renders kernels from the given texts of templates and fragment files. It reads no file itself.

    Each part of a kernel is bound to only the part of the plan that it depends on, and remembered by it.
    """

    renderer, fragment_runner = Templates, UserFragments

    def __init__(
        self,
        templates: Mapping[str, str],
        fragments: Mapping[str, str],
        variants: Mapping[str, Mapping[str, str]] | None = None,
        folder: str = "",
    ) -> None:
        """`variants` has all the templates of each `folder` that a solution's `templates` may name."""
        self._folder = folder

        @cache
        def variant(name: str) -> Generator:
            made = type(self)(texts := (variants or {})[name], fragments, folder=name)
            made._templates.folders = {file: name for file, _ in texts.items() - templates.items()}
            return made

        self._variant = variant
        self._templates = self.renderer(templates)
        self._user_fragments = self.fragment_runner(fragments)
        self._loops = Loops(self._templates)
        self._results, self._whole_tile = memo.per_kernel(EpilogueContext), memo.per_kernel(WholeTile)
        self._operations = memo.per_kernel(Operations)

    def render(self, solution: Solution, *, named: bool = False) -> tuple[Assembly, ...]:
        """The solution's kernels, in the order of their launches. If `named`, registers have names."""
        return self.render_plan(plan(solution), named=named)

    def render_plan(self, planned: AnyPlan, *, named: bool = False) -> tuple[Assembly, ...]:
        solution, info = planned.solution, planned.info
        if solution.own.source:
            raise SubtileError(f"{solution.name} comes from {solution.own.source}, and is not generated")
        if solution.templates != self._folder:
            return self._variant(solution.templates).render_plan(planned, named=named)
        arguments = argument_registers(signature.arguments(solution))
        context = self._context(planned, arguments) if isinstance(planned, Plan) else {}
        kernels = []
        for unit in units(solution):
            own = argument_registers(unit.arguments) if unit.arguments else arguments
            if isinstance(planned, Plan) and unit.name not in UTILITIES:
                schedule = UNITS[unit.name](planned, info, own, context["results"])
                kernels.append(self._render_gemm(unit, schedule, context, named))
            else:
                kernels.append(self._render_utility(unit, info, own, named))
        if context and context["operations"].forgets_rows:
            raise _outdated(solution, "a reduction along `m` needs `operations.store_rows` in epilogue.s.j2")
        return tuple(kernels)

    def _render_gemm(
        self, unit: KernelUnit, schedule: OneTile, shared: dict[str, Any], named: bool
    ) -> Assembly:
        planned, arguments, vectors = schedule.planned, schedule.arguments, schedule.vectors
        solution, arch = planned.solution, planned.target.arch
        preloads = (
            solution.tuning.preload_arguments and arch.preloads_arguments and has_sizes_first(arguments)
        )
        parts = shared["inputs"], shared["loop"], shared["whole_tile"]
        chain = Chain(schedule, *parts) if planned.chained else None
        accumulators = shared["accumulators"] if schedule.has_accumulators else None
        context = shared | {
            "prologue": Prologue(arguments, arch, host_code(schedule.info, arguments), preloads),
            "subtiles": SubtileLoop(schedule.context, accumulators),
            "vectors": vectors,
            "chain": chain,
        }
        regions = [*_regions(schedule), *(chain.regions if chain else ())] if named else None
        kernel = self._render(solution, unit, schedule, schedule.resources, context, regions)
        if schedule.runs_epilogue and planned.epilogue.vectors.members and not vectors.is_staged:
            raise _outdated(solution, "scales and biases need `vectors.stage()` before the epilogue")
        return kernel

    def _render_utility(
        self, unit: KernelUnit, info: KernelInfo, arguments: Arguments, named: bool
    ) -> Assembly:
        solution, utility = info.solution, UTILITIES[unit.name]
        code = UTILITY_CODE.get(unit.name, UtilityCode)(solution.with_keys(**dict(unit.keys)), arguments)
        lds_bytes = 4 * utility.lds_words * info.resources.threads
        resources = info.resources._replace(vgprs=utility.vgprs, agprs=0, lds_bytes=lds_bytes)
        context = {"prologue": Prologue(arguments, TARGETS[solution.target].arch)}
        return self._render(solution, unit, code, resources, context, [*arguments.regions] if named else None)

    def _render(
        self,
        solution: Solution,
        unit: KernelUnit,
        schedule: OneTile | UtilityCode,
        resources: Resources,
        context: dict[str, Any],
        regions: list[Region] | None,
    ) -> Assembly:
        name, target = solution.name + unit.suffix, TARGETS[solution.target]
        declared = v(0, resources.vgprs).mask | s(0, SCALAR_COUNT).mask
        declared |= a(0, resources.agprs).mask if resources.agprs else 0
        full_waits: list[passes.FullWait] = []
        try:
            items = self._templates.render(
                template_files.unit_template(unit.name),
                solution=keys_for_users(solution),
                label=Label,
                schedule=schedule,
                **context,
            )
            blocks = passes.finish(items, target, declared, full_waits.append)
        except SubtileError as error:
            raise SubtileError(f"{name} ({solution.target}): {error}") from error
        kernel = describe_kernel(name, blocks, target, resources, schedule.arguments)
        if regions is not None:
            kernel = kernel.with_code(with_legend(kernel.code, regions))
        if context["prologue"].has_sizes:
            kernel = with_both_entries(kernel, schedule.arguments)
        if solution.tuning.prefetch_instructions and target.arch.instruction_prefetch:
            kernel = with_prefetch(kernel, target.arch.instruction_prefetch)
        return kernel._replace(warnings=tuple(dict.fromkeys(map(str, full_waits))))

    def _context(self, planned: Plan, arguments: Arguments) -> dict[str, Any]:
        """Collect what the templates of a GEMM can use, whichever of its kernels they make."""
        solution, loops = planned.solution, self._loops.context(planned, arguments)
        results = self._results(_context_plan(planned, arguments, self._templates))
        place = self._user_fragments.placer(solution)
        inputs = tuple(StoredInput(x.element, x.k_contiguous) for x in (planned.a, planned.b))
        shared = results, arguments, inputs, place if solution.fragments else None
        stored = ELEMENTS[solution.problem.d]
        d = matrix_of(
            "D", results, arguments.tensor("d"), stored, PointerArray.of(arguments, "d", stored.bits)
        )
        return {
            "summary": _summary(planned),
            "fragment": place,
            **loops,
            "reorder": partial(reorder, self._templates, loops["multiply"]),
            "whole_tile": self._whole_tile(d, loops["accumulators"]),
            "results": results,
            "d": d,
            "operations": self._operations(operations(solution), *shared),
            "has_epilogue_fragment": "epilogue" in dict(solution.fragments),
        }


def render_builtin(symbols: Mapping[str, Solution]) -> list[Assembly]:
    """Render solutions of one kernel each from our own templates, under symbols that a host dictates."""
    generator = Generator(template_files.builtin_texts(), {})
    return [generator.render(solution)[0].renamed(symbol) for symbol, solution in symbols.items()]


def _outdated(solution: Solution, rule: str) -> SubtileError:
    return SubtileError(f"{solution.name}: {rule}. {template_files.HOW_TO_UPGRADE}")


def _regions(schedule: OneTile) -> list[Region]:
    planned = schedule.planned
    sums = [Region("accum", "a", 0, planned.agprs, ALWAYS)] if planned.agprs else []
    regions = [*schedule.arguments.regions, *planned.regions, *sums, *schedule.regions]
    return regions if schedule.has_accumulators else [x for x in regions if x.phases & EPILOGUE]


def _context_plan(planned: Plan, arguments: Arguments, templates: Templates) -> ContextPlan:
    registers, count = planned.epilogue, planned.output.subtile_registers
    return ContextPlan(
        planned.target.instruction_set,
        planned.mma.atom.accumulator,
        working_type(ELEMENTS[planned.solution.problem.d]),
        planned.output,
        planned.solution.tuning.wave_group,
        v(registers.values, count * planned.output.halves),
        v(registers.incoming, count),
        v(registers.addresses, EPILOGUE_ADDRESSES),
        registers.vectors,
        registers.own,
        arguments["m"],
        (arguments["scatter"], arguments["n"]) if schedule_of(planned.solution).is_indexed else None,
        templates,
        template_files.matrix_tags(planned.solution.tuning),
        tuple(map(planned.solution.tuning.cache_bits, "cd")),
    )


def _summary(planned: Plan) -> str:
    mma, output = planned.mma, planned.output
    instruction = mma.atom.mnemonic if mma.atom.on_matrix_unit else "the vector ALU"
    return f"Each wave computes {spell(output.wave_shape)}, as {spell(output.tiles)} tiles of {instruction}."
