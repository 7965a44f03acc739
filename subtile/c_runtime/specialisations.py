"""A specialisation is all of a solution that rules may branch on. Its rules are traced once, for all targets.

The solution's other numbers are its terms. Each is named by its path within a `Kernel`.
"""

from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

from subtile.base.formula import Formula
from subtile.c_runtime.capabilities import Demand, demands
from subtile.c_runtime.encoding import Section, formula_section, listed, text, u32
from subtile.c_runtime.rules import Kernel, trace_launch, trace_limits, trace_speed
from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import changes_result
from subtile.contract.speed_terms import Terms

Path = tuple[int, ...]


class Specialisation(NamedTuple):
    solution: tuple[object, ...]  # all of it but its target, and of its tuning only the switches
    schedule: str
    absent: tuple[bool, ...]  # which of the kernel's facts are None


_sections: dict[Specialisation, Section] = {}


def specialisation_of(info: KernelInfo) -> Specialisation:
    _, problem, tuning, *rest = info.solution._replace(label="", templates="")
    fixed = problem, *[value for value in tuning if isinstance(value, bool)], *rest, info.argument_bytes
    return Specialisation(fixed, schedule_of(info.solution).name, tuple([x is None for x in info]))


@cache
def speed_section(target: str, schedule: str) -> Section:
    formula, first = Formula(), Kernel._fields.index("terms")
    terms = Terms._make(formula.term((first, place)) for place in range(len(Terms._fields)))
    trace_speed(formula, terms, target, schedule)
    return formula_section(formula)[0]


def specialisation_section(specialisation: Specialisation, example: Kernel) -> Section:
    if specialisation not in _sections:
        _sections[specialisation] = _trace(example)
    return _sections[specialisation]


def _trace(example: Kernel) -> Section:
    solution, limits, launch = example.info.solution, Formula(), Formula()
    trace_limits(limits, _with_terms(limits, example), solution)
    steps = trace_launch(launch, _with_terms(launch, example), example.info)
    used = [x for step in steps for x in (step.workgroups, step.threads, *(y.value for y in step.arguments))]
    launch_section, node = formula_section(launch, used)
    return [
        u32(changes_result(solution.fragments)),
        *_serves_section(demands(solution.problem)),
        *formula_section(limits)[0],
        *launch_section,
        listed(
            text(step.suffix)
            + u32(node(step.workgroups), node(step.threads))
            + listed(u32(x.kind) + text(x.name) + u32(node(x.value)) for x in step.arguments)
            for step in steps
        ),
    ]


@cache
def _serves_section(demanded: tuple[Demand, ...]) -> Section:
    formula = Formula()
    for words, message in demanded:
        formula.refuse(1 - reduce(or_, map(formula.has_word, words), 0), message)
    return formula_section(formula)[0]


def _with_terms(formula: Formula, example: Kernel) -> Kernel:
    """Replace numbers by terms, and blank the target and speed, so that a trace holds for every kernel."""

    def visit(value: Any, path: Path) -> Any:
        if type(value) in (int, float):
            return formula.term(path)
        if not isinstance(value, tuple):
            return value
        return getattr(value, "_make", tuple)([visit(x, (*path, place)) for place, x in enumerate(value)])

    kernel: Kernel = visit(example._replace(terms=None), ())  # type: ignore[arg-type]
    solution = example.info.solution.with_keys(target="", tuning=kernel.info.solution.tuning)
    return kernel._replace(info=kernel.info._replace(solution=solution))
