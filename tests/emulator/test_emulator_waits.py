"""A register may not be touched while its load may be in flight."""

import pytest

from tests.emulator.harness import Variants

LOAD = "buffer_load_dword v{}, v1, s[4:7], 0 offen"
A, B, C = (LOAD.format(register) for register in (10, 11, 12))
STORE = "buffer_store_dword v0, v1, s[8:11], 0 offen"
DMA = "s_lshl_b32 m0, s3, 8; s_add_u32 m0, m0, 1024; s_nop 0; buffer_load_dword v1, s[4:7], 0 offen lds"
READS = "ds_write_b32 v1, v0; ds_read_b32 v10, v1; ds_read_b32 v11, v1"
SCALARS = "s_load_dword s20, s[0:1], 0; s_load_dword s21, s[0:1], 4"
USE = "v_mov_b32 v20, v10"
MFMA = "v_mfma_f32_16x16x4_f32 a[0:3], v10, v0, 0"

# Name: the kernel, with a wait that is just enough and with one that is not.
CASES = {
    "one load": (f"{A}; s_waitcnt {{}}; {USE}", "vmcnt(0)", "vmcnt(1)"),
    "loads retire in order": (f"{A}; {B}; {C}; s_waitcnt {{}}; {USE}", "vmcnt(2)", "vmcnt(3)"),
    "stores count": (f"{A}; s_nop 0; {STORE}; s_waitcnt {{}}; {USE}", "vmcnt(1)", "vmcnt(2)"),
    "loads to LDS count": (f"{A}; {DMA}; s_waitcnt {{}}; {USE}", "vmcnt(1)", "vmcnt(2)"),
    "the high bits of vmcnt": (f"{A}; {f'{B};' * 20} s_waitcnt {{}}; {USE}", "vmcnt(20)", "vmcnt(21)"),
    "the other counter": (f"{A}; s_waitcnt {{}}; {USE}", "vmcnt(0)", "lgkmcnt(0)"),
    "a barrier drains nothing": (f"{A}; s_waitcnt {{}}; s_barrier; {USE}", "vmcnt(0)", "vmcnt(1)"),
    "overwriting": (f"{A}; s_waitcnt {{}}; v_mov_b32 v10, 0", "vmcnt(0)", "vmcnt(1)"),
    "the second of a run": (f"{A}; s_waitcnt {{}}; v_mov_b32 v19, v0; {USE}", "vmcnt(0)", "vmcnt(1)"),
    "an MFMA": (f"{A}; s_waitcnt {{}}; {MFMA}; s_waitcnt vmcnt(0)", "vmcnt(0)", "vmcnt(1)"),
    "as an address": (f"{A}; s_waitcnt {{}}; ds_read_u8 v20, v10", "vmcnt(0)", "vmcnt(1)"),
    "a second load into it": (f"{A}; {A}; s_waitcnt {{}}; {USE}", "vmcnt(0)", "vmcnt(1)"),
    "a load on the other counter": (f"{A}; s_waitcnt {{}}; ds_read_b32 v10, v1", "vmcnt(0)", "vmcnt(1)"),
    "LDS reads": (f"{READS}; s_waitcnt {{}}; {USE}", "lgkmcnt(1)", "lgkmcnt(2)"),
    "loads to LDS are not in lgkmcnt": (f"{READS}; {DMA}; s_waitcnt {{}}; {USE}", "lgkmcnt(1)", "lgkmcnt(2)"),
    "scalar loads have no order": (
        f"{SCALARS}; s_waitcnt {{}}; s_mov_b32 s30, s20",
        "lgkmcnt(0)",
        "lgkmcnt(1)",
    ),
    "a scalar load beside LDS": (f"{SCALARS}; {READS}; s_waitcnt {{}}; {USE}", "lgkmcnt(0)", "lgkmcnt(1)"),
    "two scalar loads into one": (
        "s_load_dword s20, s[0:1], 0; s_waitcnt {}; s_load_dword s20, s[0:1], 4",
        "lgkmcnt(0)",
        "lgkmcnt(1)",
    ),
    "flat uses both": (
        f"v_mov_b64 v[6:7], s[4:5]; flat_load_dword v10, v[6:7]; s_waitcnt {{}}; {USE}",
        "vmcnt(0) lgkmcnt(0)",
        "vmcnt(0)",
    ),
    "a store that a branch skips": (
        f"{A}; s_cmp_eq_u32 s3, 1; s_cbranch_scc1 .Lskip; {STORE}; .Lskip: s_waitcnt {{}}; {USE}",
        "vmcnt(0)",
        "vmcnt(1)",
    ),
    "round a loop": (
        f"s_mov_b32 s20, 2; v_mov_b32 v10, 0; .Ltop: s_waitcnt {{}}; {USE}; {A};"
        "s_sub_u32 s20, s20, 1; s_cbranch_scc0 .Ltop",
        "vmcnt(0)",
        "vmcnt(1)",
    ),
}
ENDS_IN_FLIGHT = f"{A}; s_nop 0; {STORE}; ds_read_b32 v11, v1; s_load_dword s20, s[0:1], 0"
FULL_COUNTER = f"{READS}; {'ds_read_b32 v11, v1;' * 14} {USE}"
KERNELS = Variants(
    (ENDS_IN_FLIGHT, FULL_COUNTER, *(code.format(wait) for code, *waits in CASES.values() for wait in waits))
)


@pytest.mark.parametrize("name", CASES)
def test_the_exact_wait_is_needed(name):
    code, enough, too_little = CASES[name]
    KERNELS.run(code.format(enough), waves=2)
    KERNELS.fault("wait", code.format(too_little), waves=2)
    KERNELS.run(code.format(too_little), waves=2, check=False)


def test_a_wave_may_end_with_accesses_in_flight():
    assert KERNELS.run(ENDS_IN_FLIGHT)[:64].tolist() == list(range(64))


def test_no_more_can_be_in_flight_than_the_counter_holds():
    KERNELS.run(FULL_COUNTER)


def test_the_message_names_both_instructions_the_wave_and_the_cure():
    code, _, too_little = CASES["a store that a branch skips"]
    fault = KERNELS.fault("wait", code.format(too_little), waves=2)
    assert (fault.kernel, fault.workgroup, fault.wave) == ("k", (0, 0, 0), 1)
    first, at, earlier = str(fault).splitlines()
    assert first == (
        "k, workgroup (0, 0, 0), wave 1: v10 is read while its load may still be in flight; "
        "it needs s_waitcnt vmcnt(0)"
    )
    assert at.endswith("v_mov_b32_e32 v20, v10")
    assert earlier.endswith(A)
