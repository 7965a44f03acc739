import re

import pytest

from subtile.codegen import passes
from subtile.isa import IsaError, Trait, await_, barrier, op, parse, s, v
from subtile.isa.instruction import with_origin
from subtile.isa.registers import lds_filled, lds_read
from subtile.target import TARGETS
from tests.codegen.passes.snippets import EVERY_REGISTER, finished, items_of, lines_of, waits

STORE = "buffer_store_dword v30, v0, s[0:3], 0 offen"
RAW_FILL = "buffer_load_dword v0, s[0:3], 0 offen lds"


def load(number):
    return f"buffer_load_dword v{number}, v0, s[0:3], 0 offen"


def read(number):
    return f"ds_read_b32 v{number}, v0"


def use(number):
    return f"v_mov_b32 v31, v{number}"


def fill(buffer):
    return op.buffer_load_dword(v(0), s(0, 4), 0, mods="offen lds", lds=lds_filled(buffer))


def read_of(buffer):
    return op.ds_read_b32(v(9), v(0), lds=lds_read(buffer))


def test_a_wait_leaves_later_loads_and_stores_in_flight():
    assert waits(load(1), STORE, load(2), use(1), use(1), use(2)) == [
        "vmcnt(2) v_mov_b32",
        "vmcnt(0) v_mov_b32",
    ]


def test_one_wait_serves_both_counters():
    assert waits(load(1), read(2), read(3), "v_add_f32 v4, v1, v2") == ["vmcnt(0) lgkmcnt(1) v_add_f32"]


def test_overwriting_a_loads_destination_waits_too():
    assert waits(read(1), "v_mov_b32 v1, 0") == ["lgkmcnt(0) v_mov_b32"]
    assert waits(read(1), load(1)) == ["lgkmcnt(0) buffer_load_dword"]


def test_a_pending_scalar_load_leaves_only_a_count_of_zero():
    scalar = "s_load_dword s8, s[0:1], 0"
    assert waits(scalar, read(1), read(2), use(1)) == ["lgkmcnt(0) v_mov_b32"]
    assert waits(read(1), scalar, "s_waitcnt lgkmcnt(1)", use(1))[-1] == "lgkmcnt(0) v_mov_b32"
    assert waits(scalar, load(1), use(1)) == ["vmcnt(0) v_mov_b32"]


def test_counts_stay_within_their_fields():
    assert waits(read(1), *map(read, range(40, 60)), use(1)) == ["lgkmcnt(15) v_mov_b32"]
    assert waits(load(1), *[STORE] * 70, use(1)) == ["vmcnt(63) v_mov_b32"]


def test_a_count_does_not_assume_stores_that_a_branch_skips():
    skipping = load(1), STORE, "s_cbranch_scc1 .Ledge", STORE, STORE, ".Ledge:", use(1)
    assert waits(*skipping) == ["vmcnt(1) v_mov_b32"]


def test_a_load_is_followed_round_the_back_edge():
    loop = ".Ltop:", use(1), load(1), load(2), "s_cbranch_scc0 .Ltop"
    assert waits(*loop) == ["vmcnt(1) v_mov_b32", "vmcnt(1) buffer_load_dword"]


@pytest.mark.parametrize("own", ["vmcnt(1)", "0", "lgkmcnt(0), vmcnt(0x1)"])
def test_a_users_wait_is_kept_and_trusted_as_far_as_it_goes(own):
    assert len(waits(load(1), load(2), f"s_waitcnt {own}", use(1))) == 1
    assert waits(load(1), load(2), "s_waitcnt vmcnt(1)", use(2))[-1] == "vmcnt(0) v_mov_b32"


def test_an_await_gathers_waits_and_leaves_no_code():
    assert waits(read(1), read(2), read(3), await_(v(1, 2).mask), use(1), use(2)) == ["lgkmcnt(1) v_mov_b32"]


def test_our_barriers_wait_only_for_the_buffers_that_they_name():
    assert waits(fill(0), fill(1), read_of(2), barrier(lds_filled(0))) == ["vmcnt(1) s_barrier"]
    assert waits(fill(0), read_of(1), barrier(lds_read(1))) == ["lgkmcnt(0) s_barrier"]


def test_a_users_barrier_waits_for_all_of_lds_and_nothing_else():
    assert waits(fill(0), load(1), read_of(1), "s_barrier") == ["vmcnt(1) lgkmcnt(0) s_barrier"]


@pytest.mark.parametrize("meeting", [barrier, await_])
def test_every_barrier_waits_for_a_users_own_lds_accesses(meeting):
    ours = meeting(lds_filled(0)), "v_nop"
    assert waits(RAW_FILL, load(1), *ours)[0].startswith("vmcnt(1) ")
    assert waits("ds_write_b32 v0, v1", *ours)[0].startswith("lgkmcnt(0) ")


