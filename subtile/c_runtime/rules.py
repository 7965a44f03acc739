"""A solution's limits, speed and launches, traced from the rules that the Python runtime follows.

A `Kernel` here has traced terms for numbers, so that one formula serves a whole specialisation.
"""

from enum import IntEnum
from typing import NamedTuple

from subtile.base.branchless import Value, maximum, where
from subtile.base.expressions import evaluate
from subtile.base.formula import Formula
from subtile.base.rounding import round_up
from subtile.c_runtime.capabilities import implied_arguments, switches, word
from subtile.c_runtime.mistakes import refuse_mistakes
from subtile.contract import signature
from subtile.contract.arguments import Argument, Source
from subtile.contract.kernel import KernelInfo, Tiling
from subtile.contract.launch import ZEROED, LaunchPlan, launch_plan, most_tiles_on
from subtile.contract.schedules import SCHEDULES, Grid, schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.contract.speed import gpu_of, microseconds
from subtile.contract.speed_constants import constants_for
from subtile.contract.speed_terms import Terms, fused_instructions
from subtile.contract.unit import Sizes
from subtile.runtime.problem import Problem, limits
from subtile.target import TARGETS

_ALIGNMENT = 256  # of each array within the workspace
_NULL = -1  # as an offset in the workspace


class Kernel(NamedTuple):
    info: KernelInfo
    grid: Grid
    terms: Terms


class ArgumentKind(IntEnum):
    U32 = 0
    I32 = 1
    F32 = 2
    F64 = 3
    POINTER = 4  # the call's, by name
    IN_SCRATCH = 5
    IN_ZEROS = 6


class PackedArgument(NamedTuple):
    kind: ArgumentKind
    name: str
    value: Value = 0  # or its offset in the workspace


class TracedStep(NamedTuple):
    suffix: str
    workgroups: Value
    threads: Value
    arguments: list[PackedArgument]


def trace_speed(formula: Formula, terms: Terms, target: str, schedule: str) -> None:
    sizes, constants = _sizes(formula), constants_for(target)
    gpu = gpu_of(TARGETS[target].with_compute_units(sizes.compute_units))
    terms = terms._replace(fused=fused_instructions(lambda *pair: formula.has_word(word(*pair))))
    formula.outputs["microseconds"] = microseconds(SCHEDULES[schedule], terms, sizes, gpu, constants)


def trace_limits(formula: Formula, kernel: Kernel, solution: Solution) -> None:
    parameters = (each for operation in operations(solution) for each in operation.parameters)
    like_d = "c", "d", *(each.name for each in parameters if each.extent == "matrix" and each.name != "a")
    problem = Problem(solution.problem.settled(), *map(formula.number, Problem._fields[1:]))
    lds = [formula.number(f"ld_{name}") for name in like_d]
    used = where(formula.number("beta") != 0, lds[0], 0), *lds[1:]
    problem = problem._replace(ld_d=maximum(*lds), lds_like_d=used)
    for is_broken, message, numbers in limits(kernel.info, schedule_of(solution), kernel.grid, problem):
        formula.refuse(is_broken, message, *numbers, is_a_mistake=False)
    for name, tiling in kernel.info._asdict().items():
        if isinstance(tiling, Tiling):
            formula.outputs |= {f"{name}.{field}": value for field, value in tiling._asdict().items()}


