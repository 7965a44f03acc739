"""Stray accesses, and behaviours on which the hardware's sources disagree."""

import numpy as np
import pytest

from tests.emulator.harness import LANE, Variants, fault, run

STORE = "s_waitcnt vmcnt(0) lgkmcnt(0); s_nop 1; buffer_store_dword v20, v1, s[8:11], 0 offen"
DMA = "s_mov_b32 m0, {}; v_add_u32 v5, {}, v1; buffer_load_dword v5, s[4:7], 0 offen lds"
LOAD = "s_mov_b32 s6, {}; s_mov_b32 s20, {}; buffer_load_dword v20, v1, s[4:7], s20 offen"
SWAP = "s_mov_b64 exec, {}; v_permlane{}_swap_b32 v1, v2"
UNLIMITED = "s_mov_b32 s6, -1; s_mov_b32 s10, -1"

# Name: the kind of fault, a kernel, a value with which it is right, and one with which it is not.
CASES = {
    "a load past the end": ("bounds", "global_load_dword v20, v1, s[4:5] offset:{}", [3840], [3841]),
    "a load before the start": ("bounds", "global_load_dword v20, v1, s[4:5] offset:{}", [0], [-1]),
    "a store past the end": ("bounds", "global_store_dwordx4 v2, v[0:3], s[8:9] offset:{}", [3072], [3076]),
    "too large a descriptor": (
        "bounds",
        f"{UNLIMITED}; buffer_load_ubyte v20, v1, s[4:7], 0 offen offset:{{}}",
        [3843],
        [3844],
    ),
    "a lane that is off": (
        "bounds",
        "s_mov_b64 exec, {}; global_load_dword v20, v1, s[4:5] offset:4092",
        [1],
        [3],
    ),
    "a null pointer": (
        "bounds",
        "s_mov_b64 s[20:21], {}; global_load_dword v20, v1, s[20:21]",
        ["s[4:5]"],
        [0],
    ),
    "a scalar load": ("bounds", "s_load_dwordx2 s[20:21], s[4:5], {}", [4088], [4092]),
    "an LDS read": ("bounds", "ds_read_b128 v[20:23], v2 offset:{}", [3072], [3073]),
    "an LDS write": ("bounds", "ds_write_b8 v1, v0 offset:{}", [3843], [3844]),
    "the second of two": ("bounds", "ds_write2st64_b32 v1, v0, v0 offset1:{}", [15], [16]),
    "a negative LDS address": ("bounds", "v_add_u32 v5, -4, v1; ds_read_b32 v20, v5 offset:{}", [4], [0]),
    "a load to LDS": ("bounds", DMA, [3840, 0], [3844, 0]),
    "a VGPR": ("bounds", "v_mov_b32 v{}, 0", [127], [128]),
    "an AGPR": ("bounds", "ds_read_b64 a[{}], v1", ["126:127"], ["128:129"]),
    "a jump": ("bounds", "s_branch {}", [0], [0x7000]),
    "an undeclared argument": ("argument", "s_load_dword s20, s[0:1], {}", [24], [28]),
    "an argument by a vector load": (
        "argument",
        "v_mov_b32 v5, {}; global_load_dword v20, v5, s[0:1]",
        [24],
        [25],
    ),
    "scratch": ("bounds", "s_mov_b64 exec, {}; scratch_store_dword off, v0, off", [0], [1]),
    "far past the arguments": ("argument", "s_load_dword s20, s[0:1], {}", [0], [4096]),
    "using part of a widened load": (
        "argument",
        f"s_load_dwordx2 s[20:21], s[0:1], 24; s_waitcnt 0; v_mov_b32 v20, s{{}}; {STORE}",
        [20],
        [21],
    ),
    "soffset beyond the limit": ("uncertain", f"{LOAD}; {STORE}", [260, 4], [256, 4]),
    "soffset with nothing in range": ("uncertain", f"{LOAD}; {STORE}", [0, 512], [4, 512]),
    "soffset in a store": (
        "uncertain",
        "s_mov_b32 s10, {}; buffer_store_dword v0, v1, s[8:11], 4 offen",
        [260],
        [256],
    ),
    "a straddling dword": ("uncertain", f"{LOAD}; {STORE}", [100, 0], [102, 0]),
    "a straddling store": (
        "uncertain",
        "s_mov_b32 s10, {}; buffer_store_dwordx4 v[0:3], v2, s[8:11], 0 offen",
        [104],
        [106],
    ),
    "a misaligned source": ("uncertain", DMA, [0, 4], [0, 2]),
    "a misaligned M0": ("uncertain", DMA, [4, 0], [2, 0]),
    "a swap of 16": ("uncertain", SWAP, [-1, 16], [-2, 16]),
    "a swap of 32": ("uncertain", SWAP, [0, 32], [1, 32]),
    "a transposed read's EXEC": (
        "uncertain",
        "s_mov_b64 exec, {}; ds_read_b64_tr_b16 v[20:21], v2",
        [-1],
        [1],
    ),
    "a transposed read's address": ("uncertain", "ds_read_b64_tr_b8 v[20:21], v2 offset:{}", [8], [4]),
    "an opcode": ("unmodelled", "{} v20, v0, v0, v0", ["v_fma_f32"], ["v_cubeid_f32"]),
    "a modifier": ("unmodelled", "v_add_f32_e64 v20, v0, v0 {}", ["clamp"], ["mul:2"]),
    "an index with no stride": (
        "unmodelled",
        "buffer_load_dword v20, v0, s[4:7], 0 {}",
        ["offen"],
        ["idxen"],
    ),
    "a swizzled buffer": (
        "unmodelled",
        "s_bitset1_b32 s5, {}; buffer_load_dword v20, v1, s[4:7], 0 offen",
        [18],
        [31],
    ),
    "an operand": ("unmodelled", "s_mov_b32 s20, {}", ["s0"], ["src_execz"]),
    "no instruction": ("unmodelled", "s_branch {}; .long 0xffffffff", [1], [0]),
}
ENDLESS = "s_mov_b32 s20, 0; .Ltop: s_add_u32 s20, s20, 1; s_barrier; s_branch .Ltop"
KERNELS = Variants((ENDLESS, *(code.format(*values) for _, code, *both in CASES.values() for values in both)))


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_the_last_good_value_passes_and_the_next_faults(name, check):
    kind, code, good, bad = CASES[name]
    KERNELS.run(code.format(*good), check=check)
    KERNELS.fault(kind, code.format(*bad), check=check)


