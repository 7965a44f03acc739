"""Problems far beyond the verifier's own, to judge the planted faults that it lets pass."""

import random

from subtile.base.rounding import round_up
from subtile.contract.launch import launch_plan
from subtile.contract.schedules import Sharing
from subtile.runtime.problem import output_tiles
from subtile.verify.case import Case, fitted, k_for
from subtile.verify.cases import cases
from subtile.verify.schedule_cases import FOR_SCHEDULE

_SPACINGS = ("dense", "wide", "wide", "wide", "word", "odd", "staggered", "skewed")


def wider_cases(info):
    """Draw 80 problems of every shape, longer and larger ones, and the verifier's own on other seeds."""
    draw, (m, n, _), step = random.Random(0), info.solution.tuning.tile, info.limits.k_multiple
    own = cases(info)
    drawn = [_any_shape(info, draw) for _ in range(80)]
    drawn += [
        Case("", draw.randint(1, 24 * m), draw.randint(1, 24 * n), step, draw.randint(1, 2)) for _ in range(3)
    ]
    drawn += [
        Case("", 300 * m, 2, step, beta=1),
        Case("", 2, 300 * n, step, beta=1),
        Case("", 3, 2, step, 300),
    ]
    drawn += [x._replace(k=2 * x.k + step, sharing=None, offsets=()) for x in own if x.name == "long-k"]
    drawn += [x._replace(spacing_a="odd", sharing=None, offsets=()) for x in own if x.name == "long-k"]
    own = [x for x in own if not (x.corners and x.offsets)]  # experts admit few far sizes
    for far in (x for x in own if x.name == "far-strides" for _ in range(8)):
        size = {
            "m": draw.randint(1, 9 * m),
            "n": draw.randint(1, 9 * n),
            "k": draw.randint(1, 2 * far.k // step) * step,
        }
        drawn.append(far._replace(**size, batch=draw.randint(1, 3)))
    for far in (x for x in own if x.name in ("far-m", "far-n", "far-batch") for _ in range(8)):
        side = far.name.removeprefix("far-")
        drawn.append(far._replace(**{side: max(1, int(getattr(far, side) / 2 ** draw.uniform(0, 18)))}))
    schedule = launch_plan(info).schedule
    drawn = FOR_SCHEDULE.get(schedule, lambda _, found: found)(info, drawn)
    if schedule == "stream_k":
        drawn = [x if x.sharing else x._replace(sharing=_any_sharing(info, x, draw)) for x in drawn]
    if schedule == "split_k_either_way" and any(x.one_launch for x in own):
        drawn = [x._replace(one_launch=not x.corners and draw.random() < 0.5) for x in drawn]
    named = (x._replace(name=f"wider-{at}", variant=draw.randrange(60)) for at, x in enumerate(drawn))
    reseeded = (
        x for seed in range(1, 5) for x in cases(info, seed=seed) if x.values != "small" or x.exponent
    )
    return [*(fitted(info, x) for x in named), *reseeded]


def _any_shape(info, draw):
    m, n, k = info.solution.tuning.tile
    values = draw.choice(["small", "small", "normal", "range-a", "range-b"])
    c = draw.choice(["apart", "same", "null"])
    return Case(
        "",
        *(draw.choice([side, draw.randint(1, side), draw.randint(1, 3 * side)]) for side in (m, n)),
        round_up(
            k_for(info, draw.randint(0, 6), draw.choice([0, draw.randint(1, k)])), info.limits.k_multiple
        ),
        draw.choice([1, 1, 2, 3]),
        draw.choice([1, 1, -0.25, 3]),
        0 if c == "null" else draw.choice([0, 1, -1.5]),
        *draw.choices(_SPACINGS, k=3),
        c=c,
        epilogue=draw.choice([None, None, ()]),
        values=values,
        specials=draw.choice([0, 4, 12]),
    )


def _any_sharing(info, case, draw):
    tiles = output_tiles(info, case.m, case.n, case.batch)
    workgroups = draw.randint(1, 9)
    return Sharing(workgroups, draw.randint(1, workgroups), draw.randint(1, min(tiles, 9)))
