import json

import ml_dtypes
import numpy as np
import pytest

import subtile
from subtile.contract.problem_type import ProblemType
from subtile.index import read_index
from subtile.runtime.call import Call, launches
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import Problem
from subtile.runtime.selection import Selector
from subtile.runtime.timings import Timing
from tests.synthetic import entry, sweep, write_index, write_timings

LARGE = entry((256, 256, 64), occupancy=1)
MEDIUM = entry((128, 128, 64))
SKINNY = entry((16, 128, 64), waves=(1, 4), occupancy=4)
SPLIT = entry((32, 32, 64), split_k=16, occupancy=8)
SHAPES = [LARGE, MEDIUM, SKINNY, SPLIT]


@pytest.fixture
def library(tmp_path):
    def make(*entries, **options):
        write_index(tmp_path, "gfx950", entries)
        return subtile.Library.open(tmp_path, **options)

    return make


@pytest.mark.parametrize(
    ("size", "winner"),
    [
        ((8192, 8192, 8192), LARGE),
        ((2048, 2048, 2048), MEDIUM),
        ((16, 32768, 512), SKINNY),
        ((64, 64, 65536), SPLIT),
    ],
)
def test_the_model_matches_the_tile_to_the_shape(library, size, winner):
    assert library(*SHAPES).select(*size, a="bf16").name == winner.name


def test_a_tile_that_leaves_a_second_round_nearly_empty_loses(library):
    wider = entry((288, 256, 64), occupancy=1)
    assert library(LARGE, wider).select(4096, 4096, 4096, a="bf16").name == LARGE.name
    assert library(LARGE, wider).select(4352, 4096, 4096, a="bf16").name == wider.name


def test_prefer_for_wins_its_own_size_only(library):
    lib = library(LARGE, SKINNY._replace(prefer_for=((8192, 8192, 8192),)))
    assert lib.select(8192, 8192, 8192, a="bf16").name == SKINNY.name
    assert lib.select(8192, 8192, 8256, a="bf16").name == LARGE.name


def test_prefer_for_never_overrides_a_limit(library):
    lib = library(MEDIUM, entry((64, 64, 64), k_multiple=32, prefer_for=[(64, 64, 33)]))
    assert lib.select(64, 64, 33, a="bf16").name == MEDIUM.name


def test_an_epilogue_kernel_serves_plain_problems_but_loses_ties(library):
    fused = entry(bias="f32", activation="relu")
    assert library(fused).select(512, 512, 512, a="bf16").name == fused.name
    assert library(fused, MEDIUM).select(512, 512, 512, a="bf16").name == MEDIUM.name
    assert library(fused, MEDIUM).select(512, 512, 512, a="bf16", bias="f32").name == fused.name


def test_a_solution_with_an_epilogue_fragment_is_never_selected(library):
    custom = entry((64, 64, 64), fragments=(("epilogue", "f.py:f"),), prefer_for=[(64, 64, 64)])
    assert library(custom, LARGE).select(64, 64, 64, a="bf16").name == LARGE.name
    with pytest.raises(subtile.Unsupported, match="epilogue fragment"):
        library(custom).select(64, 64, 64, a="bf16")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"a": "f16"}, r"has `a: f16` \(the library has: bf16\)"),
        ({"d": "f32"}, r"has `d: f32` \(the library has: bf16\)"),
        ({"layout": "NT"}, r"has `layout: NT` \(the library has: TN\)"),
        ({"bias": "bf16"}, r"has `bias: bf16` \(the library has: none\)"),
        ({"activation": "gelu"}, "has `activation: gelu`"),
        ({"tiled_b": True}, "has `tiled_b: true`"),
    ],
)
def test_an_uncovered_problem_is_refused_with_the_reason(library, keys, message):
    with pytest.raises(subtile.Unsupported, match=message):
        library(*SHAPES).select(768, 1, 25, **{"a": "bf16"} | keys)


@pytest.mark.parametrize(
    ("size", "keys"),
    [
        ((-1, 1, 1), {}),
        ((1.5, 1, 1), {}),
        (([1], 1, 1), {}),
        ((1, 1, 1), {"layout": "XY"}),
        ((1, 1, 1), {"d": "u4"}),
    ],
)
def test_nonsense_is_an_error(library, size, keys):
    with pytest.raises(ValueError, match=r"must be|cannot be"):
        library(MEDIUM).select(*size, a="bf16", **keys)


def test_a_grid_of_2_to_the_32_work_items_is_refused(library):
    lib = library(entry((32, 96, 64)))
    with pytest.raises(subtile.Unsupported, match=r"2\^32 work-items"):
        lib.select(524288, 98304, 64, a="bf16")
    assert lib.select(524288, 98304 - 96, 64, a="bf16")
    row = np.zeros((1, 1), ml_dtypes.bfloat16)
    with pytest.raises(subtile.Unsupported, match=r"2\^32 work-items"):
        lib.gemm(row.repeat(524288, 0), row.repeat(98304, 1))


def test_a_larger_tile_takes_over_when_the_grid_would_overflow(library):
    lib = library(entry((32, 96, 64), prefer_for=[(524288, 98304, 64)]), LARGE)
    assert lib.select(524288, 98304, 64, a="bf16").name == LARGE.name


@pytest.mark.parametrize("size", [(2**31, 1, 1), (1, 1, 10**30), (2**30, 2**30, 2**30)])
def test_huge_sizes_are_refused(library, size):
    with pytest.raises(subtile.Unsupported, match=r"too large|limit"):
        library(*SHAPES).select(*size, a="bf16")


