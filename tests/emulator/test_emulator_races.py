"""LDS races are decided by waits and barriers, whatever order the waves happen to run in."""

import pytest

from tests.emulator.harness import Variants

PEER = "v_xor_b32 v5, 256, v1"  # the same lane's dword in the other wave
WRITE, READ_OWN, READ_PEER = "ds_write_b32 v1, v0", "ds_read_b32 v10, v1", "ds_read_b32 v10, v5"
DMA = "s_lshl_b32 m0, s3, 8; s_nop 0; buffer_load_dword v1, s[4:7], 0 offen lds"
OTHER_DMA = DMA.replace("lds", "offset:1024 lds")
LGKM, VM, BARRIER = "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)", "s_barrier"
FILLED = f"{WRITE}; {LGKM}; {BARRIER}"


def only(wave, code, label="x"):
    return f"s_cmp_lg_u32 s3, {wave}; s_cbranch_scc1 .L{label}; {code}; .L{label}:"


def many_times(code):
    """Long enough for the record of accesses to be compacted."""
    return f"s_movk_i32 s20, 2500; .Lmany: {code}; s_sub_u32 s20, s20, 1; s_cbranch_scc0 .Lmany"


SAFE = {
    "a long loop on one's own bytes": [many_times(f"{DMA}; {VM}; {READ_OWN}; {LGKM}")],
    "publishing a write": [WRITE, LGKM, BARRIER, READ_PEER],
    "publishing a load": [DMA, VM, BARRIER, READ_PEER],
    "reusing the space": [FILLED, READ_PEER, LGKM, BARRIER, WRITE],
    "reusing it for a load": [FILLED, READ_PEER, LGKM, BARRIER, DMA],
    "one wave's DS instructions keep their order": [WRITE, READ_OWN, WRITE],
    "one wave's loads keep their order": [DMA, DMA],
    "reading one's own load": [DMA, VM, READ_OWN],
    "loading over one's own read": [FILLED, READ_OWN, LGKM, DMA],
    "writing over one's own load": [DMA, VM, WRITE],
    "everyone reads": [FILLED, READ_OWN, READ_PEER],
    "a later load stays in flight": [DMA, OTHER_DMA, "s_waitcnt vmcnt(1)", BARRIER, READ_PEER],
    "neighbouring bytes": ["v_and_b32 v6, 252, v1; v_add_u32 v6, s3, v6; ds_write_b8 v6, v0"],
    "the same value from both": ["v_and_b32 v6, 252, v1; ds_write_b32 v6, v6"],
    "lanes that are off": [FILLED, READ_OWN, "s_mov_b64 exec, 0; ds_write_b32 v5, v0"],
    "a wave that has ended": [only(0, f"{WRITE}; s_endpgm"), BARRIER, READ_PEER],
    "waves part with a load in flight": [DMA, only(0, VM), only(1, VM, "y"), BARRIER, READ_PEER],
}
RACY = {
    "long after the write": [only(0, many_times(WRITE)), only(1, READ_PEER, "y")],
    "no barrier": [WRITE, LGKM, READ_PEER],
    "no wait": [WRITE, BARRIER, READ_PEER],
    "the wait after the barrier": [WRITE, BARRIER, LGKM, READ_PEER],
    "two barriers are no wait": [DMA, BARRIER, BARRIER, READ_PEER],
    "a load waited for on the wrong counter": [DMA, LGKM, BARRIER, READ_PEER],
    "a load and no barrier": [DMA, VM, READ_PEER],
    "reuse with no barrier": [FILLED, READ_PEER, LGKM, WRITE],
    "reuse with a read in flight": [FILLED, READ_PEER, BARRIER, DMA],
    "two writers": [WRITE, "ds_write_b32 v5, v0"],
    "two writers in one instruction": ["v_and_b32 v6, 252, v1; ds_write_b32 v6, v0"],
    "one byte of overlap": [only(0, "ds_write_b32 v1, v0 offset:1"), only(1, "ds_read_u8 v10, v1", "y")],
    "reading one's own load early": [DMA, READ_OWN],
    "loading over one's own read in flight": [FILLED, READ_OWN, DMA],
    "loading over one's own write in flight": [WRITE, DMA],
    "writing over one's own load in flight": [DMA, WRITE],
    "the writer happens to run first": [only(0, f"{WRITE}; {LGKM}"), only(1, READ_PEER, "y")],
    "the reader happens to run first": [only(1, f"{WRITE}; {LGKM}"), only(0, READ_PEER, "y")],
    "only one wave waits": [DMA, only(0, VM), BARRIER, READ_PEER],
    "the wrong load is waited for": [OTHER_DMA, DMA, "s_waitcnt vmcnt(1)", BARRIER, READ_PEER],
    "before what it causes": [
        only(1, WRITE),
        READ_PEER,
        LGKM,
        "buffer_store_dword v10, v1, s[8:11], 0 offen",
    ],
}


def code(steps):
    return ";".join([PEER, *steps])


KERNELS = Variants(tuple(code(steps) for steps in (*SAFE.values(), *RACY.values())))


@pytest.mark.parametrize("name", SAFE)
def test_ordered_accesses_pass(name):
    KERNELS.run(code(SAFE[name]), waves=2)


@pytest.mark.parametrize("name", RACY)
def test_unordered_accesses_fault(name):
    fault = KERNELS.fault("race", code(RACY[name]), waves=2)
    assert "ds_" in fault.earlier or "lds" in fault.earlier


def test_the_check_can_be_turned_off():
    KERNELS.run(code(RACY["no barrier"]), waves=2, check=False)


def test_the_message_names_both_waves_and_both_instructions():
    fault = KERNELS.fault("race", code(RACY["a load and no barrier"]), waves=2)
    assert fault.wave == 0
    assert "byte 256 is read here and loaded from memory by wave 1" in fault.cause
    assert fault.instruction.endswith(READ_PEER)
    assert fault.earlier.endswith("offen lds")
