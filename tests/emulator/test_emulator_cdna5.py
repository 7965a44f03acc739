"""gfx1250's own state and checks: the least that is enough passes, and less faults."""

import functools

import ml_dtypes
import numpy as np
import pytest

from subtile.emulator import Fault, launch
from tests.emulator.harness import Variants, build, fault, prologue, run

TARGET = "gfx1250"
on_target = functools.partial(run, target=TARGET)
SETUP = (
    ";".join(f"v_mov_b32 v{n}, 0" for n in range(10, 64))
    + "; s_load_b64 s[14:15], s[0:1], 0; s_wait_kmcnt 0;"
)
LOAD, STORE = "buffer_load_b32 v10, v11, s[4:7], null offen", "buffer_store_b32 v12, v1, s[8:11], null offen"
ASYNC, READ = "global_load_async_to_lds_b32 v1, v1, s[14:15]", "ds_load_b32 v10, v1"
ELSEWHERE = f"{ASYNC} offset:1024"
ASYNC_STORE = "global_store_async_from_lds_b32 v1, v1, s[16:17] offset:2048"
BARRIER, READ_THEIRS = (
    "s_barrier_signal -1; s_barrier_wait -1",
    "v_xor_b32 v12, 128, v1; ds_load_b32 v10, v12",
)
TENSOR, NOP = "tensor_load_to_lds s[20:23], s[24:31]", "v_nop;"
ATOMIC = "global_atomic_add_u32 v1, v12, s[16:17]"
BF16, I8, FP8 = (
    f"v_wmma_{name} v[40:47], v[16:23], v[24:31], v[40:47]"
    for name in ("f32_16x16x32_bf16", "i32_16x16x64_iu8", "f32_16x16x64_fp8_fp8")
)
CHAINED = "v_wmma_f32_16x16x32_bf16 v[48:55], v[16:23], v[40:47], 0"


def descriptor(tile=(32, 1), extents=(32, 1), stride=0, lds="s12", flags=0, count=1):
    """Describe a tile of dwords, in s[20:31]."""
    group = [2 << 16 | flags, extents[0] << 16, extents[1] << 16, tile[0] << 16, tile[1], stride, 0, 0]
    words = [count, lds, "s14", "s15", *group]
    return (
        ";".join(f"s_mov_b32 s{20 + n}, {word}" for n, word in enumerate(words)) + "; s_bitset1_b32 s23, 31"
    )


OWN_TILE = f"s_lshl_b32 s12, s3, 7; {descriptor()}"
RESULT = "s_load_b64 s[16:17], s[0:1], 8; s_wait_kmcnt 0"
WRITTEN = f"{RESULT}; ds_store_b32 v1, v0 offset:2048"
MODE = "s_setreg_imm32_b32 hwreg(26, 0, 2),"
EXPERT = f"{MODE} 2"
MOVE, OTHER, PUT = "v_mov_b32 v12, 0", "v_mov_b32 v13, 0", "ds_store_b32 v1, v12"
ALU, MEMORY = "s_wait_alu depctr_va_vdst", "s_wait_alu depctr_vm_vsrc"
COUNTED = f"{PUT}; s_wait_dscnt 0; s_sub_u32 s12, s12, 1; s_cmp_lg_u32 s12, 0"

