import pytest

from subtile import cycles
from subtile.cycles.schedule import Cause, replay
from subtile.target import timing
from tests.cycles import triton_peers
from tests.cycles.loop_kernels import (
    GLUON_MEASUREMENTS,
    cycles_per_pass,
    gemm_like,
    loop,
    mfma,
    mfmas,
    profile,
    record,
    with_traffic_of,
)

# After a loop's last MFMA issues come two scalar instructions and a taken branch.
CLOSING = 4 + 2 * 4 + timing.TAKEN_BRANCH
F8F6F4 = "v_mfma_f32_16x16x128_f8f6f4 a[0:3]"


@pytest.mark.parametrize(
    ("target", "instruction", "expected"),
    [
        ("gfx950", "v_mfma_f32_16x16x32_bf16 a[0:3], v[8:11], v[12:15], 0", 16),
        ("gfx950", "v_mfma_f32_32x32x16_f16 a[0:15], v[8:11], v[12:15], 0", 32),
        ("gfx950", f"{F8F6F4}, v[8:15], v[16:23], 0", 32),
        ("gfx950", f"{F8F6F4}, v[8:15], v[16:19], 0 blgp:4", 32),
        ("gfx950", f"{F8F6F4}, v[8:11], v[16:19], 0 cbsz:4 blgp:4", 16),
        ("gfx942", "v_mfma_f32_16x16x4_f32 a[0:3], v8, v9, 0", 32),
        ("gfx942", "v_mfma_f32_32x32x2_f32 a[0:15], v8, v9, 0", 64),
        ("gfx942", "v_mfma_f32_4x4x4_16b_f16 a[0:3], v[8:9], v[10:11], 0", 8),
    ],
)
def test_an_mfma_takes_its_documented_cycles(target, instruction, expected):
    assert profile([instruction] * 10 + ["s_nop 15"], target).whole.matrix_cycles == 10 * expected


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (["s_mov_b32 s10, 0"] * 3, 16),
        (["s_mov_b32 s10, 0"] * 4, 20),
        (["s_mov_b32 s10, 0", "v_mov_b32 v30, 0", "v_mov_b32 v31, 0"], 16),
        (["v_mov_b32 v30, 0", "v_mov_b32 v31, 0", "s_mov_b32 s10, 0"], 20),
        (["v_pk_mul_f32 v[30:31], v[8:9], v[8:9]"], 20),
        (["v_exp_f32 v30, v8"], 16),
        (["v_exp_f32 v30, v8", "v_exp_f32 v31, v8"], 24),
        (["s_nop 7"], 36),
    ],
)
def test_what_hides_behind_an_mfma(between, expected):
    body = [line for index in range(10) for line in (mfma(index), *between)]
    assert cycles_per_pass(loop([*body, mfma(0)])) == pytest.approx(10 * expected + CLOSING)


def test_a_second_wave_fills_the_first_ones_gaps():
    lines = loop([*mfmas(8), "s_nop 15"], trips=40)
    alone, shared = (profile(lines, workgroups=count).main_loop.steady.utilisation for count in (1, 2))
    assert alone < 0.7
    assert shared > 0.9


@pytest.mark.parametrize(
    ("target", "instruction", "lane_stride", "expected"),
    [
        # The issue intervals that AMD's Gluon tutorial measured: 16 cycles, and 32 or 64 with conflicts.
        ("gfx950", "ds_read_b128 v[24:27], v4", 16, 16),
        ("gfx950", "ds_read_b128 v[24:27], v4", 32, 32),
        ("gfx950", "ds_read_b128 v[24:27], v4", 64, 64),
        ("gfx950", "ds_read_b64 v[24:25], v4", 8, 8),
        ("gfx950", "ds_read_b128 v[24:27], v4", 0, 16),
        ("gfx942", "ds_read_b128 v[24:27], v4", 16, 32),
        ("gfx942", "ds_write_b128 v4, v[8:11]", 16, 40),
        ("gfx942", "ds_read_b32 v24, v4", 128, 256),
    ],
)
def test_lds_throughput_follows_the_addresses(target, instruction, lane_stride, expected):
    lines = [f"v_mul_u32_u24 v4, {lane_stride}, v1", *loop([instruction] * 16, trips=30)]
    assert cycles_per_pass(lines, target=target) / 16 == pytest.approx(expected, rel=0.15)


def streaming(lane_stride, advance):
    load = [f"s_add_u32 s9, s9, {advance}", "buffer_load_dwordx4 v[24:27], v4, s[4:7], s9 offen"]
    return cycles_per_pass([f"v_mul_u32_u24 v4, {lane_stride}, v0", *loop(load * 8)]) / 8


def test_memory_throughput_follows_the_lines_that_miss():
    assert 4 * 1024 / streaming(16, advance=4096) == pytest.approx(44, rel=0.05)
    assert streaming(128, advance=32768) == pytest.approx(8 * streaming(16, advance=4096), rel=0.05)
    assert streaming(16, advance=0) == pytest.approx(4 * timing.WIDE_ACCESS, rel=0.15)


@pytest.mark.parametrize("tile", [(128, 128), (256, 64), (128, 64)])
def test_bandwidth_bound_tiles_match_published_measurements(tile):
    utilisation = profile(with_traffic_of(*tile)).main_loop.steady.utilisation
    assert utilisation == pytest.approx(GLUON_MEASUREMENTS[tile], abs=0.02)