def trace_launch(formula: Formula, kernel: Kernel, example: KernelInfo) -> list[TracedStep]:
    """Trace a solution's launches. `example` is any of the specialisation's, with its own numbers."""
    solution, threads = example.solution, kernel.info.resources.threads
    plan, sizes = launch_plan(example)._replace(grid=kernel.grid), _sizes(formula)
    arguments = {each.name: each for step in plan.steps for each in step.arguments}
    pointers = [name for name, x in arguments.items() if x.kind == "pointer" and x.source <= Source.OPTIONAL]
    allowed: dict[str, Value] = dict.fromkeys(pointers, 1)
    for name, key, is_off in switches(formula, solution.problem):
        is_given = formula.points(name) if name in allowed else formula.number(name) != 0
        allowed[name] = allowed.get(name, 1) & ~is_off
        formula.refuse(is_given & is_off, f"`{name}` is given, but the type leaves `{key}` off")
    refuse_mistakes(formula, kernel.info, solution, arguments)

    # A workspace is sized before the call's pointers are known, for all that the type allows.
    offsets = _lay_out_workspace(formula, arguments, _launch_values(plan, sizes, allowed))
    values = _launch_values(plan, sizes, {name: formula.points(name) for name in pointers})
    implied = implied_arguments(formula, solution.problem)

    formula.outputs |= {name: values[name] for name in ("grid_y", "grid_z") if name in values}

    def number(argument: Argument) -> Value:
        if argument.source is Source.COMPUTED:
            usual = (each for each in signature.arguments(solution) if each.kind == "u32")
            return evaluate(argument.name, {each.name: number(each) for each in usual})
        if solution.own.source and argument.name in ("alpha", "beta"):
            return formula.number(argument.name) + 0  # which is never -0, as in `runtime.call`
        is_derived = argument.source is Source.LAUNCH
        return values[argument.name] if is_derived else _number(formula, argument, implied)

    def packed(argument: Argument) -> PackedArgument:
        name, source = argument.name, argument.source
        if argument.kind != "pointer":
            return PackedArgument(ArgumentKind[argument.kind.upper()], name, number(argument))
        if name in pointers:
            return PackedArgument(ArgumentKind.POINTER, name)
        kind = ArgumentKind.IN_ZEROS if name in ZEROED else ArgumentKind.IN_SCRATCH
        offset = where(values[name] > 0, offsets[name], _NULL) if source is Source.LAUNCH else _NULL
        return PackedArgument(kind, name, offset)

    tiles, most = values["tiles"], most_tiles_on(kernel.info, kernel.grid)
    message = (
        "{} tiles are over the kernel's limit of {} for one launch; launch a part of the batch at a time"
    )
    formula.refuse(tiles > most, message, tiles, most, is_a_mistake=False)
    steps = []
    for step in plan.steps:
        workgroups = where(values["tiles"] > 0, values[step.grid], 0)
        suffix = step.kernel.removeprefix(solution.name)
        steps.append(TracedStep(suffix, workgroups, threads, list(map(packed, step.arguments))))
    return steps


def _sizes(formula: Formula) -> Sizes:
    return Sizes._make(map(formula.number, Sizes._fields))


def _number(formula: Formula, argument: Argument, implied: dict[str, Value]) -> Value:
    name = argument.name
    if argument.source is Source.CONSTANT:
        return argument.default
    if name in implied:
        return implied[name]
    if argument.default:
        return where(formula.is_listed(name), formula.number(name), argument.default)
    return formula.number(name)


def _launch_values(plan: LaunchPlan, sizes: Sizes, is_present: dict[str, Value]) -> dict[str, Value]:
    """Trace the launch plan. An operation's value is 0 without its array."""
    values = dict(plan.values(sizes, [each.array for each in plan.for_operations]))
    for name, array, _ in plan.for_operations:
        values[name] = where(is_present.get(array, 0), values[name], 0)
    return values


def _lay_out_workspace(
    formula: Formula, arguments: dict[str, Argument], sizes: dict[str, Value]
) -> dict[str, Value]:
    """Give each array's offset. The two totals are the formula's first outputs."""
    ends: dict[str, Value] = {"scratch_bytes": 0, "zeros_bytes": 0}
    offsets = {}
    for name, argument in arguments.items():
        if argument.kind == "pointer" and argument.source is Source.LAUNCH:
            memory = "zeros_bytes" if name in ZEROED else "scratch_bytes"
            offsets[name] = round_up(ends[memory], _ALIGNMENT)
            ends[memory] = offsets[name] + sizes[name]
    formula.outputs = ends | formula.outputs
    return offsets
