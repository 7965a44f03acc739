"""From a solution to its assembly: plan, bind fragments to the plan, render, run the passes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from subtile.base.errors import SubtileError
from subtile.codegen import passes, template_files
from subtile.codegen.descriptor import describe_kernel
from subtile.codegen.epilogue.batches import Batches
from subtile.codegen.epilogue.fused import Fused, FusedPlan
from subtile.codegen.epilogue.results import ResultPlan, Results
from subtile.codegen.epilogue.whole_tile import WholeTile
from subtile.codegen.mainloop.binding import Loops
from subtile.codegen.scalars import SCALAR_COUNT, Arguments, argument_registers
from subtile.codegen.templating import Templates
from subtile.codegen.tiles.launch import Launch
from subtile.codegen.tiles.partial_sums import PartialSums
from subtile.codegen.user_fragments import UserFragments
from subtile.contract import abi
from subtile.contract.assembly import Assembly
from subtile.contract.kernel import Resources
from subtile.contract.solution import Solution, spell
from subtile.geometry import Plan, plan
from subtile.geometry.epilogue import EPILOGUE_ADDRESSES
from subtile.isa import Label, a, s, v
from subtile.target import ELEMENTS

REMEMBERED_PARTS = 256


class Generator:
    """Renders kernels from the given texts of templates and fragment files. It reads no file itself.

    Each part of a kernel is bound to only the part of the plan that it depends on, and remembered by it.
    """

    def __init__(self, templates: Mapping[str, str], fragments: Mapping[str, str]) -> None:
        self._templates = Templates(templates)
        self._user_fragments = UserFragments(fragments)
        remember = lru_cache(maxsize=REMEMBERED_PARTS)
        self._loops = Loops(self._templates)
        self._results, self._fused, self._whole_tile = remember(Results), remember(Fused), remember(WholeTile)

    def render(self, solution: Solution) -> tuple[Assembly, ...]:
        """The kernel, followed by its reducer if it splits K."""
        planned = plan(solution)
        info, arguments = planned.info, argument_registers(abi.arguments(solution))
        context = self._context(planned, arguments, info.workspace_per_tile)
        kernel = self._render(solution.name, template_files.KERNEL, planned, info.resources, context)
        if info.reducer is None:
            return (kernel,)
        context["launch"] = context["launch"]._replace(parts=1)
        context["batches"] = context["batches"]._replace(accumulators=None)
        resources = info.resources._replace(
            vgprs=context["partial_sums"].reducer_registers, agprs=0, lds_bytes=0
        )
        return kernel, self._render(info.reducer, template_files.REDUCER, planned, resources, context)

    def _render(
        self, name: str, template: str, planned: Plan, resources: Resources, context: dict[str, Any]
    ) -> Assembly:
        declared = v(0, resources.vgprs).mask | s(0, SCALAR_COUNT).mask
        declared |= a(0, resources.agprs).mask if resources.agprs else 0
        try:
            items = self._templates.render(
                template, fragment=self._user_fragments.placer(planned.solution), **context
            )
            code = passes.finish(items, planned.target, declared)
        except SubtileError as error:
            raise SubtileError(f"{name} ({planned.solution.target}): {error}") from error
        return describe_kernel(name, code, planned.target, resources, context["launch"].arguments)

    def _context(self, planned: Plan, arguments: Arguments, workspace_per_tile: int) -> dict[str, Any]:
        solution, output, registers = planned.solution, planned.output, planned.epilogue
        loops = self._loops.context(planned, arguments)
        accumulators = loops["accumulators"]
        results = self._results(_result_plan(planned, arguments))
        integer = planned.a.element.is_integer
        features = solution.scale, solution.bias, solution.activation
        partial_sums = None
        if solution.split_k > 1:
            threads = planned.waves * planned.target.wave_size
            partial_sums = PartialSums(
                arguments["workspace"],
                solution.split_k,
                workspace_per_tile,
                threads,
                integer,
                results.values,
                registers.end,
            )
        return {
            "solution": solution,
            "summary": _summary(planned),
            "label": Label,
            "launch": Launch(arguments, solution.tile, solution.split_k, planned.target.xcds),
            **loops,
            "whole_tile": self._whole_tile(results, accumulators),
            "results": results,
            "fused": self._fused(
                FusedPlan(arguments, integer, solution.d == "i32", *features, registers), results
            ),
            "batches": Batches(output, accumulators, results.values),
            "partial_sums": partial_sums,
            "has_epilogue_fragment": "epilogue" in dict(solution.fragments),
        }


def _result_plan(planned: Plan, arguments: Arguments) -> ResultPlan:
    registers, count, mma = planned.epilogue, planned.output.values, planned.mma
    return ResultPlan(
        planned.target,
        ELEMENTS[planned.solution.d],
        planned.a.element.is_integer,
        planned.output._replace(mma=mma._replace(op=mma.op and mma.op._replace(mnemonic=""))),
        planned.solution.waves,
        (arguments["m"], arguments["n"]),
        arguments.tensor("d"),
        arguments.tensor("c"),
        v(registers.values, count),
        v(registers.incoming, count),
        v(registers.addresses, EPILOGUE_ADDRESSES),
    )


def _summary(planned: Plan) -> str:
    mma, output = planned.mma, planned.output
    instruction = mma.op.mnemonic if mma.op else "the vector ALU"
    return f"Each wave computes {spell(output.wave_shape)}, as {spell(output.tiles)} tiles of {instruction}."
