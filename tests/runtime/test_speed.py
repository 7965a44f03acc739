"""The speed model: `Library.estimate`, and what any GPU's times must obey."""

import numpy as np
import pytest

import subtile
from subtile.contract.solution import Solution
from subtile.contract.speed_constants import FITTED, OWN_TO_A_TARGET, Constants
from subtile.geometry import plan
from subtile.index import read_index, writer
from subtile.runtime.cost import CostModel
from subtile.runtime.problem import Problem, named_type
from subtile.runtime.selection import Selector
from subtile.target import TARGETS, timing
from subtile.tune.profiling import profile_kernel, steady_k
from subtile.tune.replay import replayed
from tests.kernels import code_object_of
from tests.synthetic import entry, sweep, write_index


def planned(tile=(128, 128, 64), waves=(2, 2), target="gfx950", a="bf16", **keys):
    return plan(Solution.of(target, a, keys.pop("b", a), "bf16", "TN", tile, waves, **keys)).info


def time(info, *size):
    return CostModel.of([info]).microseconds(*size)[0]


def test_the_estimate_is_what_selection_ranks_by(tmp_path):
    write_index(tmp_path, "gfx950", sweep(40))
    lib = subtile.Library.open(tmp_path)
    for size in ((4096, 1, 4096), (3000, 3001, 512), (0, 0, 0)):
        times = {each: lib.estimate(*size, solution=each, batch=2) for each in lib.solutions}
        assert lib.select(*size, a="bf16", batch=2) == min(times, key=times.get)


@pytest.mark.parametrize(
    ("size", "solution", "error"),
    [
        ((1.5, 1, 32), "", ValueError),
        ((-1, 1, 32), "", ValueError),
        ((1, 1, 32), None, ValueError),
        ((1, 1, 32), "gemm", subtile.Unsupported),
        ((1, 1, 33), "", subtile.Unsupported),
        ((1 << 1100, 1, 32), "", subtile.Unsupported),
    ],
)
def test_an_estimate_of_what_cannot_run_is_refused(tmp_path, size, solution, error):
    write_index(tmp_path, "gfx950", [known := entry(k_multiple=32)])
    with pytest.raises(error):
        subtile.Library.open(tmp_path).estimate(*size, solution=known.name if solution == "" else solution)


def test_an_index_from_before_the_models_columns_selects_alike(tmp_path, monkeypatch):
    def choices():
        write_index(tmp_path, "gfx950", sweep(40))
        lib = subtile.Library.open(tmp_path)
        return [lib.select(*size, a="bf16") for size in ((4096, 1, 4096), (3000, 3001, 512), (64, 64, 9999))]

    def as_released(group, columns=writer._columns):
        return {
            name: cells
            for name, cells in columns(group).items()
            if not name.startswith(("speed.", "trip", "ends"))
        }

    expected = choices()
    monkeypatch.setattr(writer, "_columns", as_released)
    assert choices() == expected
    assert not read_index(tmp_path).tables[0].has_column("speed.schedule")


def test_pruning_keeps_the_first_of_the_fastest():
    infos = [
        planned((64, 64, 64), waves, lds_buffers=n)
        for waves in ((1, 1), (4, 1), (1, 4), (2, 2))
        for n in (1, 2)
    ]
    model = CostModel.of(infos + infos)
    for size in (2 ** np.random.default_rng(0).uniform(0, 15, (50, 3))).astype(int).tolist():
        assert model.fastest(*size)[0] == model.microseconds(*size).argmin()


@pytest.mark.parametrize("kinds", [({}, {"split_k": 4}, {"stream_k": True}), ({"grouped": "experts"},)])
def test_no_time_is_below_its_bound_whatever_the_constants(kinds):
    tiles = (32, 32, 256), (64, 128, 64), (256, 256, 64)
    infos, draw = [planned(tile, **keys) for tile in tiles for keys in kinds], np.random.default_rng(0)
    for _ in range(12):
        constants = Constants(*(np.array(Constants()) * 30 ** draw.uniform(-1, 1, len(Constants()))).tolist())
        model = CostModel.of(infos, int(draw.integers(1, 400)), {"gfx950": constants})
        sizes = (2 ** draw.uniform(-1, [17, 17, 17, 6], (25, 4))).astype(int).tolist()
        for size in [*sizes, [4096, 4096, 4096, 1]]:
            times = model.microseconds(*size)
            assert (model.lower_bounds(*size) <= times * (1 + 1e-10)).all()
            assert model.fastest(*size) == (times.argmin(), times.min())


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_beats_the_peak_rates(target):
    info, gpu = planned((64, 64, 64), target=target), TARGETS[target]
    assert time(info, 65536, 1, 16384) > 2 * 65536 * 16384 / (1e3 * gpu.hbm_gb_per_s)
    cycles = 8192**3 / np.prod(info.instruction) * info.instruction_cycles / (gpu.simds * gpu.compute_units)
    assert time(info, 8192, 8192, 8192) > cycles / (1e3 * gpu.clock_ghz)