# The kind of fault, the code, what is just enough in its gap, and what is not.
CASES = [
    ("race", f"{ASYNC}; {ELSEWHERE}; {{}}; {READ}", "s_wait_asynccnt 1", "s_wait_asynccnt 2"),
    ("race", f"{ASYNC}; {{}}; {READ}", "s_wait_asynccnt 0", "s_wait_loadcnt 0; s_wait_tensorcnt 0"),
    ("race", f"{READ}; {{}}; {ASYNC}", "s_wait_dscnt 0", "s_wait_asynccnt 0"),
    ("race", f"{ASYNC}; {{}}; global_load_async_to_lds_b32 v1, v2, s[14:15]", "s_wait_asynccnt 0", "s_nop 0"),
    (
        "race",
        f"{ASYNC}; {{}}; {READ_THEIRS}",
        f"s_wait_asynccnt 0; {BARRIER}",
        f"{BARRIER}; s_wait_asynccnt 0",
    ),
    ("race", f"{WRITTEN}; {{}}; {ASYNC_STORE}", "s_wait_dscnt 0", "s_nop 0"),
    # Loads and stores share the counter, but not an order.
    (
        "race",
        f"{WRITTEN}; s_wait_dscnt 0; {ASYNC}; {ASYNC_STORE}; {{}}; {READ}",
        "s_wait_asynccnt 0",
        "s_wait_asynccnt 1",
    ),
    ("race", f"{OWN_TILE}; {TENSOR}; {{}}; {READ}", "s_wait_tensorcnt 0", "s_wait_asynccnt 0"),
    ("race", f"{OWN_TILE}; {TENSOR}; {{}}; {ASYNC}", "s_wait_tensorcnt 0", "s_wait_tensorcnt 1"),
    (
        "race",
        f"{OWN_TILE}; {TENSOR}; {{}}; {READ_THEIRS}",
        f"s_wait_tensorcnt 0; {BARRIER}",
        "s_wait_tensorcnt 0",
    ),
    ("bug", f"{OWN_TILE}; {f'{TENSOR};' * 11} {{}}; {TENSOR}", "s_wait_tensorcnt 10", "s_wait_tensorcnt 11"),
    ("bounds", f"{{}}; {TENSOR}", descriptor(lds=4096 - 128), descriptor(lds=4096 - 124)),
    ("bounds", f"{{}}; {TENSOR}", *(descriptor((32, 2), (32, rows), 1 << 12, 0) for rows in (1, 2))),
    ("uncertain", f"{{}}; {TENSOR}", descriptor(lds=0, count=0), descriptor(lds=0, count=2)),
    ("unmodelled", f"{{}}; {TENSOR}", descriptor(lds=0), descriptor(lds=0, flags=3)),
    ("uninitialised", f"{RESULT}; {{}}; s_wait_dscnt 0; {ASYNC_STORE}", WRITTEN, "s_nop 0"),
    ("bounds", "v_mov_b32 v12, {}; ds_store_b32 v12, v0", "0x7fffffff", "4096"),
    ("hazard", f"{LOAD}; {STORE}; {{}}; v_mov_b32 v11, 0", "s_wait_xcnt 1", "s_wait_xcnt 2"),
    ("hazard", f"{LOAD}; {STORE}; {{}}; v_mov_b32 v12, 0", "s_wait_storecnt 0", "s_wait_loadcnt 0"),
    ("hazard", f"{STORE}; {{}}; s_mov_b32 exec_lo, 1", "s_set_vgpr_msb 0", "s_nop 7"),
    ("hazard", f"{STORE}; {{}}; s_mov_b32 s8, 0", BARRIER, "v_nop"),
    (
        "hazard",
        "s_load_b32 s20, s[0:1], 0; s_load_b32 s21, s[14:15], 0; {}; s_mov_b32 s0, 0",
        "s_wait_xcnt 0",
        "s_wait_xcnt 1",
    ),
    ("hazard", f"{RESULT}; {LOAD}; {{}}; {ATOMIC}", "s_wait_xcnt 0", "s_nop 0"),
    ("hazard", f"{BF16}; {{}}; v_mov_b32 v10, v47", NOP * 4, f"{NOP * 3} s_nop 7"),
    ("hazard", f"{BF16}; {{}}; v_mov_b32 v31, 0", NOP * 4, NOP * 3),
    ("hazard", f"{BF16}; {{}}; {CHAINED}", NOP * 5, NOP * 4),
    ("hazard", f"{I8}; {NOP * 4} s_branch .Lon; .Lon: {{}}; v_mov_b32 v40, 0", NOP * 4, NOP * 3),
    ("hazard", f"{FP8}; {{}}; v_mov_b32 v10, v40", NOP, "s_nop 0"),
    ("hazard", "v_exp_f32 v10, v11; {}; v_mov_b32 v12, v10", NOP, "s_nop 0"),
    ("hazard", "v_exp_f32 v10, v11; {}; v_mov_b32 v11, 0", NOP, "s_nop 0"),
    ("hazard", "s_setreg_imm32_b32 hwreg(1, 23, 1), 1; {} s_set_vgpr_msb 0", "s_nop 0;", ""),
    ("hazard", f"{{}}; {MOVE}; {PUT}", f"{EXPERT}; {MODE} 0", EXPERT),
    ("hazard", f"{EXPERT}; {MOVE}; {OTHER}; {{}}; {PUT}", f"{ALU}(1)", f"{ALU}(2)"),
    ("hazard", f"{EXPERT}; {MOVE}; v_exp_f32 v13, v14; {{}}; {PUT}", f"{ALU}(0)", f"{ALU}(1)"),
    ("hazard", f"{EXPERT}; {MOVE}; {f'{OTHER};' * 70} {{}}; {PUT}", f"{ALU}(14)", f"{MEMORY}(0)"),
    ("hazard", f"{EXPERT}; {BF16}; {OTHER}; {{}}; ds_load_b32 v16, v1", f"{ALU}(0)", f"{ALU}(1)"),
    ("hazard", f"{EXPERT}; {PUT}; {READ}; {{}}; {MOVE}", f"{MEMORY}(1)", f"{MEMORY}(2)"),
    ("hazard", f"{EXPERT}; {PUT}; {READ}; {{}}; {MOVE}", "s_wait_dscnt 1", "s_wait_dscnt 2"),
    ("hazard", f"{EXPERT}; {STORE}; {READ}; s_wait_xcnt 0; {{}}; {MOVE}", f"{MEMORY}(0)", f"{MEMORY}(1)"),
    (
        "hazard",
        f"{EXPERT}; s_mov_b32 s12, 2; .Lon: {COUNTED}; {MOVE}; {{}}; s_cbranch_scc1 .Lon",
        f"{ALU}(0)",
        "v_nop",
    ),
    ("unmodelled", f"{MODE} {{}}", "2", "1"),
    ("uncertain", f"s_mov_b32 exec_lo, {{}}; {BF16}", "-1", "0xffff"),
    ("bounds", "s_set_vgpr_msb {}; v_mov_b32 v10, 0", "0x3f", "0x40"),
    ("bug", f"{OWN_TILE}; .long 0xd0710001, {{}}, 0x7c7c1814", "0x7c000000", "0"),
]


