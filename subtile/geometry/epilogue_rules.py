"""Refuse an epilogue whose keys conflict, or that the target or the ABI cannot have."""

from functools import cache

from subtile.contract.abi import abi_of
from subtile.contract.arguments import Use
from subtile.contract.epilogue import conflicts, operations_for
from subtile.contract.problem_type import ProblemType
from subtile.contract.signature import epilogue_arguments
from subtile.contract.solution import Solution, changes_result
from subtile.geometry.infeasible import Infeasible
from subtile.target import TARGETS

MOST_ARGUMENT_BYTES = 128  # what the scalar registers hold beside those of C and D


def check_epilogue(solution: Solution) -> None:
    _check_problem(solution.problem, solution.target)
    if solution.problem.d == "f64" and changes_result(solution.fragments):
        raise Infeasible("fragments", "an epilogue fragment works on 32-bit values")
    if obstacle := abi_of(solution).obstacle(solution):
        raise Infeasible("abi", obstacle.rule, "native")


@cache
def _check_problem(problem: ProblemType, target: str) -> None:
    epilogue, elements = problem.epilogue, TARGETS[target].elements
    for conflict in conflicts(problem):
        raise Infeasible(*conflict)
    if epilogue.aux not in ("none", *elements):
        raise Infeasible("aux", f"{target} has no {epilogue.aux}", "f32")
    if epilogue.bias_gradient in ("a", "b") and problem.key(epilogue.bias_gradient) not in elements:
        raise Infeasible("bias_gradient", "it sums a plain matrix of floats", "none")
    arguments = epilogue_arguments(operations_for(epilogue, problem.d, True))
    size = sum(each.size for each in arguments if each.use is Use.EPILOGUE)
    if size > MOST_ARGUMENT_BYTES:
        rule = f"these operations take {size} bytes of arguments, and registers hold {MOST_ARGUMENT_BYTES}"
        raise Infeasible("fragments" if epilogue.own_arguments else "scale", rule)
