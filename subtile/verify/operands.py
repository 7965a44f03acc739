"""The elements of A and B in one case, as (batch, row, K). B's rows here are the matrix's columns."""

import numpy as np

from subtile.contract.formats import SIGNED_ZERO
from subtile.contract.solution import Solution
from subtile.geometry.formats.widened import on_vector_alu
from subtile.runtime.call import Array
from subtile.target import ELEMENTS, MX_BLOCK, TARGETS
from subtile.verify.case import Case
from subtile.verify.values import Values, converted, limits_of


def operand_elements(
    values: Values, case: Case, solution: Solution, name: str, shape: tuple[int, ...]
) -> Array:
    element = solution.key(name)
    if case.values == "all-bits":
        elements = _filling_accumulators(values, solution, name, shape)
    elif case.is_ranged and case.values != f"range-{name}":
        elements = _one_in_each_row(values, element, shape)
    elif element == "u4":
        elements = values.drawn("normal", "i8", shape) >> 4
    else:
        elements = values.drawn("ranged" if case.is_ranged else case.values, element, shape)
    if case.last_row_alone and name == "a":
        elements[:, :-1] = 0
    if case.nan_first and not _is_whole(element):
        elements[..., 0] = np.nan
    if case.values != "small" and (smallest := smallest_input(solution)) and not _is_whole(element):
        elements[np.abs(elements.astype(np.float32)) < smallest] = 0
    return (elements + SIGNED_ZERO).view(np.uint8) if element == "u4" else elements


def wide_type(solution: Solution) -> str | None:
    """Name the 16-bit type in which the matrix unit multiplies, if it does."""
    problem = solution.problem
    return next((each for each in (problem.a, problem.b) if ELEMENTS[each].bits == 16), None)


def smallest_input(solution: Solution) -> float:
    """Find the magnitude below which the matrix unit takes an input for 0."""
    wide = wide_type(solution)
    flushes = wide in TARGETS[solution.target].arch.flushed_inputs and not on_vector_alu(solution)
    return float(limits_of(wide).smallest_normal) if wide and flushes else 0


def _is_whole(element: str) -> bool:
    return element == "u4" or ELEMENTS[element].is_integer


def _one_in_each_row(values: Values, element: str, shape: tuple[int, ...]) -> Array:
    """Make each result a single product, which no addition rounds, whatever its size."""
    *lines, k = shape
    if element == "u4":
        chosen = values.drawn("normal", "i8", (*lines, 1)) >> 4
    else:
        chosen = values.with_specials(values.drawn("ranged", element, (*lines, 1)))
    elements = np.zeros(shape, chosen.dtype)
    np.put_along_axis(elements, np.resize(values.random.permutation(k), chosen.shape), chosen, axis=-1)
    return elements


def _filling_accumulators(values: Values, solution: Solution, name: str, shape: tuple[int, ...]) -> Array:
    """Make sums that are exact and need every bit of an accumulator.

    The first product is 2**23 times the unit of the others (2**52 in f64). In half of the columns the last
    product takes it off again, so that even a narrow D shows the lowest bits.
    """
    element, ends = solution.key(name), MX_BLOCK  # these share a scale with a large product, so they stay 0
    signs = values.random.choice([-1, 1], shape[:-1])
    if solution.problem.a == solution.problem.b == "i8":  # whole sums beyond what f32 holds
        large: Array = (values.drawn("normal", "i8", shape) & 0x1F | 0x60) * signs[..., np.newaxis]
        return large.astype(np.int8)
    numbers = values.drawn("small", "f64", shape)
    shift = 0 if ELEMENTS[element].is_mx else end_shift(solution, name)
    if name == "b":
        numbers[..., :ends] = numbers[..., -ends:] = 0
    numbers[..., 0] = signs * 2.0**shift
    numbers[..., -1] = numbers[..., 0] * (values.random.choice([0, -1], signs.shape) if name == "b" else 1)
    if _is_whole(element):
        return numbers.astype(np.int8)
    return converted(np.ldexp(numbers, min(0, limits_of(element).maxexp - 1 - shift)), element)


def end_shift(solution: Solution, name: str) -> int:
    """Find an operand's share of the first product's exponent. An MX operand has it in its scales."""
    bits = limits_of("f64" if solution.problem.a == "f64" else "f32").nmant
    if wide_type(solution) and solution.problem.a != solution.problem.b:  # the narrow one has no room
        return int(bits) if solution.key(name) == wide_type(solution) else 0
    return int(bits + (name == "a")) // 2