def test_a_users_lds_access_is_ordered_against_the_other_route():
    assert waits(fill(0), read(1)) == waits(RAW_FILL, read_of(0)) == ["vmcnt(0) ds_read_b32"]
    assert waits(read(1), fill(0)) == waits(read_of(0), RAW_FILL) == ["lgkmcnt(0) buffer_load_dword"]
    assert waits(RAW_FILL, RAW_FILL) == waits("ds_write_b32 v0, v1", read(2)) == []


def test_text_that_names_its_buffer_is_the_access_that_python_builds():
    assert parse(f"{RAW_FILL} lds_buffer:1\n{read(9)} lds_buffer:1+1") == [fill(1), read_of(2)]
    assert waits(fill(0), fill(1), read_of(0), "s_barrier lds_buffer:0") == ["vmcnt(1) lgkmcnt(0) s_barrier"]
    with pytest.raises(IsaError, match="only an LDS access"):
        parse(f"{load(1)} lds_buffer:0")
    with pytest.raises(IsaError, match="numbered 0 to 7"):
        parse(f"{read(1)} lds_buffer:8")


def test_a_permute_counts_but_does_not_touch_lds():
    assert waits(fill(0), read_of(1), "ds_bpermute_b32 v2, v0, v3", use(9)) == ["lgkmcnt(1) v_mov_b32"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("gfx90a", ["s_waitcnt vmcnt(2) lgkmcnt(0)"]),
        ("gfx1100", ["s_waitcnt vmcnt(1) lgkmcnt(0)"]),
        ("gfx1201", ["s_wait_loadcnt_dscnt 0x101"]),
    ],
)
def test_each_architecture_counts_in_its_own_way(target, expected):
    code = load(1), STORE, load(2), read(3), read(4), "s_load_dword s8, s[0:1], 0", "v_add_f32 v5, v1, v3"
    assert [line for line in lines_of(*code, target=target) if line.startswith("s_wait")] == expected


def test_an_atomic_counts_as_a_load_only_if_it_returns():
    atomic = "buffer_atomic_add v7, v0, s[0:3], 0 offen"
    assert waits(load(1), atomic, use(1), use(7), target="gfx1100") == ["vmcnt(0) v_mov_b32"]
    assert waits(load(1), f"{atomic} sc0", use(1), use(7), target="gfx1100") == [
        "vmcnt(1) v_mov_b32",
        "vmcnt(0) v_mov_b32",
    ]


def test_a_prefetch_for_the_next_tile_is_followed_round_an_outer_loop():
    inner = ".Linner:", use(1), load(1), load(2), "s_cbranch_scc0 .Linner"
    tiles = load(1), load(2), ".Ltile:", *inner, "v_mov_b32 v1, v2", load(1), "s_cbranch_scc0 .Ltile"
    assert waits(*tiles)[0] == "vmcnt(0) v_mov_b32"


def test_a_wait_says_what_it_is_for():
    code = finished(load(1), load(2), "v_add_f32 v3, v1, v2", fill(1), read_of(1), "s_barrier lds_buffer:1")
    assert re.findall(r"s_waitcnt.*// (.*)", code) == [
        "for v[1:2]",
        "for the fill of LDS buffer 1, reads of LDS buffer 1",
    ]


def in_fragment(text):
    return with_origin(parse(text)[0], Trait.FROM_FRAGMENT)


@pytest.mark.parametrize(
    ("inserted", "culprit"),
    [
        ([], None),
        (["s_waitcnt vmcnt(1)"], None),
        ([load(1), use(1)], None),
        (["s_waitcnt vmcnt(0)"], "s_waitcnt"),
        (["s_barrier"], "s_barrier"),
        ([read(1)], "ds_read_b32"),
        ([RAW_FILL], "s_barrier"),
        ([in_fragment(load(1)), in_fragment(use(1))], "v_mov_b32"),
    ],
)
def test_a_full_wait_that_a_user_causes_in_a_loop_is_reported(inserted, culprit):
    def reports(*parts):
        found = []
        passes.finish(items_of(*parts, "s_endpgm"), TARGETS["gfx950"], EVERY_REGISTER, found.append)
        return [(each.loop, each.culprit.mnemonic, each.counter) for each in found]

    body = fill(0), fill(1), *inserted, barrier(lds_filled(0))
    found = reports(".Lk:", *body, "s_cbranch_scc0 .Lk")
    assert found[:1] == ([("k", culprit, "vmcnt")] if culprit else [])
    assert not reports(".Lk:", "s_cbranch_scc0 .Lk", *body)
