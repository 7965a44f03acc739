"""What RDNA does differently: launch state, range checks, halves of registers, dual issue and WMMA."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from subtile import SubtileError
from subtile.emulator import Fault, launch
from tests.emulator.harness import build, evaluate, prologue, run

LANE = np.arange(32, dtype=np.uint32)
RANDOM = np.random.default_rng(0)
A, B = RANDOM.integers(0, 1 << 32, (2, 32), np.uint32)
BOTH = pytest.mark.parametrize("target", ["gfx1151", "gfx1201"])


@pytest.mark.parametrize(
    ("target", "ids"),
    [
        ("gfx1100", "s_mov_b32 s20, s15; s_mov_b32 s21, s16; s_mov_b32 s22, s17; s_mov_b32 s23, s3"),
        (
            "gfx1200",
            "s_mov_b32 s20, ttmp9; s_and_b32 s21, ttmp7, 0xffff; s_lshr_b32 s22, ttmp7, 16;"
            "s_bfe_u32 s23, ttmp8, 0x50019",
        ),
    ],
)
def test_every_wave_knows_its_place(target, ids):
    steps = [
        f"s_mul_i32 s22, s22, {size}; s_add_u32 s22, s22, {id}"
        for size, id in ((3, "s21"), (4, "s20"), (2, "s23"))
    ]
    store = "s_lshl_b32 s24, s22, 2; v_mov_b32 v10, s24; v_mov_b32 v11, s22;"
    store += "buffer_store_b32 v11, v10, s[8:11], null offen"
    code = ";".join([prologue(target), ids, *steps, store, "s_endpgm"])
    built = build(code, target, system_sgpr_workgroup_id_y=1, system_sgpr_workgroup_id_z=1)
    result = np.zeros(48, np.uint32)
    launch(built, "k", (4, 3, 2), (64, 1, 1), [result, result, *np.uint32([192, 192])])
    assert result.tolist() == list(range(48))


def test_launches_that_are_refused():
    with pytest.raises(SubtileError, match="at most 65536 workgroups along y and z"):
        launch(build("s_endpgm", "gfx1200"), "k", (1, 65537, 1), (32, 1, 1), [])


def run_in_a_wave_of_64(body, target):
    """Assembled for a wave of 32. The same bytes then name whole lane masks, and half the VGPRs."""
    code = bytearray(build(f"{prologue(target)}; {body}; s_endpgm", target, group_segment_fixed_size=0x1234))
    code[code.index((0x1234).to_bytes(8, "little")) + 57] ^= 4
    result = np.zeros(64, np.uint32)
    launch(bytes(code), "k", (1, 1, 1), (64, 1, 1), [result, result, *np.uint32([256, 256])])
    return result


@BOTH
def test_a_wave_of_64_has_a_mask_bit_for_each_lane(target):
    body = "v_cmp_lt_u32 vcc_lo, 39, v0; v_mov_b32 v10, vcc_hi; s_mov_b32 exec_hi, 1;"
    result = run_in_a_wave_of_64(f"{body} buffer_store_b32 v10, v1, s[8:11], null offen", target)
    assert result.tolist() == [0xFFFF_FF00] * 33 + [0] * 31


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("v_mov_b32 v128, 0", "128 VGPRs"),
        ("ds_bpermute_b32 v10, v1, v0", "in a wave of 64"),
        ("v_permlanex16_b32 v10, v0, 0, 0", "in a wave of 64"),
    ],
)
def test_a_wave_of_64_has_fewer_registers_and_modelled_instructions(body, cause):
    with pytest.raises(Fault, match=cause):
        run_in_a_wave_of_64(body, "gfx1151")


@pytest.mark.parametrize(
    ("flags", "soffset", "loaded"),
    [(0x31004000, 0, 10), (0x31004000, 8, 8), (0x21004000, 0, 32), (0x00020000, 0, 0), (0x31000000, 0, 0)],
)
def test_the_range_check_follows_the_descriptors_mode(flags, soffset, loaded):
    code = (
        f"s_mov_b32 s7, {flags}; buffer_load_b32 v10, v1, s[4:7], {soffset} offen; s_waitcnt vmcnt(0);"
        "buffer_store_b32 v10, v1, s[8:11], 0 offen"
    )
    result = run(code, np.ones(64, np.uint32), limits=(40, 128), target="gfx1100")
    assert result[:32].tolist() == [1] * loaded + [0] * (32 - loaded)


def signed_bytes(words):
    return words.view(np.int8).reshape(-1, 4).astype(np.int64)


# Each leaves its result in v20, which starts as a copy of v11.
CASES = {
    "v_add_nc_u16 v20, v10, v10": B & 0xFFFF0000 | 2 * A & 0xFFFF,
    "v_add_nc_u16 v20, v10, v10 op_sel:[1,0,1]": B & 0xFFFF | (A >> 16) + A << 16,
    "v_cvt_f16_f32 v20, 2.0": B & 0xFFFF0000 | 0x4000,
    "ds_store_b32 v1, v10; ds_load_u16_d16 v20, v1 offset:2; s_waitcnt 0": B & 0xFFFF0000 | A >> 16,
    "ds_store_b32 v1, v10; ds_load_u8_d16_hi v20, v1; s_waitcnt 0": B & 0xFFFF | (A & 0xFF) << 16,
    "v_mov_b32 v21, v10; v_dual_mov_b32 v20, v21 :: v_dual_add_nc_u32 v21, v20, v20": A,
    "v_mov_b32 v21, v10; v_dual_mov_b32 v21, v20 :: v_dual_add_nc_u32 v20, v21, v21": 2 * A,
    "v_mov_b32 v21, v10; v_dual_mov_b32 v21, 0 :: v_dual_add_nc_u32 v20, v21, v21": 2 * A,
    "v_cmpx_gt_u32 5, v0; v_mov_b32 v20, v10; s_mov_b32 exec_lo, -1": np.where(LANE < 5, A, B),
    "s_and_not1_saveexec_b32 s20, 0; s_mov_b32 exec_lo, s20; v_mov_b32 v20, s20": LANE * 0 + 0xFFFFFFFF,
    "v_mbcnt_lo_u32_b32 v20, -1, 0; v_mbcnt_hi_u32_b32 v20, -1, v20": LANE,
    "s_mov_b32 s30, 0x1234567; v_permlane16_b32 v20, v10, s30, 0": A[
        LANE & 16 | np.where(LANE & 8, 0, 7 - LANE % 8)
    ],
    "v_permlanex16_b32 v20, v10, 0, -1": A[LANE & 16 ^ 16 | np.where(LANE & 8, 15, 0)],
    "v_mov_b32_dpp v20, v10 row_xmask:5": A[LANE ^ 5],
    "v_mov_b32_dpp v20, v10 row_share:3": A[LANE & 16 | 3],
    "v_mov_b32_dpp v20, v10 dpp8:[7,6,5,4,3,2,1,0]": A[LANE ^ 7],
    "v_dot4_i32_iu8 v20, v10, v11, 0 neg_lo:[1,0,0]": (signed_bytes(A) * (signed_bytes(B) & 255)).sum(axis=1),
    "s_mul_f32 s32, 4.0, 0.5; s_cvt_u32_f32 s34, s32; v_mov_b32 v20, s34": LANE * 0 + 2,
    "s_cmp_lt_f32 -2.0, 1.0; s_cselect_b32 s36, 7, 9; v_mov_b32 v20, s36": LANE * 0 + 7,
}


@BOTH
def test_opcodes(target):
    results = evaluate([(f"v_mov_b32 v20, v11; {code}", ["v20"]) for code in CASES], [A, B], target=target)
    for (code, expected), (result,) in zip(CASES.items(), results, strict=True):
        assert result.tolist() == expected.astype(np.uint32).tolist(), code


def test_a_transposed_load_exchanges_lanes_and_items_in_blocks_of_8():
    source = np.arange(256, dtype=np.uint16)
    code = "global_load_tr_b128 v[12:15], v2, s[4:5]; s_wait_loadcnt 0;"
    code += "buffer_store_b128 v[12:15], v2, s[8:11], null offen"
    result = run(code, source, target="gfx1201").view(np.uint16)[:256]
    assert (result.reshape(4, 8, 8) == source.reshape(4, 8, 8).swapaxes(1, 2)).all()


def test_a_transposed_load_of_bytes_takes_a_block_from_alternate_fours_of_lanes():
    code = "v_lshlrev_b32 v2, 3, v0; global_load_tr_b64 v[12:13], v2, s[4:5]; s_wait_loadcnt 0;"
    code += "buffer_store_b64 v[12:13], v2, s[8:11], null offen"
    result = run(code, np.arange(256, dtype=np.uint8), target="gfx1201").view(np.uint8)[:256]
    lane, item = np.divmod(result.reshape(32, 8), 8)
    assert (item == LANE[:, None] % 8).all()
    assert lane[0].tolist() == [0, 1, 2, 3, 8, 9, 10, 11]
    assert lane[31].tolist() == [20, 21, 22, 23, 28, 29, 30, 31]


TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "i32": np.int32, "iu8": np.int8}


def factor_registers(matrix, name, is_rdna3):
    """The guides' layout, item by item."""
    depth = matrix.shape[1]
    group, item = LANE[:, None] // 16, np.arange(depth if is_rdna3 else depth // 2)
    if is_rdna3:
        k = item
    else:
        k = 8 * (item // 4) + 4 * group + item % 4 if "16" in name else depth // 2 * group + item
    items = matrix[LANE[:, None] % 16, k]
    if name == "iu4":
        return (
            np.ascontiguousarray((items[:, ::2] & 15 | items[:, 1::2] << 4).astype(np.uint8))
            .view(np.uint32)
            .T
        )
    return np.ascontiguousarray(items.astype(TYPES[name])).view(np.uint32).T


def sum_registers(matrix, name, is_rdna3, other_half):
    group, item = LANE[:, None] // 16, np.arange(8)
    items = matrix[2 * item + group if is_rdna3 else 8 * group + item, LANE[:, None] % 16].astype(TYPES[name])
    if is_rdna3 and "16" in name:
        return items.view(np.uint16).T.astype(np.uint32) << 16 | other_half
    return np.ascontiguousarray(items).view(np.uint32).T


@BOTH
@pytest.mark.parametrize(
    ("result", "inputs"), [("f32", "f16"), ("f16", "f16"), ("bf16", "bf16"), ("i32", "iu8"), ("i32", "iu4")]
)
def test_wmma_layouts(target, result, inputs):
    is_rdna3 = target == "gfx1151"
    a, b, c = np.random.default_rng(1).integers(-3, 4, (3, 16, 16))
    parts = [factor_registers(x, inputs, is_rdna3) for x in (a, b)] + [sum_registers(c, result, is_rdna3, 77)]
    starts = np.cumsum([10, *map(len, parts)])
    first, second, sums = (
        f"v{x}" if y == x + 1 else f"v[{x}:{y - 1}]" for x, y in itertools.pairwise(starts)
    )
    modifier = " op_sel:[0,0,1]" if is_rdna3 and "16" in result else ""
    if result == "i32":  # only A is signed
        modifier, b = " neg_lo:[1,0,0]", b % (1 << int(inputs[2:]))
    code = f"v_wmma_{result}_16x16x16_{inputs} {sums}, {first}, {second}, {sums}{modifier}"
    (found,) = evaluate([(code, [f"v{n}" for n in range(*starts[2:])])], np.concatenate(parts), target=target)
    assert (found == sum_registers(a @ b.T + c, result, is_rdna3, 77)).all()
