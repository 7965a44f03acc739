"""What each tile schedule adds to the problems that every kernel is checked on, or changes in them."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from subtile.base.rounding import round_up
from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import Sharing
from subtile.contract.schedules.problems import RecordKind
from subtile.runtime.problem import output_tiles
from subtile.verify.case import Case, fitted, k_for, run_time_kinds


def _is_numeric(case: Case) -> bool:
    return case.values == "all-bits" or case.is_ranged or case.nan_first


def _with_one_launch(info: KernelInfo, found: list[Case]) -> list[Case]:
    """Add split-K in one launch, whose own copy of the epilogue needs every choice and value too."""
    m, n, _ = info.solution.tuning.tile
    case = Case("one-launch", m + 7, n - 1, k_for(info, 1, 3), 2, 2, -1, one_launch=True, order="shuffled")
    small = case._replace(m=min(m, 9), n=min(n, 5), batch=1)
    others = (small._replace(name=f"one-launch-{kind}") for kind in range(2, run_time_kinds(info) + 1))
    numeric = (x._replace(name=f"one-launch-{x.name}", one_launch=True) for x in found if _is_numeric(x))
    return [*found, case, *others, *numeric] if info.serves_hipblaslt else found


def _with_sharing(info: KernelInfo, found: list[Case]) -> list[Case]:
    """Say how Stream-K shares the tiles, since the host shares nothing of problems this small."""
    m, n, _ = info.solution.tuning.tile
    few = Case("", min(m, 20), min(n, 9), k_for(info, 2, 3), batch=2, sharing=Sharing(3, 3, 2))
    bare = Case("", m, n, k_for(info, 1), c="null", epilogue=())
    own = (
        Case("whole-and-shared", m + 1, n, k_for(info, 2, 1), 3, 2, -1, sharing=Sharing(3, 2, 3)),
        bare._replace(name="whole-tiles", batch=3, sharing=Sharing(2, 0, 0)),
        bare._replace(name="many-parts", k=k_for(info, 11), sharing=Sharing(13, 12, 1), order="shuffled"),
        *_chains(info, bare),
        few._replace(name="shared-odd", spacing_a="odd", beta=1, c="same", order="descending", resident=1),
        few._replace(name="shared-in-turn", resident=1),
        few._replace(name="shared-alpha-zero", alpha=0, beta=2),
        few._replace(name="shared-k-zero", k=0, beta=2),
    )

    def shared(case: Case) -> Case:
        tiles = output_tiles(info, case.m, case.n, case.batch)
        if case.corners:
            return case._replace(sharing=Sharing(tiles, 0, 0))
        if case.name == "grid":  # rounds of whole tiles, and then shared ones
            return case._replace(sharing=Sharing(13, 5, 7))
        if case.name == "long-k":  # the second part starts far along K, and is as long
            return case._replace(k=2 * case.k, sharing=Sharing(2, 2, 1))
        if case.name in (
            "all-bits",
            "range-b",
            "nan-sums",
        ):  # sums of every kind pass through each of the adders
            k = max(case.k, k_for(info, 6))
            return case._replace(k=k, sharing=Sharing(6 * tiles, 6 * tiles, tiles))
        return case

    return [*map(shared, found), *own]


def _chains(info: KernelInfo, bare: Case) -> Iterator[Case]:
    """Give workgroups several whole tiles in a row, and then each reason why one cannot follow another."""
    if info.solution.epilogue.keys_in_use:
        return
    iterations = round_up(info.pipeline_depth + 2, info.unroll)
    chain = bare._replace(k=k_for(info, iterations), batch=2, sharing=Sharing(1, 0, 0))
    yield chain._replace(name="chain-to-shared", n=2 * bare.n, batch=4, sharing=Sharing(2, 2, 1))
    yield chain._replace(name="chain-to-last-rows", m=2 * bare.m + 1)
    yield chain._replace(name="chain-to-last-columns", n=2 * bare.n + 1)
    yield chain._replace(name="chain-to-staggered", n=2 * bare.n, spacing_a="staggered")
    yield chain._replace(name="chain-short", k=k_for(info, info.unroll))
    yield chain._replace(name="chain-alpha", alpha=2)
    yield chain._replace(name="chain-beta", beta=1, c="apart")
    yield chain._replace(name="chain-tail", k=k_for(info, iterations, 1))
    yield chain._replace(name="chain-odd-count", k=k_for(info, iterations + 1))


def _with_groups(info: KernelInfo, found: list[Case]) -> list[Case]:
    """Add groups whose members differ in every argument. Empty members outnumber a wave's lanes."""
    m, n, _ = info.solution.tuning.tile
    empty = Case("", 0, n, 1), Case("", m, 0, 1), Case("", m, n, 1, batch=0)
    wanted = (
        empty[0],
        Case("batched", m + 1, min(n, 9), k_for(info, 1), 2, 2, -1, epilogue=(), spacing_d="odd"),
        Case("first-kinds", min(m, 20), n + 1, k_for(info, 1, 3), alpha=3, beta=2, variant=1),
        *empty * 21,
        Case("other-kinds", min(m, 7), min(n, 5), k_for(info, 0, 2), alpha=-1, c="null", variant=4),
    )
    members = tuple(fitted(info, member) for member in wanted)
    kinds = {"host-records": RecordKind.HOST, "user-records": RecordKind.USER}
    return [*found, *(Case(name, 0, 0, 0, members=members, records=kind) for name, kind in kinds.items())]


def _with_experts(info: KernelInfo, found: list[Case]) -> list[Case]:
    """Turn each batch into as many experts. Indices reach 2 GiB, so the far problems are smaller."""
    m, n, _ = info.solution.tuning.tile

    def routed(number: int, case: Case) -> Case:
        offsets = tuple(case.n * (expert + 1) // case.batch for expert in range(case.batch))
        return case._replace(offsets=offsets, indices="none" if number % 3 == 2 else "shuffled")

    few = Case("", min(m, 9), 9, k_for(info, 1), 3, indices="shuffled")
    # These lie at the ends of what a wave searches at once.
    columns = {0: 2, 31: 1, 32: 2 * n + 1, 63: 3, 64: n + 1, 128: 1}
    ends = tuple(accumulate(columns.get(expert, 0) for expert in range(131)))
    own = (
        few._replace(name="mostly-empty", n=ends[-1] + 2, batch=len(ends), offsets=ends, order="shuffled"),
        few._replace(
            name="wild-indices", k=k_for(info, 1, 1), offsets=(5, 1 << 30, -1), indices="wild", beta=1
        ),
    )
    smaller: dict[str, dict[str, Any]] = {
        "far-strides": {
            "m": m - 1,
            "n": min(9, n, info.limits.span_b - 2, info.limits.span_d - 2),
            "batch": 2,
        },
        "far-n": {"n": (1 << 17) + 3, "batch": 1},
    }
    kept = (x._replace(**smaller.get(x.name, {})) for x in found if not x.corners or x.name in smaller)
    return [*(routed(*each) for each in enumerate(kept)), *own]


FOR_SCHEDULE = {
    "experts": _with_experts,
    "problems": _with_groups,
    "split_k_either_way": _with_one_launch,
    "stream_k": _with_sharing,
}