@pytest.mark.parametrize(
    ("witness", "others_per_mfma", "longest_run"),
    list(zip(triton_peers.UNTUNED, (1.25, 1.80, 3.00), (128, 98, 153), strict=True)),
)
def test_untuned_triton_is_far_from_the_peak(witness, others_per_mfma, longest_run):
    """The counts were made from LLVM's disassembly, without the model."""
    main_loop = triton_peers.record(witness, 8 * witness.tile[2]).profile().main_loop
    assert 0.4 < main_loop.steady.utilisation < 0.75
    assert main_loop.counts.others_per_mfma == pytest.approx(others_per_mfma, abs=0.005)
    assert main_loop.counts.longest_run == longest_run
    assert main_loop.conflict_cycles == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"clumped": True}, {Cause.ISSUE, Cause.LDS_QUEUE, Cause.MEMORY_QUEUE}),
        ({"drain": True}, {Cause.MEMORY_WAIT}),
        ({"lane_stride": 128}, {Cause.LDS_QUEUE, Cause.LDS_WAIT}),
    ],
)
def test_a_spoilt_loop_is_slower_for_the_right_reason(fault, cause):
    good, bad = profile(gemm_like()).main_loop, profile(gemm_like(**fault)).main_loop
    assert good.steady.utilisation > 0.95
    assert bad.steady.utilisation < 0.85
    assert next(iter(bad.steady.stalls)) in cause
    assert (bad.conflict_cycles > 0) == ("lane_stride" in fault)
    assert bad.counts.drains == (2 if "drain" in fault else 0)


def test_a_barrier_waits_for_the_slowest_wave():
    dawdle = ["s_cmp_lg_u32 s10, 192", "s_cbranch_scc1 .Lskip", *["s_nop 15"] * 8, ".Lskip:"]
    lines = ["v_readfirstlane_b32 s10, v0", *loop([*mfmas(8), *dawdle, "s_barrier"])]
    steady = profile(lines).main_loop.steady
    assert steady.stalls[Cause.BARRIER] == pytest.approx(3 * steady.stalls[Cause.NOP], rel=0.1)


def test_the_wave_with_priority_gets_the_matrix_unit():
    def finish_of_first_wave(priority):
        raise_later_waves = ["s_cmp_lt_u32 s10, 256", "s_cbranch_scc1 .Lgo", f"s_setprio {priority}", ".Lgo:"]
        lines = ["v_readfirstlane_b32 s10, v0", *raise_later_waves, "s_barrier", *mfmas(32)]
        return replay(record(lines, waves=8).waves)[0].end

    assert finish_of_first_wave(1) - finish_of_first_wave(0) == pytest.approx(32 * 16, abs=16)


@pytest.mark.parametrize(("waves", "workgroups"), [(1, 1), (4, 1), (4, 2), (6, 1)])
def test_every_cycle_is_accounted_for_once(waves, workgroups):
    store = "buffer_store_dwordx4 v[8:11], v2, s[4:7], 0 offen"
    result = profile([*gemm_like(32, 16, 8), store], waves=waves, workgroups=workgroups)
    phases = (result.prologue, result.loop, result.epilogue)
    assert sum(phase.cycles for phase in phases) == result.whole.cycles
    assert result.whole.matrix_cycles == 12 * 32 * 16 * waves * workgroups / 4
    assert result.epilogue.cycles >= timing.MEMORY_LATENCY
    for phase in phases:
        assert phase.matrix_cycles + sum(phase.stalls.values()) == pytest.approx(phase.cycles)


def test_the_main_loop_is_the_one_with_the_most_mfmas():
    leave_from_the_middle = ["s_cmp_eq_u32 s8, 2", "s_cbranch_scc1 .Lout"]
    main = loop(["s_nop 0", *mfmas(6), *leave_from_the_middle, *mfmas(4)], trips=5)
    tail = loop(mfmas(2), trips=3, label=".Ltail")
    stores = loop(["v_mov_b32 v30, 0"] * 5, trips=50, label=".Lstores")
    result = profile([*mfmas(3), *main, ".Lout:", *tail, *stores])
    counts = result.main_loop.counts
    assert (counts.mfmas, counts.others, counts.longest_run) == (10, 6, 4)
    assert result.loop.matrix_cycles == pytest.approx(16 * (3 * 10 + 6), abs=16)


def test_kernels_without_a_loop_or_an_mfma_still_have_a_profile():
    straight = profile(mfmas(4))
    assert straight.main_loop is None
    assert "No loop" in cycles.summary(straight)
    vector = profile(loop(["v_fma_f32 v30, v8, v9, v10"] * 8))
    assert vector.main_loop.counts.others_per_mfma is None
    assert vector.main_loop.timeline_cycles == 8 * 4 + 2 * 4 + timing.TAKEN_BRANCH
    assert len(cycles.timeline(vector).splitlines()) == 1 + 11


@pytest.mark.parametrize(("lds_bytes", "waves", "expected"), [(65536, 4, 2), (1024, 4, 4), (1024, 8, 2)])
def test_occupancy_comes_from_the_descriptor(lds_bytes, waves, expected):
    assert record(mfmas(1), waves=waves, lds_bytes=lds_bytes).occupancy == expected


def test_the_timeline_names_what_held_an_instruction():
    text = cycles.timeline(profile(gemm_like(drain=True, lane_stride=32)))
    assert "memory wait" in text
    assert "4 cycles of bank conflicts" in text