@pytest.mark.parametrize(("n", "batch", "tiles"), [(65536 * 128 + 1, 1, 65537), (1, 65537, 65537)])
def test_more_than_65536_tiles_fit_one_flat_grid(n, batch, tiles):
    [launch] = launches(MEDIUM.info, Call(1, n, 1, batch, 1, 0, {}))
    assert (launch.workgroups, launch.threads) == (tiles, 256)


def test_the_fast_choice_is_the_top_of_the_full_ranking(tmp_path):
    entries = sweep(300, layouts=("TN", "NN"))
    write_index(tmp_path, "gfx950", entries)
    selector = Selector(read_index(tmp_path))
    usable = sorted((e for e in entries if e.info.solution.problem.layout == "NN"), key=lambda e: e.name)
    model = CostModel.of([known.info for known in usable])
    for size in np.random.default_rng(0).integers(1, 9000, (5, 3)).tolist():
        problem = Problem.dense(ProblemType("bf16", "bf16", "bf16", "NN"), *size)
        ranking, others = selector.explain(problem)
        assert ranking[0] == selector.choose(problem)
        assert ranking[0].microseconds == model.microseconds(*size).min()
        assert len(ranking) == len(usable)
        assert set(others.values()) == {"the problem needs `layout: NN`"}


def test_skipping_kernels_that_cannot_win_never_loses_the_best_time():
    model = CostModel.of([known.info for known in sweep(5000)])
    for size in (2 ** np.random.default_rng(1).uniform(0, 15, (200, 3))).astype(int).tolist():
        member, time = model.fastest(*size)
        times = model.microseconds(*size)
        assert time == times[member] == times.min()


def test_timings_override_the_model_and_prefer_for(library, tmp_path):
    size = (8192, 8192, 8192)
    path = tmp_path / "timings.json"
    timings = [Timing("gfx950", known.name, *size, 1, time) for known, time in ((LARGE, 9.0), (SKINNY, 8.0))]
    write_timings(path, [*timings, Timing("gfx942", "gemm_elsewhere", *size, 1, 1.0)])
    for text in (path.read_bytes(), b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")):
        path.write_bytes(text)
        lib = library(LARGE._replace(prefer_for=(size,)), SKINNY, timings=path)
        assert lib.select(*size, a="bf16").name == SKINNY.name
        assert lib.select(*size, a="bf16", batch=2).name == LARGE.name


def test_a_timing_of_a_removed_solution_is_an_error(library, tmp_path):
    write_timings(tmp_path / "t.json", [Timing("gfx950", SKINNY.name, 1, 1, 1, 1, 1.0)])
    with pytest.raises(subtile.SubtileError, match=f"{SKINNY.name}, which is not in the library"):
        library(LARGE, timings=tmp_path / "t.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("[]", "not a file from `subtile bench`"),
        ('{"version": 2}', "newer subtile"),
        ('{"version": 1, "timings": [3]}', "timing 1 needs text for `target`"),
        (json.dumps({"version": 1, "timings": [Timing("t", "s", 1, 1, True, 1, 1)._asdict()]}), "`k`"),
        (json.dumps({"version": 1, "timings": [Timing("t", "s", 1, 1, 1, 1, np.nan)._asdict()]}), "a time"),
    ],
)
def test_bad_timings_are_explained(library, tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(subtile.SubtileError, match=message):
        library(LARGE, timings=tmp_path / "t.json")


def test_opening_explains_what_is_missing(tmp_path):
    with pytest.raises(subtile.SubtileError, match="holds no library"):
        subtile.Library.open(tmp_path / "absent")
    for target in ("gfx942", "gfx950"):
        (tmp_path / target).mkdir()
        write_index(tmp_path / target, target, [entry(target=target)])
    with pytest.raises(subtile.SubtileError, match="gfx942 and gfx950; name the target"):
        subtile.Library.open(tmp_path)
    with pytest.raises(subtile.SubtileError, match="no library for gfx90a, only for gfx942, gfx950"):
        subtile.Library.open(tmp_path, "gfx90a")
    with pytest.raises(subtile.SubtileError, match="device must be"):
        subtile.Library.open(tmp_path, "gfx950", "cuda")
    assert (
        subtile.Library.open(str(tmp_path), target="gfx942").solutions[0].code_object.parent.name == "gfx942"
    )


def test_preferences_and_timings_hold_only_for_their_own_compute_units(library, tmp_path):
    size, path = (8192, 8192, 8192), tmp_path / "t.json"
    write_timings(path, [Timing("gfx950", SPLIT.name, *size, 1, 1.0, compute_units=64)])
    entries = LARGE, SPLIT, SKINNY._replace(prefer_for=((*size, 32),))
    for units, winner in ((None, LARGE), (32, SKINNY), (64, SPLIT)):
        assert (
            library(*entries, timings=path, compute_units=units).select(*size, a="bf16").name == winner.name
        )
    with pytest.raises(ValueError, match="compute_units must be"):
        library(LARGE, compute_units=0)


def test_a_key_with_no_rule_of_its_own_must_match_exactly(library):
    novel = entry(grouped="problems", prefer_for=[(64, 64, 64)])
    assert library(novel, LARGE).select(64, 64, 64, a="bf16").name == LARGE.name
    a = np.ones((2, 2), ml_dtypes.bfloat16)
    with pytest.raises(subtile.Unsupported, match="has `grouped: problems`"):
        library(novel).gemm(a, a.T, solution=novel.name)


def test_an_endless_timing_file_is_refused(library):
    with pytest.raises(subtile.SubtileError, match="limit of 128 MiB"):
        library(LARGE, timings="/dev/zero")