@functools.cache
def variants():
    return Variants(tuple(SETUP + code.format(gap) for _, code, *gaps in CASES for gap in gaps), TARGET)


@pytest.mark.parametrize(("kind", "code", "enough", "too_little"), CASES, ids=map(str, range(len(CASES))))
def test_the_least_that_is_enough(kind, code, enough, too_little):
    variants().run(SETUP + code.format(enough), waves=2)
    variants().fault(kind, SETUP + code.format(too_little), waves=2)


def test_a_kernel_needs_the_entry_sequence():
    arguments = build("s_endpgm", TARGET), "k", (1, 1, 1), (32, 1, 1), []
    with pytest.raises(Fault, match="global_prefetch_b8"):
        launch(*arguments)
    launch(*arguments, unchecked=["initial-unclaused-vmem-bug"])


def test_msbs_follow_each_operands_place():
    body = """
        s_set_vgpr_msb 0x40; v_mov_b32 v20, 3; s_set_vgpr_msb 0x80; v_mov_b32 v20, 5
        s_set_vgpr_msb 0xc0; v_mov_b32 v20, 7; s_set_vgpr_msb 0x79; v_mad_u32 v21, v20, v20, v20
        s_set_vgpr_msb 0x04; ds_store_b32 v1, v21; s_set_vgpr_msb 0xc0; ds_load_b32 v255, v1; s_wait_dscnt 0
        s_setreg_imm32_b32 hwreg(1, 23, 1), 0x3000; buffer_store_b32 v255, v1, s[8:11], null offen
    """
    assert on_target(body, next_free_vgpr=1024)[:33].tolist() == [3 * 5 + 7] * 32 + [0]


