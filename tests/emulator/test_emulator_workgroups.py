"""Workgroups that wait for one another: each step of LLVM's release and acquire is needed, in any order."""

import functools

import numpy as np
import pytest

from subtile import SubtileError
from subtile.emulator import Fault, launch
from tests.emulator.harness import build, prologue, wave_size

ORDERS = ("ascending", "descending", "shuffled")
WORKGROUPS = 3

# Each workgroup but the last waits for the next one's flag, and adds that one's values to its own.
# Both of its waves store values; only wave 0 touches flags. s[4:7] has the flags, s[8:11] the values.
CHAIN = """
    s_mov_b32 s20, {id}; s_mov_b32 s12, 0; s_lshl_b32 s21, s20, 2; s_lshl_b32 s22, s20, 9; {settle}
    v_mov_b32 v10, s21; v_add_u32 v11, s22, v1; v_add_u32 v12, 1, v0; v_mov_b32 v13, 1
    s_cmp_eq_u32 s20, 2; s_cbranch_scc1 .Lstore
    s_cmp_lg_u32 s3, 0; s_cbranch_scc1 .Lseen
    .Lpoll: buffer_load_dword v14, v10, s[4:7], s12 offen offset:4 {poll_scope}; {wait}
    v_readfirstlane_b32 s30, v14; s_cmp_eq_u32 s30, 0; {spin}
    {invalidate}
    .Lseen: {acquire_barrier}; {invalidate_own}
    buffer_load_dword v15, v11, s[8:11], s12 offen offset:512 {load_scope}; {wait}; v_add_u32 v12, v12, v15
    .Lstore: buffer_store_dword v12, v11, s[8:11], s12 offen {store_scope}
    {drain}; {release_barrier}
    s_cmp_lg_u32 s3, 0; s_cbranch_scc1 .Lend
    {write_back}; {written_back}
    buffer_store_dword v13, v10, s[4:7], s12 offen {flag_scope}
    .Lend: s_endpgm
"""
COMMON = dict.fromkeys(
    ("settle", "invalidate_own", "load_scope", "store_scope", "write_back", "written_back"), ""
) | {
    "id": "s2",
    "wait": "s_waitcnt vmcnt(0)",
    "spin": "s_cbranch_scc1 .Lpoll",
    "acquire_barrier": "s_barrier",
    "release_barrier": "s_barrier",
    "drain": "s_waitcnt vmcnt(0)",
    "poll_scope": "glc",
    "flag_scope": "",
}
SPLIT_BARRIER = "s_barrier_signal -1; s_barrier_wait -1"
PROTOCOLS = {
    "gfx90a": COMMON | {"invalidate": "buffer_wbinvl1_vol"},
    "gfx942": COMMON
    | {"poll_scope": "sc1", "flag_scope": "sc1", "invalidate": "buffer_inv sc1", "drain": ""}
    | {"write_back": "buffer_wbl2 sc1", "written_back": "s_waitcnt vmcnt(0)"},
    "gfx950": COMMON
    | dict.fromkeys(("poll_scope", "flag_scope", "load_scope", "store_scope"), "sc1")
    | {"invalidate": ""},
    "gfx1100": COMMON
    | {"id": "s15", "drain": "s_waitcnt_vscnt null, 0"}
    | {"invalidate": "buffer_gl1_inv", "invalidate_own": "buffer_gl0_inv"},
    "gfx1201": COMMON
    | dict.fromkeys(("poll_scope", "flag_scope"), "scope:SCOPE_DEV")
    | {"id": "ttmp9", "wait": "s_wait_loadcnt 0", "drain": "s_wait_storecnt 0"}
    | {"invalidate": "global_inv scope:SCOPE_DEV", "invalidate_own": "global_inv scope:SCOPE_SE"}
    | {"acquire_barrier": SPLIT_BARRIER, "release_barrier": SPLIT_BARRIER},
}

# A step, and what the message says when it is left out.
NEEDED = {
    "spin": "no flag orders",
    "poll_scope": "",
    "flag_scope": "",
    "acquire_barrier": "no flag orders",
    "release_barrier": "no flag orders",
    "invalidate": "not invalidated",
    "invalidate_own": "not invalidated",
    "load_scope": "not invalidated",
    "drain": "no wait completed",
    "store_scope": "not written back",
    "write_back": "not written back",
    "written_back": "not written back",
}


@functools.cache
def chain(target, without=None):
    return build(prologue(target) + CHAIN.format(**PROTOCOLS[target] | {without or "": ""}), target)


def run_chain(target, without=None, **options):
    flags, values = np.zeros(WORKGROUPS + 1, np.uint32), np.zeros((WORKGROUPS, 128), np.uint32)
    arguments = [flags, values, *np.uint32([flags.nbytes, values.nbytes])]
    launch(
        chain(target, without), "k", (WORKGROUPS, 1, 1), (2 * wave_size(target), 1, 1), arguments, **options
    )
    return values[0, : 2 * wave_size(target)]


