"""The search and its files, with made-up times and no kernels."""

from math import prod
from random import Random

import pytest

from subtile.base.errors import SubtileError
from subtile.contract.solution import Solution
from subtile.geometry import plan
from subtile.spec import load_spec
from subtile.tune.search import CandidateSet, SizeUsage, Winner, by_family, find_winners
from subtile.tune.tuned_spec import EarlierSpec, spec_text

SMALL, MEDIUM, LARGE = (64, 64, 64, 1), (1024, 1024, 1024, 1), (8192, 8192, 8192, 1)


def tune(candidates, sizes, timer, shortlist, keep):
    sets = [CandidateSet(each, dict.fromkeys(sizes, SizeUsage())) for each in by_family(candidates)]
    return find_winners(sets, timer, shortlist, keep)


def kernel(side, target="gfx950", a="bf16", layout="TN", depth=64, **keys):
    return plan(Solution.of(target, a, a, "bf16", layout, (side, side, depth), (2, 2), **keys)).info


def timer_of(times, asked=None):
    """`times` gives, by the tile's side, the times for SMALL, MEDIUM and LARGE."""

    def timer(work):
        for info, sizes in work.items():
            if asked is not None:
                asked.extend((info, size) for size in sizes)
            yield [times[info.solution.tuning.tile[0]][(SMALL, MEDIUM, LARGE).index(size)] for size in sizes]

    return timer


TIMES = {32: (10, 40, 9000), 128: (11, 20, 1500), 256: (30, 35, 1000)}


def sides(winners):
    return [winner.info.solution.tuning.tile[0] for winner in winners]


@pytest.mark.parametrize(("keep", "expected"), [(None, [32, 128, 256]), (2, [128, 128, 256]), (1, [128] * 3)])
def test_keep_drops_the_kernel_that_is_missed_least(keep, expected):
    winners = tune(map(kernel, TIMES), [SMALL, MEDIUM, LARGE], timer_of(TIMES), 12, keep)
    assert sides(winners) == expected
    assert [winner.fastest for winner in winners] == [10, 20, 1000]


def test_keep_weighs_each_size_by_its_calls():
    each = CandidateSet(list(map(kernel, TIMES)), {SMALL: SizeUsage(calls=10**6), LARGE: SizeUsage(calls=1)})
    assert sides(find_winners([each], timer_of(TIMES), 12, keep=1)) == [32, 32]


def test_only_the_shortlist_and_other_sizes_winners_are_timed_and_each_once():
    asked = []
    winners = tune(map(kernel, TIMES), [SMALL, LARGE], timer_of(TIMES, asked), 1, None)
    assert len(asked) == len(set(asked)) == 4
    assert sides(winners) == [32, 256]


def test_kernels_that_compute_different_things_do_not_compete():
    variants = [{}, {"layout": "NN"}, {"target": "gfx942"}, {"activation": "relu"}, {"tiled_b": True}]
    candidates = [kernel(side, **keys) for side in (32, 128) for keys in variants]
    winners = tune(candidates, [MEDIUM], timer_of(TIMES), 12, None)
    assert [winner.info for winner in winners] == [kernel(128, **keys) for keys in variants]


def test_a_size_that_nothing_can_run_is_refused_before_any_timing():
    asked = []
    candidates = [kernel(32), kernel(128, a="mxfp4", depth=256)]
    with pytest.raises(SubtileError, match="can run 64x64x40: K = 40 is not a multiple of 32"):
        tune(candidates, [SMALL, (64, 64, 40, 1)], timer_of(TIMES, asked), 12, None)
    assert not asked


def test_the_spec_gives_exactly_the_winners_and_their_sizes():
    fragments = (("loop", "my #dir/f.py:extra"),)
    chosen = {
        kernel(128): [SMALL, LARGE],
        kernel(128, target="gfx942"): [MEDIUM],
        kernel(64, layout="NT", split_k=4, mfma=(32, 32, 16), source_swap=True, lds_buffers=2): [SMALL],
        kernel(32, mfma="none", bias="f32", fragments=fragments): [LARGE],
    }
    winners = [Winner(size, info, 1, 1) for info, sizes in chosen.items() for size in sizes]
    loaded = load_spec(spec_text(winners, "by magic", EarlierSpec()).encode(), "out.yaml")
    assert loaded.prefer_for == {
        info.solution: {size[:3] for size in sizes} for info, sizes in chosen.items()
    }


def test_keep_drops_what_trying_every_kernel_in_turn_would():
    random = Random(0)
    kernels = [kernel(side, depth=depth) for side in (32, 64, 128) for depth in (32, 64, 128)]
    sizes = [(64, n, 64, 1) for n in range(1, 40)]
    times = {(info, size): random.uniform(1, 9) for info in kernels for size in sizes}
    kept = set(kernels)
    for keep in range(len(kernels) - 1, 0, -1):
        kept = min(
            (kept - {out} for out in kept),
            key=lambda rest: prod(min(times[info, size] for info in rest) for size in sizes),
        )
        winners = tune(kernels, sizes, lambda work: ([times[x, y] for y in work[x]] for x in work), 9, keep)
        assert {winner.info for winner in winners} == kept
