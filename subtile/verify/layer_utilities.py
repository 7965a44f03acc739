"""The problems and references of the kernels around a layer: quantizing, routing and packing."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from subtile.base.rounding import round_up
from subtile.contract.formats import pack_u4
from subtile.contract.kernel import KernelInfo
from subtile.contract.keys import Shape
from subtile.contract.utilities import CHUNK
from subtile.runtime.call import Array
from subtile.runtime.mx import unpack_bits
from subtile.target import ELEMENTS
from subtile.verify.case import Case
from subtile.verify.quantizing import expected_elements, expected_scales, largest_of_groups, scale_values
from subtile.verify.reference import Estimate

Given = Mapping[str, Any]
_GROUPS = (8, 16, 32, 64, 128, 256)
_LONG = 9000  # elements: more than the step of any workgroup


def _quantize_cases(info: KernelInfo, sizes: Collection[Shape]) -> list[Case]:
    step = info.resources.threads * CHUNK
    dynamic = [
        Case("one", 1, 1, 0, spacing_a="dense"),
        Case("steps", step + 72, 2, 0, values="normal"),
        Case("ragged-steps", step + 3, 1, 0, spacing_a="skewed", values="range-a"),
        Case("ties", 200, 3, 32, spacing_a="skewed"),
        *(Case(f"groups-of-{k}", 600, 2, k, values="normal") for k in _GROUPS),
        Case("group-steps", step + 45, 1, 128, values="normal"),
        Case("range", 512, 2, 8, values="range-a"),
        Case("small-range", 1, 12, 0, values="range-a"),
        Case("specials", 515, 2, 16, values="range-a", specials=40),
        Case("special-columns", 12, 6, 0, values="range-a", specials=20),
        Case("far-strides", 16, 3, 0, spacing_a="far"),
        *(Case(f"size-{m}x{n}x{k}", m, n, k * (k in _GROUPS), values="normal") for m, n, k in sizes),
    ]
    static = [
        Case("static", 130, 2, 0),
        Case("static-range", 512, 2, 16, values="range-a"),
        Case("static-specials", 24, 6, 0, values="range-a", specials=40),
    ]
    return [case._replace(epilogue=()) for case in dynamic] + static


def _quantize(given: Given) -> dict[str, Estimate]:
    element, x, static = given["problem"].b, given["a"], given.get("static")
    groups = np.arange(x.shape[1]) // (given["k"] or x.shape[1])
    largest = largest_of_groups(Estimate(x), given["k"] or x.shape[1])
    scales = expected_scales(element, largest, given["limit"], given["threshold"], static)
    factors = scale_values(element, given["scales"], static)[:, groups]
    elements = expected_elements(element, Estimate(x), factors, given["limit"])
    if given["problem"].kernel == "fake_quantize":
        elements = elements.times(factors).rounded("f32")
        elements = elements._replace(error=np.where(np.isnan(factors), 0, elements.error))
    return {"scales": scales, "d": elements}


def _sum_cases(info: KernelInfo, sizes: Collection[Shape]) -> list[Case]:
    return [
        Case("one", 1, 1, 1, spacing_a="dense"),
        Case("steps", info.resources.threads * CHUNK + 72, 2, 2, values="normal"),
        Case("ragged", 77, 3, 9, spacing_a="skewed"),
        Case("many-choices", 16, 2, 70),
        Case("specials", 24, 5, 3, values="range-a", specials=12),
        Case("far-strides", 16, 2, 2, spacing_a="far"),
        *(Case(f"size-{m}x{n}x{k}", m, n, k % 8 + 1, values="normal") for m, n, k in sizes),
    ]


def _places(random: np.random.Generator, case: Case, shape: tuple[int, ...]) -> Array:
    rows = case.n * case.k
    strays = random.choice([-1, rows, -(1 << 31), (1 << 31) - 1], shape)
    return np.where(random.random(shape) < 0.2 * (rows > 1), strays, random.integers(rows, size=shape))


def _weighted_sum(given: Given) -> dict[str, Estimate]:
    rows, places, weights = given["a"][0], given["places"][0].astype(np.int64), given["weights"][0]
    is_placed = (places >= 0) & (places < rows.shape[1])
    terms = np.where(is_placed, rows[:, places * is_placed] * weights, 0)  # (M, K, N)
    total = Estimate(terms).summed(1)
    underflow = len(places) * np.finfo(np.float32).smallest_subnormal * (total.error > 0)
    is_lost = (np.isfinite(terms) & (np.abs(terms) > np.finfo(np.float32).max)).any(1, keepdims=True)
    total = Estimate(total.value, np.where(is_lost, np.nan, total.error + underflow))
    return {"d": Estimate(*(each.swapaxes(0, 1) for each in total))}


def _sort_cases(info: KernelInfo, sizes: Collection[Shape]) -> list[Case]:
    return [
        Case("one", 1, 1, 1),
        Case("many-experts", 2, 70, 11),
        Case("int32", 1, 300, 3),
        Case("steps", 2, _LONG, 2),
        *(Case(f"size-{m}x{n}x{k}", min(m, 2), n, k % 256 + 1) for m, n, k in sizes),
    ]


def _choices(random: np.random.Generator, case: Case, shape: tuple[int, ...]) -> Array:
    """Draw experts and, for a few, numbers that are none: in an int64, some by their high word alone."""
    strays = random.choice([-1, case.k, 1 << 30, *[1 << 32] * (case.m - 1)], case.n)
    choices = np.where(random.random(case.n) < 0.1, strays, random.integers(max(case.k, 1), size=case.n))
    return choices.astype(f"<i{4 * case.m}").view("<i4").reshape(shape)


def _sort_tokens(given: Given) -> dict[str, Estimate]:
    words, experts = np.ascontiguousarray(given["a"][0].T, "<i4"), given["k"]
    choices = words.view(f"<i{4 * words.shape[1]}").ravel()
    keys = np.where((choices >= 0) & (choices < experts), choices, experts)
    order = np.argsort(keys, kind="stable")
    found = {
        "d": np.bincount(keys, minlength=experts)[:experts].cumsum(),
        "gather": order // given["per_token"],
        "places": np.where(keys < experts, np.argsort(order), -1),
    }
    return {name: Estimate(values.reshape(1, -1, 1)) for name, values in found.items()}


def _pack_cases(info: KernelInfo, sizes: Collection[Shape]) -> list[Case]:
    shapes = [
        (CHUNK, 1, 4),
        (72, 3, 301),
        (_LONG, 2, 70_000),
        *((round_up(m, CHUNK), n, k) for m, n, k in sizes),
    ]
    return [Case(f"size-{m}x{n}x{k}", m, n, max(k, 1), values="normal") for m, n, k in shapes]


def _nibbles(random: np.random.Generator, case: Case, shape: tuple[int, ...]) -> Array:
    return random.integers(case.k, size=shape)


def _pack_int4(given: Given) -> dict[str, Estimate]:
    nibbles = unpack_bits(given["a"].astype(np.int8).ravel(), 4)
    places = given["rows"].reshape(-1, 1) + given["columns"].ravel()
    packed = pack_u4(nibbles[places.astype(np.intp)]) ^ np.uint8(given["flip"] & 0xFF)
    return {"d": Estimate(packed.view(ELEMENTS["i8"].numpy).T[np.newaxis].astype(np.int64))}


CASES: dict[str, Callable[[KernelInfo, Collection[Shape]], list[Case]]] = {
    "quantize": _quantize_cases,
    "fake_quantize": _quantize_cases,
    "weighted_sum": _sum_cases,
    "sort_tokens": _sort_cases,
    "pack_int4": _pack_cases,
}
INPUTS = {  # the arrays that may not hold just any values
    ("weighted_sum", "places"): _places,
    ("sort_tokens", "a"): _choices,
    ("pack_int4", "rows"): _nibbles,
    ("pack_int4", "columns"): _nibbles,
}
REFERENCES: dict[str, Callable[[Given], dict[str, Estimate]]] = {
    "quantize": _quantize,
    "fake_quantize": _quantize,
    "weighted_sum": _weighted_sum,
    "sort_tokens": _sort_tokens,
    "pack_int4": _pack_int4,
}