@pytest.mark.parametrize("target", PROTOCOLS)
def test_a_whole_protocol_passes_in_every_order(target):
    expected = WORKGROUPS * np.arange(1, 2 * wave_size(target) + 1)
    for order in ORDERS:
        assert (run_chain(target, order=order) == expected).all()
    assert (run_chain(target, order="descending", resident=1) == expected).all()


@pytest.mark.parametrize(
    ("target", "step"),
    [(target, step) for target, steps in PROTOCOLS.items() for step in NEEDED if steps[step]],
)
def test_every_step_is_needed(target, step):
    # Without the loop, the flag is still read; the race shows only if it is not yet set.
    options = {"resident": 1} | ({} if step == "spin" else {"order": "descending"})
    with pytest.raises(Fault) as caught:
        run_chain(target, step, **options)
    assert caught.value.kind == "coherence"
    assert NEEDED[step] in caught.value.cause
    run_chain(target, step, unchecked=["coherence"], **options)


def test_a_wait_for_a_workgroup_that_cannot_be_resident():
    with pytest.raises(
        Fault, match=r"workgroup \(2, 0, 0\) cannot start, as only 2 may be resident"
    ) as caught:
        run_chain("gfx942", resident=2)
    assert (caught.value.kind, caught.value.workgroup, caught.value.wave) == ("hang", (0, 0, 0), 0)
    assert "buffer_load_dword v14" in caught.value.instruction


def test_a_wait_for_a_workgroup_that_is_never_run():
    with pytest.raises(Fault, match="no running workgroup will write"):
        run_chain("gfx942", workgroups=[0, 1])


def run_pair(body, target="gfx942", workgroups=2, **options):
    result = np.zeros(256, np.uint32)
    code = build(f"{prologue(target)}; {body}; s_endpgm", target)
    launch(
        code,
        "k",
        (workgroups, 1, 1),
        (wave_size(target), 1, 1),
        [result, result, *np.uint32([1024] * 2)],
        **options,
    )
    return result


def test_two_workgroups_may_store_only_the_same_values_to_one_place():
    store = "v_add_u32 v10, {}, v0; buffer_store_dword v10, v1, s[8:11], 0 offen"
    run_pair(store.format(1))
    with pytest.raises(Fault, match=r"written here and written by workgroup \(0, 0, 0\), wave 0") as caught:
        run_pair(store.format("s2"))
    assert caught.value.workgroup == (1, 0, 0)


def test_neighbouring_bytes_do_not_race():
    body = "v_lshl_add_u32 v10, v0, 1, s2; v_mov_b32 v11, s2; buffer_store_byte v11, v10, s[8:11], 0 offen"
    assert run_pair(body).view(np.uint8)[:4].tolist() == [0, 1, 0, 1]


def test_atomics_do_not_race_with_each_other_but_with_a_plain_load():
    body = "buffer_atomic_add_u32 v0, v1, s[8:11], null offen"
    assert run_pair(body, "gfx1201")[5] == 10
    with pytest.raises(Fault, match="race in global memory"):
        run_pair(f"{body}; buffer_load_b32 v10, v1, s[8:11], null offen", "gfx1201")


def test_the_last_to_count_may_read_what_all_wrote():
    body = """
        s_lshl_b32 s20, s2, 2; v_mov_b32 v10, s20; v_mov_b32 v11, s2; s_mov_b64 exec, 3
        v_lshl_add_u32 v10, v0, 8, v10; buffer_store_dword v11, v10, s[8:11], 0 offen sc1; {}
        s_mov_b32 s21, 39; s_atomic_inc s21, s[8:9], 1000 glc; s_waitcnt lgkmcnt(0)
        s_cmp_eq_u32 s21, 39; s_cbranch_scc0 .Lend; s_mov_b64 exec, -1
        buffer_load_dword v12, v1, s[8:11], 0 offen sc1; s_waitcnt vmcnt(0)
        buffer_store_dword v12, v1, s[8:11], 0 offen offset:512; .Lend: s_nop 0
    """
    for order in ORDERS:
        result = run_pair(body.format("s_waitcnt vmcnt(0)"), workgroups=40, order=order)
        assert result[128:168].tolist() == list(range(40))
        assert result[250] == 0
    with pytest.raises(Fault, match="no wait completed"):
        run_pair(body.format(""), workgroups=40)


@pytest.mark.parametrize("options", [{"order": "random"}, {"resident": 0}, {"resident": "4"}])
def test_bad_options_are_refused(options):
    with pytest.raises(SubtileError, match=f"{next(iter(options))} must be"):
        run_chain("gfx942", **options)
