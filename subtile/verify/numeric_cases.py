"""Problems that try a kernel's arithmetic: every bit, the whole range of each type, NaN and infinities."""

from collections.abc import Iterator
from math import nan

import numpy as np

from subtile.base.rounding import round_up
from subtile.contract.kernel import KernelInfo
from subtile.contract.signature import operations
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, MX_BLOCK
from subtile.target.elements import working_type
from subtile.verify.case import Case, k_for, run_time_kinds
from subtile.verify.values import limits_of

_LEAST_SIDE = 32  # so that a small tile sees every kind of value too
_FACTOR_DRAWS = 4  # a scale may be one value, whose low bits may be 0 by chance
_FULL_NAN = np.array(2**63 - 1).view(np.float64).item()  # whose payload careless rounding carries away
_EXACT_ARRAYS = ("bias", "aux", "residual", "amax")  # with which a sum that fills f32 stays exact
_I8_DEPTH = 1600  # from which the sums of the all-bits values pass 2**24


def numeric_cases(info: KernelInfo) -> Iterator[Case]:
    solution, depth = info.solution, k_for(info, 1)
    m, n = (round_up(_LEAST_SIDE, side) for side in solution.tuning.tile[:2])
    least = _I8_DEPTH if solution.problem.a == solution.problem.b == "i8" else 2 * MX_BLOCK
    yield Case(
        "all-bits",
        m,
        min(n, 16),
        k_for(info, least // depth + 1, 2),
        values="all-bits",
        epilogue=_EXACT_ARRAYS,
    )

    # Whole tiles with no epilogue have stores, and so conversions, of their own.
    k = k_for(info, info.unroll, solution.tuning.tile[2] // 2)
    yield Case("range-a", m, n, k, c="null", values="range-a", specials=12, epilogue=())
    alpha, beta = (float(np.dtype(_working(info)).type(each)) for each in (-4 / 3, 5 / 7))
    yield Case("range-b", m, _LEAST_SIDE, k, alpha=alpha, beta=beta, values="range-b", specials=12)
    has_factors = any(x.is_factor for each in operations(solution) for x in each.parameters)
    for kind in range(2, max(run_time_kinds(info), _FACTOR_DRAWS * has_factors) + 1):
        case = Case(f"range-{kind}", m, _LEAST_SIDE, depth, alpha=-alpha, beta=-beta, specials=12)
        yield case._replace(values="range-b" if kind % 2 else "range-a")
    if solution.epilogue.gate:  # one half alone gets a NaN from A, or from a 0 there and an infinity in B
        halves = Case("range-halves", m, _LEAST_SIDE, depth, specials=3)
        yield halves._replace(values="range-a" if ELEMENTS[solution.problem.a].bits < 8 else "range-b")
    if solution.epilogue.amax:  # which shows a row only if that holds the largest value
        for rows in range(1, min(solution.tuning.tile[0], _LEAST_SIDE) + 1):
            yield Case(f"largest-in-row-{rows}", rows, 3, depth, last_row_alone=True, epilogue=("amax",))

    if solution.problem.d not in INTEGER_OUTPUTS:
        for name, exponent in _extreme_exponents(info).items():
            yield Case(name, m, 9, depth, alpha=2.0**exponent, beta=2.0**exponent, exponent=exponent)
        yield Case("nan-sums", *solution.tuning.tile[:2], k, nan_first=True)
        yield Case("nan-alpha", m, 2, depth, alpha=_FULL_NAN)
        yield Case("nan-beta", 2, 2, 0, beta=nan)


def _working(info: KernelInfo) -> str:
    """Name the dtype of alpha and beta. Those of an integer D are made whole later."""
    return "f8" if info.solution.problem.d == "f64" else "f4"


def _extreme_exponents(info: KernelInfo) -> dict[str, int]:
    """Scale small sums to D's subnormals, and to its largest values or as near as the arithmetic goes."""
    element, halves = ELEMENTS[info.solution.problem.d], info.solution.epilogue.halves  # which multiply
    d, working = limits_of(element.name), limits_of(working_type(element).name)
    exponents = {
        "tiny": max(d.minexp - d.nmant - 2, working.minexp - working.nmant + 4) // halves,
        "huge": min(d.maxexp - 5, working.maxexp - 14) // halves,
    }
    if info.solution.epilogue.own_outputs:  # their terms are often squares, which those would lose
        exponents |= {"tiny-squares": -60 // halves, "huge-squares": 50 // halves}
    if info.solution.epilogue.quantize != "none":  # its scales bring any result into D's range
        exponents |= {"tiny-groups": -60 // halves, "huge-groups": 60 // halves}
    return exponents
