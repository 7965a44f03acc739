"""The elements of A and B in one case, as (batch, row, K). B's rows here are the matrix's columns."""

import numpy as np

from subtile.contract.solution import Solution
from subtile.geometry.formats.widened import on_vector_alu
from subtile.runtime.call import Array
from subtile.target import ELEMENTS, GROUPS, MX_BLOCK, NV, TARGETS
from subtile.verify.case import Case
from subtile.verify.values import Values, converted, limits_of, widened


def operand_elements(
    values: Values, case: Case, solution: Solution, name: str, shape: tuple[int, ...]
) -> Array:
    element = solution.key(name)
    if case.values == "all-bits":
        elements = _filling_accumulators(values, solution, name, shape)
    elif case.is_ranged and case.values != f"range-{name}":
        elements = _one_in_each_row(values, element, shape)
    elif ELEMENTS[element].scaling == GROUPS:
        elements = _codes(values, element, shape)
    else:
        elements = values.drawn("ranged" if case.is_ranged else case.values, element, shape)
    if case.last_row_alone and name == "a":
        elements[:, :-1] = 0
    if case.nan_first and not _is_whole(element):
        elements[..., 0] = np.nan
    if case.values != "small" and (smallest := smallest_input(solution)) and not _is_whole(element):
        elements[np.abs(widened(elements, np.float32)) < smallest] = 0
    return elements.view(np.uint8) + signed_zero(element) if ELEMENTS[element].scaling == GROUPS else elements


def signed_zero(element: str) -> int:
    """Give the zero point with which signed integers are stored."""
    return 1 << ELEMENTS[element].bits - 1


def _codes(values: Values, element: str, shape: tuple[int, ...]) -> Array:
    """Draw signed integers as wide as the type."""
    return values.drawn("normal", "i8", shape) >> 8 - ELEMENTS[element].bits


def as_multiplied(elements: Array, solution: Solution, name: str) -> Array:
    """Round elements as a loop does that narrows them: numbers saturate, and the rest become NaN."""
    compute = _narrowest(solution, name)
    if compute == solution.key(name):
        return elements
    return converted(np.where(np.isfinite(elements), elements, np.nan), compute)


def _narrowest(solution: Solution, name: str) -> str:
    types: tuple[str, str] = solution.key(name), solution.problem.compute_types["ab".index(name)]
    return min(types, key=lambda each: ELEMENTS[each].bits)


def smallest_input(solution: Solution) -> float:
    """Find the magnitude below which the matrix unit takes an input for 0."""
    wide = solution.problem.wide_type
    flushes = wide in TARGETS[solution.target].arch.flushed_inputs and not on_vector_alu(solution)
    return float(limits_of(wide).smallest_normal) if wide and flushes else 0


def _is_whole(element: str) -> bool:
    return ELEMENTS[element].scaling == GROUPS or ELEMENTS[element].is_integer


def _one_in_each_row(values: Values, element: str, shape: tuple[int, ...]) -> Array:
    """Make each result a single product, which no addition rounds, whatever its size."""
    *lines, k = shape
    if ELEMENTS[element].scaling == GROUPS:
        chosen = _codes(values, element, (*lines, 1))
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
    if solution.problem.compute_types == ("i8", "i8"):  # whole sums beyond what f32 holds
        large: Array = (values.drawn("normal", "i8", shape) & 0x1F | 0x60) * signs[..., np.newaxis]
        return large.astype(np.int8)
    numbers = values.drawn("small", "f64", shape)
    shift = 0 if ELEMENTS[element].scaling else end_shift(solution, name)
    if name == "b":
        numbers[..., :ends] = numbers[..., -ends:] = 0
    numbers[..., 0] = signs * 2.0**shift
    numbers[..., -1] = numbers[..., 0] * (values.random.choice([0, -1], signs.shape) if name == "b" else 1)
    if _is_whole(element):
        return numbers.astype(np.int8)
    room = limits_of(_narrowest(solution, name)).maxexp - 1
    return converted(np.ldexp(numbers, min(0, room - shift)), element)


def end_shift(solution: Solution, name: str) -> int:
    """Find an operand's share of the first product's exponent. An MX operand has it in its scales."""
    bits = limits_of("f64" if solution.problem.a == "f64" else "f32").nmant
    if (wide := solution.problem.wide_type) and solution.problem[:2] != (wide, wide):
        return int(bits) if solution.key(name) == wide else 0  # a narrow one has no room
    if ELEMENTS[solution.key(name)].scaling == NV:  # whose scales end at 448
        return 8
    return int(bits + (name == "a")) // 2