def test_a_kernel_that_never_ends_meets_the_step_limit():
    assert "1000 instructions" in KERNELS.fault("steps", ENDLESS, waves=2, max_steps=1000).cause


def test_a_stray_access_says_where_it_went():
    found = KERNELS.fault("bounds", CASES["a load past the end"][1].format(3841))
    assert "lane 63" in found.cause
    assert "offset 4093 in an array of 4096 bytes" in found.cause


def test_sgprs_beyond_the_descriptor_fault():
    assert "s40 is outside" in fault("bounds", "s_mov_b32 s40, 0", next_free_sgpr=16).cause


def test_dynamic_lds_extends_the_allocation():
    body = "ds_write_b32 v1, v0 offset:4096"
    run(body, options={"dynamic_lds": 256})
    fault("bounds", body, options={"dynamic_lds": 255})


def test_a_read_only_array_can_be_loaded_but_not_stored():
    frozen = np.arange(64, dtype=np.uint32)
    frozen.flags.writeable = False
    body = f"buffer_load_dword v20, v1, s[4:7], 0 offen; {STORE}"
    assert (run(body, frozen)[:64] == LANE).all()
    assert "read-only" in fault("bounds", body, np.zeros(64, np.uint32), result=frozen).cause
    assert (frozen == LANE).all()


def test_a_view_is_bounded_by_its_own_bytes_and_not_its_base():
    base = np.zeros(128, np.uint32)
    fault("bounds", "global_store_dword v1, v0, s[8:9]", result=base[:63])
    assert not base.any()
