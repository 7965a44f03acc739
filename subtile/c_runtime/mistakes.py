"""What C checks of a call's pointers and strides. Python's arrays cannot have these mistakes."""

from subtile.base.branchless import Value, where
from subtile.base.formula import Formula
from subtile.base.rounding import ceil_div, round_up
from subtile.c_runtime.capabilities import word
from subtile.contract.arguments import Argument, Source
from subtile.contract.formats import GROUP_SHIFT, LARGE_GROUP, SMALL_GROUP, SMALLEST_GROUP, scale_arrays
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import ANY
from subtile.contract.operations.activation import CLAMPED_SILU
from subtile.contract.schedules import schedule_of
from subtile.contract.signature import operations
from subtile.contract.solution import Solution
from subtile.contract.utilities import GEMM
from subtile.geometry.arithmetic import per_whole_bytes
from subtile.runtime.problem import Problem
from subtile.target import ELEMENTS, GROUPS

_IN_EVERY_CALL = ("m", "n", "k", "batch", "alpha", "beta")
_LARGEST_SHIFT = 31


def refuse_mistakes(
    formula: Formula, info: KernelInfo, solution: Solution, arguments: dict[str, Argument]
) -> None:
    for name, argument in arguments.items():
        if argument.source is Source.CALLER and name not in _IN_EVERY_CALL:
            is_given = formula.points(name) if argument.kind == "pointer" else formula.is_listed(name)
            formula.refuse(~is_given, f"the kernel needs `{name}`, which the call does not give")
    has_result = formula.number("m") * formula.number("n") > 0
    if solution.problem.kernel == GEMM:
        has_product = has_result & (formula.number("k") > 0) & (formula.number("alpha") != 0)
        _inputs(formula, info, solution, has_product)
        _results(formula, solution, has_result)
    _parameters(formula, solution, has_result)
    if solution.epilogue.activation in ("clamp", ANY) and not solution.epilogue.gradient:
        low, high = "activation_alpha", "activation_beta"
        are_sound = formula.is_listed(low) & formula.is_listed(high)
        are_sound &= formula.number(low) <= formula.number(high)
        message = f"a clamp needs its bounds, in order, as `{low}` and `{high}`"
        formula.refuse(formula.has_word(word("activation", "clamp")) & ~are_sound, message)
    if solution.epilogue.activation == CLAMPED_SILU:
        are_sound = (formula.number("activation_alpha") > 0) & (formula.number("activation_beta") > 0)
        formula.refuse(
            ~are_sound, "the gate's slope and limit, `activation_alpha` and `activation_beta`, are positive"
        )


def _inputs(formula: Formula, info: KernelInfo, solution: Solution, are_read: Value) -> None:
    m, n, k = map(formula.number, "mnk")
    dense = Problem.dense(solution.problem, m, n, k)
    for name, length in (("a", dense.ld_a), ("b", dense.ld_b)):
        if tiling := info.tiling(name):
            length = round_up(k, tiling.groups * tiling.run)
            message = f"`{name}` is tiled, so `ld_{name}` must be {{}}, which is K padded for this kernel"
            formula.refuse(are_read & (formula.number(f"ld_{name}") != length), message, length)
        _matrix(formula, name, are_read, length)
        if (multiple := per_whole_bytes(ELEMENTS[solution.key(name)].bits)) > 1:
            _whole_bytes(formula, f"ld_{name}", are_read, multiple)
            _whole_bytes(formula, f"batch_stride_{name}", are_read & (formula.number("batch") > 1), multiple)
    for scales in filter(None, scale_arrays(solution)):
        _matrix(formula, scales.name, are_read, 1 if scales.k_shift else ceil_div(k, scales.k_per_item))
    if ELEMENTS[solution.problem.a].scaling == GROUPS:
        large, usual, small = (size.bit_length() - 1 for size in (LARGE_GROUP, SMALLEST_GROUP, SMALL_GROUP))
        least = where(formula.has_word(word("small_groups", True)), small, usual)
        least = where(formula.has_word(word("large_groups", True)), large, least)
        shift = formula.number(GROUP_SHIFT)
        message = f"`{GROUP_SHIFT}` is {{}}, but for this type must be from {{}} to {_LARGEST_SHIFT}"
        is_wrong = formula.is_listed(GROUP_SHIFT) & ((shift < least) | (shift > _LARGEST_SHIFT))
        formula.refuse(is_wrong, message, shift, least)


def _results(formula: Formula, solution: Solution, has_result: Value) -> None:
    m, batch, adds_c = formula.number("m"), formula.number("batch"), formula.number("beta") != 0
    _matrix(formula, "d", has_result, m)
    if any(operation.name == "add_c" for operation in operations(solution)):
        _matrix(formula, "c", has_result & adds_c, m)
    else:
        formula.refuse(adds_c, "this kernel adds no C, so beta must be 0")
    if solution.problem.pointer_array:
        for stride in (f"batch_stride_{name}" for name in "abcd"):
            formula.refuse(formula.number(stride) != 0, f"`{stride}` must be 0, for an array of pointers")
    elif not schedule_of(solution).is_indexed:
        is_shared = has_result & (batch > 1) & (formula.number("batch_stride_d") == 0)
        formula.refuse(is_shared, "`batch_stride_d` is 0, so the results of the batch would overlap")


def _parameters(formula: Formula, solution: Solution, has_result: Value) -> None:
    m, batch = formula.number("m"), formula.number("batch")
    for each in (x for operation in operations(solution) for x in operation.parameters):
        is_given = formula.points(each.name)
        if each.extent == "matrix":
            _matrix(
                formula,
                each.name,
                has_result & (is_given | each.required),
                ceil_div(m, each.group) if each.group > 1 else m,
            )
            if each.written and not schedule_of(solution).is_indexed:
                is_shared = is_given & (batch > 1) & (formula.number(f"batch_stride_{each.name}") == 0)
                message = f"`batch_stride_{each.name}` is 0, so the results of the batch would overlap"
                formula.refuse(has_result & is_shared, message)
        elif each.required:
            formula.refuse(has_result & ~is_given, f"`{each.name}` is null, but the call uses it")
        elif each.written:
            formula.refuse(
                is_given & ~has_result, f"the result is empty, so it has no `{each.name}` to write"
            )
        if each.reduction:
            stride, length = formula.number(f"batch_stride_{each.name}"), formula.number(each.extent)
            message = f"`batch_stride_{each.name}` is {{}}, but must be at least {{}}"
            formula.refuse(is_given & (batch > 1) & (stride < length), message, stride, length)
    if not all(operation.takes_batches for operation in operations(solution)):
        message = "the bias gradient of D is for one matrix, not a batch"
        formula.refuse(batch > 1, message, is_a_mistake=False)


def _matrix(formula: Formula, name: str, is_used: Value, rows: Value) -> None:
    ld = formula.number(f"ld_{name}")
    formula.refuse(is_used & ~formula.points(name), f"`{name}` is null, but the call uses it")
    formula.refuse(is_used & (ld < rows), f"`ld_{name}` is {{}}, but must be at least {{}}", ld, rows)


def _whole_bytes(formula: Formula, stride: str, is_used: Value, multiple: int) -> None:
    message = f"`{stride}` is {{}}, but must be whole bytes: a multiple of {multiple}"
    formula.refuse(is_used & (formula.number(stride) % multiple > 0), message, formula.number(stride))