def test_stream_k_pays_when_the_last_round_is_nearly_empty():
    whole, shared = (planned((256, 256, 64), stream_k=x) for x in (False, True))
    assert time(shared, 4352, 4096, 8192) < 0.9 * time(whole, 4352, 4096, 8192)
    assert time(shared, 4096, 4096, 8192) >= time(whole, 4096, 4096, 8192)


def test_a_chain_saves_the_prologue_of_each_tile_but_the_first():
    chained = planned((256, 256, 64), stream_k=True)
    unchained = chained._replace(tile_time=chained.tile_time._replace(chains=0))
    assert time(chained, 4096, 4096, 256) == time(unchained, 4096, 4096, 256)
    saved = time(unchained, 8192, 8192, 256) - time(chained, 8192, 8192, 256)
    assert 0 < saved <= 3 * chained.tile_time.prologue / (1e3 * TARGETS["gfx950"].clock_ghz)
    assert not planned((256, 256, 64), stream_k=True, bias="any").tile_time.chains


def test_a_tail_of_k_costs_more_than_a_whole_iteration():
    assert time(planned(), 1024, 1024, 288) > time(planned(), 1024, 1024, 320)


def test_a_call_pays_for_the_operations_that_it_uses(tmp_path):
    info = planned((256, 256, 64), bias="any", activation="any")
    write_index(tmp_path, "gfx950", [entry()._replace(info=info)])
    selector, size = Selector(read_index(tmp_path)), (8192, 8192, 512)
    plain, relu, gelu = (
        selector.choose(Problem.dense(named_type("bf16", None, "bf16", "TN", activation=x), *size), None)
        for x in ("none", "relu", "gelu")
    )
    assert time(planned((256, 256, 64)), *size) < plain.microseconds == time(info, *size)
    assert plain.microseconds < relu.microseconds < 0.9 * gelu.microseconds


def test_the_order_of_tiles_decides_what_misses_l2():
    def on_6_dies(**keys):
        return CostModel.of([planned((64, 64, 64), **keys)], 192).microseconds(8192, 8192, 8192)[0]

    assert on_6_dies(dies=6) < min(on_6_dies(), on_6_dies(dies=6, tile_band=1))


def test_there_are_at_most_50_constants():
    shared = set(Constants._fields) - set(OWN_TO_A_TARGET)
    assert all(len({getattr(each, name) for each in FITTED.values()}) == 1 for name in shared)
    assert len(shared) + len(OWN_TO_A_TARGET) * len(FITTED) <= 50


@pytest.mark.parametrize(
    ("tile", "keys", "k"),
    [
        ((64, 64, 64), {}, None),
        ((64, 64, 64), {"target": "gfx942"}, None),
        ((128, 128, 128), {"a": "fp8", "scale": "block"}, 4096),  # a line for each row's scales
    ],
)
def test_a_planned_iteration_takes_what_the_cycle_model_replays(tile, keys, k):
    info = planned(tile, **keys)
    profile = profile_kernel(info, code_object_of(info.solution), k or steady_k(info, 2))
    cycles = profile.main_loop.steady.cycles / profile.main_loop.passes / info.unroll / profile.workgroups
    fetched = info.iteration.fetched_a * tile[0] + info.iteration.fetched_b * tile[1]
    memory = fetched * timing.MEMORY_LATENCY / (timing.L1_LINES * timing.LINE_BYTES)
    assert max(info.iteration.shared, memory) == pytest.approx(cycles, rel=0.1)


@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ("gfx950", {}),
        ("gfx942", {"bias": "any"}),
        ("gfx1100", {}),
        ("gfx1201", {"pointer_array": True}),
        ("gfx950", {"gate": True, "activation": "any"}),
    ],
)
def test_planned_ends_take_what_the_cycle_model_replays(target, keys):
    info = planned((64, 64, 32), target=target, **keys)
    found = replayed(info, code_object_of(info.solution))[0].tile_time
    assert sum(info.tile_time[:2]) == pytest.approx(sum(found[:2]), rel=0.2)


def test_a_kernel_for_a_batch_of_pointers_replays_the_same_loop():
    infos = [planned((32, 32, 64), pointer_array=each) for each in (False, True)]
    strided, listed = (replayed(info, code_object_of(info.solution))[0].iteration for info in infos)
    assert listed == pytest.approx(strided, rel=0.1)