def test_a_buffers_range_counts_every_offset_and_each_dword():
    body = """
        s_mov_b32 s12, 16; buffer_load_b128 v[10:13], v2, s[4:7], s12 offen offset:32; s_wait_loadcnt 0
        buffer_store_b128 v[10:13], v2, s[8:11], null offen
    """
    assert on_target(body, limits=(200, 4096))[:128].tolist() == [*range(12, 50)] + [0] * 90


def test_a_global_offset_is_signed_and_may_be_scaled():
    body = f"""
        {SETUP} s_add_nc_u64 s[14:15], s[14:15], 256; v_sub_nc_u32 v10, 0, v0
        global_load_b32 v12, v10, s[14:15] scale_offset; s_wait_loadcnt 0; {STORE}
    """
    assert on_target(body)[:32].tolist() == [*range(64, 32, -1)]


def test_packed_f32_repeats_the_first_scalar():
    add = ".long 0xcc29400a, 0x1800290a"  # v_pk_add_f32 v[10:11], v[10:11], s[20:21], which LLVM 22 refuses
    body = f"{SETUP} s_mov_b32 s20, 1.0; s_mov_b32 s21, 2.0; {add}; v_mov_b32 v12, v11; {STORE}"
    assert on_target(body).view(np.float32)[0] == 1


# The code, and what it leaves in v12. Before it, v10 holds the bf16 values 3 and -1.5, and v11 is -300.
ARITHMETIC = {
    "v_pk_fma_bf16 v12, v10, v10, 1.0 op_sel:[0,0,1]": 0x4050_4120,
    "v_pk_min_num_bf16 v12, v10, 0": 0xBFC0_0000,
    "v_fma_mix_f32_bf16 v12, v10, v10, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]": 0xC060_0000,
    "v_maximumminimum_f32 v12, v10, 0.5, 2.0": 0x3F00_0000,
    "v_tanh_f32 v12, 0.5; v_nop": int(np.float32(np.tanh(0.5)).view(np.uint32)),
    "v_add_max_i32 v12, v11, 0x80000000, v10": 0xBFC0_4040,
    "v_ashr_pk_i8_i32 v12, v11, 12, 1": 0x0680,
    "v_mov_b32 v12, v10; v_swap_b16 v12.l, v11.h": 0xBFC0_FFFF,
    "v_mul_u64 v[12:13], 0x100000003, v[10:11]; v_mov_b32 v12, v13": (0xBFC0_4040 + 2 - 900) % 2**32,
    "v_cvt_pk_f16_fp8 v12, v10.h; v_cvt_pk_bf8_f16 v12.l, v12": 0xBF80_C0C0,
    "v_cvt_f16_fp8 v12.h, v10 byte_sel:2": 0xC000_0000,
    "v_mov_b32 v16, v10; v_cvt_scalef32_pk8_fp4_bf16 v12, v[16:19], 0.5": 0xD7,
    "s_load_i8 s20, s[14:15], 0x200; s_wait_kmcnt 0; v_mov_b32 v12, s20": 0xFFFF_FF80,
    "s_getreg_b32 s20, hwreg(28, 6, 4); v_add_nc_u32 v12, s20, 1": 1,
}


@pytest.mark.parametrize("code", ARITHMETIC)
def test_opcodes_that_no_witness_has(code):
    start = f"{SETUP} v_mov_b32 v10, 0xbfc04040; v_mov_b32 v11, -300"
    bodies = {each: f"{start}; {each}; {STORE}" for each in ARITHMETIC}
    assert Variants(tuple(bodies.values()), TARGET).run(bodies[code])[0] == ARITHMETIC[code]


