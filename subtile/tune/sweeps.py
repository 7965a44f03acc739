"""The candidates for a type of problem when the user gives none."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from subtile.contract.kernel import KernelInfo
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.contract.tuning import TUNING_KEYS, Tuning
from subtile.contract.utilities import GEMM, UTILITIES
from subtile.geometry import Infeasible, plan
from subtile.target import ELEMENTS, TARGETS
from subtile.tune.format_sweeps import format_tunings
from subtile.tune.search import by_family

_WHOLE: dict[str, Any] = {}
_STREAMED = {"stream_k": True}


class _Group(NamedTuple):
    """Candidates as a product. Each shape is tried transposed too."""

    shapes: tuple[tuple[int, int, int, int, int], ...]  # the tile's sides; waves along M, N and K
    depths: tuple[int, ...]  # in bytes of an input
    variants: tuple[dict[str, Any], ...]  # further keys


def _on(waves: tuple[int, int, int], *sides: tuple[int, int]) -> tuple[tuple[int, int, int, int, int], ...]:
    return tuple((*each, *waves) for each in sides)


_LARGE = (256, 256), (256, 224), (256, 192), (256, 128), (192, 192), (160, 160)
_OVER_256 = (320, 192), (384, 128), (384, 160), (512, 128)
_MEDIUM = (128, 128), (128, 96), (128, 64), (96, 96), (64, 64)
_GROUPS = (
    _Group(_on((2, 2, 1), *_LARGE) + _on((4, 2, 1), *_LARGE), (64, 128), (_WHOLE,)),
    _Group(_on((2, 2, 1), *_OVER_256), (128,), (_WHOLE,)),
    _Group(_on((2, 2, 1), (256, 256), (256, 128)), (128,), (_STREAMED,)),
    _Group(_on((2, 2, 1), *_MEDIUM), (64, 128, 256, 512), (_WHOLE, _STREAMED, {"split_k": 4})),
    _Group(
        _on((2, 2, 1), (128, 32), (64, 32), (32, 32)) + _on((4, 1, 1), (128, 16), (64, 48), (64, 16)),
        (256, 512, 1024),
        (_WHOLE, _STREAMED, {"split_k": 4}),
    ),
    _Group(
        _on((2, 1, 2), (32, 16)) + _on((1, 1, 4), (48, 32), (48, 16), (32, 32), (32, 16), (16, 16)),
        (256, 512, 1024),
        (_WHOLE, _STREAMED, {"lds_buffers": 4}, _STREAMED | {"lds_buffers": 4}),
    ),
)
# RDNA's waves have no AGPRs, so the largest tiles that they can pipeline are shallow.
_WITHOUT_AGPRS = _Group(_on((2, 2, 1), *_MEDIUM, (96, 64)), (32, 64), (_WHOLE,))
# A wave that quantizes has whole groups of rows, which few of the other tiles give it.
_QUANTIZING = _Group(
    ((128, 16, 1, 1, 4), (128, 32, 1, 2, 2), (128, 64, 1, 4, 1), (128, 128, 1, 4, 1), (256, 64, 2, 2, 1)),
    (128, 256, 512),
    (_WHOLE, {"source_swap": True}),  # which RDNA4 and CDNA5 need for groups of 128
)


def widened(sweep: Sequence[KernelInfo]) -> list[KernelInfo]:
    """Add the default candidates for each type of problem that the sweep has."""
    found = list(sweep)
    for family in by_family(sweep):
        first = family[0].solution
        with suppress(Infeasible):
            found += default_candidates(
                first.target, first.problem.spec_keys | {"fragments": first.fragments}
            )
    return list(dict.fromkeys(found))


def all_candidates(target: str, keys: dict[str, Any]) -> list[KernelInfo]:
    """List the candidates for a call. Kernels for any groups also serve large ones, so both kinds compete."""
    special = []
    if keys.get("large_groups"):
        with suppress(Infeasible):
            special = default_candidates(target, keys)
    return special + default_candidates(target, keys | {"large_groups": False})


def default_candidates(target: str, keys: dict[str, Any]) -> list[KernelInfo]:
    """List the candidates that the target can run. Raises `Infeasible` if there are none."""
    solutions = _gemms(target, keys) if keys.get("kernel", GEMM) == GEMM else _utilities(target, keys)
    candidates = []
    for solution in dict.fromkeys(solutions):
        with suppress(Infeasible):
            candidates.append(plan(solution).info)
    plainest = next((each for each in solutions if each.tuning.tile[:2] == (64, 64)), solutions[0])
    return candidates or [plan(plainest).info]


def _utilities(target: str, keys: dict[str, Any]) -> list[Solution]:
    tunings = UTILITIES[keys["kernel"]].tunings
    return [Solution.of(target, **keys, tile=each.tile, waves=each.waves) for each in tunings]


def _gemms(target: str, keys: dict[str, Any]) -> list[Solution]:
    base = Solution.of(target, **keys, tile=(1, 1, 1), waves=(1, 1))
    pinned = {key: value for key, value in keys.items() if key in TUNING_KEYS}
    return [base._replace(tuning=x._replace(**pinned)) for x in candidate_tunings(target, base.problem)]


def candidate_tunings(target: str, kind: ProblemType) -> list[Tuning]:
    """List the tunings to try for a type of problem, whether or not the target can run them."""
    return _tunings(bool(TARGETS[target].arch.agprs), kind.a, kind.b, kind.key("quantize") != "none")


@cache
def _tunings(has_agprs: bool, a: str, b: str, quantizes: bool) -> list[Tuning]:
    # Six bits take the depths of eight.
    widths = sorted({1 << (ELEMENTS[name].bits - 1).bit_length() for name in (a, b)})
    tunings = []
    for group in (*_GROUPS, *[_WITHOUT_AGPRS] * (not has_agprs), *[_QUANTIZING] * quantizes):
        for (m, n, waves_m, waves_n, waves_k), depth, variant, bits in product(*group, widths):
            for sides, waves in (((m, n), (waves_m, waves_n)), ((n, m), (waves_n, waves_m))):
                tunings.append(Tuning((*sides, depth * 8 // bits), waves, waves_k=waves_k, **variant))
    return list(dict.fromkeys([*tunings, *format_tunings(a, b)]))