def test_preloaded_arguments_need_no_other_entry():
    entry = prologue(TARGET).partition("s_load")[0]
    code = f"{entry} v_mov_b32 v1, 7; global_store_b32 v0, v1, s[2:3]; s_endpgm"
    built = build(code, TARGET, ((0, 8),), user_sgpr_kernarg_preload_length=2, user_sgpr_count=4)
    launch(built, "k", (1, 1, 1), (1, 1, 1), [result := np.zeros(1, np.uint32)])
    assert result == 7


def test_a_tile_is_clipped_and_padded():
    pad = 1 << 20 | 2 << 22  # one dword after every eight
    body = f"""
        {SETUP} v_mov_b32 v12, -1; ds_store_b32 v1, v12; s_wait_dscnt 0
        {descriptor((8, 3), (5, 2), 100, 0, pad)}; {TENSOR}; s_wait_tensorcnt 0
        ds_load_b32 v12, v1; s_wait_dscnt 0; {STORE}
    """
    rows = [0, 1, 2, 3, 4, 0, 0, 0, -1], [100, 101, 102, 103, 104, 0, 0, 0, -1], [0] * 8 + [-1]
    assert on_target(body).view(np.int32)[:27].reshape(3, 9).tolist() == list(rows)


def test_a_tile_larger_than_lds_is_refused_at_once():
    huge = descriptor((0xFFFF, 0xFFFF), lds=0)
    fault("bounds", f"{SETUP} {huge}; {TENSOR}", target=TARGET, options={"unchecked": ["bounds"]})


def packed(codes, bits):
    fields = np.unpackbits(codes[..., np.newaxis], axis=-1, count=bits, bitorder="little")
    return np.packbits(fields.reshape(len(codes), -1), axis=1, bitorder="little").view(np.uint32)


@pytest.mark.parametrize(
    ("name", "kind"), [("FP6", ml_dtypes.float6_e2m3fn), ("BF6", ml_dtypes.float6_e3m2fn)]
)
def test_six_bit_factors_lie_as_the_guide_says(name, kind):
    """Triton has no such types. B is fp8, so that a mistake in the order of k cannot cancel out."""
    random = np.random.default_rng(0)
    a = random.integers(0, 64, (16, 128), np.uint8)
    b = random.integers(-3, 4, (16, 128)).astype(ml_dtypes.float8_e4m3fn)
    lane, j = np.ogrid[:32, :64]
    source = np.zeros((32, 32), np.uint32)
    source[:, :12] = packed(a[lane % 16, j % 32 + 32 * (lane // 16) + 64 * (j // 32)], 6)
    source[:, 12:28] = packed(b.view(np.uint8)[lane % 16, j % 16 + 16 * (lane // 16) + 32 * (j // 16)], 8)
    loads = ";".join(
        f"buffer_load_b128 v[{n + 10}:{n + 13}], v4, s[4:7], null offen offset:{4 * n}"
        for n in range(0, 28, 4)
    )
    form = f"matrix_a_fmt:MATRIX_FMT_{name}"
    body = f"""
        v_lshlrev_b32 v4, 7, v0; {loads}; s_wait_loadcnt 0; s_mov_b32 s12, 128
        v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[10:21], v[22:37], 0, s12, 0 {form}
        buffer_store_b128 v[40:43], v4, s[8:11], null offen
        buffer_store_b128 v[44:47], v4, s[8:11], null offen offset:16
    """
    d = (
        on_target(body, source)
        .view(np.float32)
        .reshape(2, 16, 32)[..., :8]
        .transpose(0, 2, 1)
        .reshape(16, 16)
    )
    assert np.array_equal(d, 2 * a.view(kind).astype(np.float32) @ b.astype(np.float32).T)
