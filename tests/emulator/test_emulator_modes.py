"""What hand-written CDNA kernels use and compilers do not: VSKIP, register indexing and scalar writes."""

import numpy as np

from tests.emulator.harness import LANE, evaluate, fault, run

STORE = "buffer_store_dword v10, v1, s[8:11], 0 offen"


def test_vskip_drops_the_vector_instructions_of_the_waves_that_set_it():
    body = "v_mov_b32 v10, 1; s_setvskip s3, 0; v_mov_b32 v10, 2; s_mov_b32 s20, 4; s_setvskip 2, 0;"
    body += "v_add_u32 v10, s20, v10"
    assert run(f"{body}; {STORE}", waves=2)[[0, 64]].tolist() == [6, 5]


def test_a_skipped_load_is_not_counted():
    load = "buffer_load_dword v{}, v1, s[4:7], 0 offen"
    body = f"{load.format(10)}; s_setvskip {{}}, 0; {load.format(11)}; s_setvskip 0, 0;"
    body += f"s_waitcnt vmcnt(1); {STORE}"
    run(body.format(0))
    fault("wait", body.format(1))


def test_each_wave_indexes_registers_by_its_own_value():
    body = """
        v_mov_b32 v20, 5; v_mov_b32 v21, 7; v_mov_b32 v10, 0; v_mov_b32 v11, 0
        s_set_gpr_idx_on s3, gpr_idx(SRC0); v_add_u32 v30, v20, v20; s_set_gpr_idx_off
        s_set_gpr_idx_on s3, gpr_idx(DST); v_mov_b32 v10, 1; s_set_gpr_idx_off
        v_lshl_add_u32 v10, v11, 8, v30
    """
    assert run(f"{body}; {STORE}", waves=2)[[0, 64]].tolist() == [10, 256 + 12]


def test_scalar_stores_and_atomics():
    body = """
        s_mov_b32 s20, 5; s_store_dword s20, s[8:9], 0 glc; s_waitcnt lgkmcnt(0)
        s_mov_b32 s21, 9; s_atomic_dec s21, s[8:9], 0 glc; s_waitcnt lgkmcnt(0)
        s_store_dword s21, s[8:9], 4; s_nop 0; s_atomic_dec s20, s[8:9], 8
    """
    assert run(body)[:3].tolist() == [4, 5, 5]


def test_64_bit_compare_and_swap():
    result = np.arange(1024, dtype=np.uint32)
    body = """
        v_mov_b32 v10, 0; v_mov_b32 v11, 77; v_lshlrev_b32 v12, 1, v0; v_mov_b32 v13, 3
        v_lshlrev_b32 v4, 3, v0
        global_atomic_cmpswap_x2 v[14:15], v4, v[10:13], s[8:9] sc0; s_waitcnt vmcnt(0)
        buffer_store_dword v15, v1, s[8:11], 0 offen offset:2048
    """
    run(body, result=result)
    assert result[:6].tolist() == [0, 1, 0, 77, 4, 5]
    assert (result[512:576] == 2 * LANE + 1).all()


def test_the_offset_table_is_sixteenths():
    (found,) = evaluate([("v_cvt_off_f32_i4 v20, v10", ["v20"])], [LANE])
    assert found.view(np.float32)[0, 16:32].tolist() == [n / 16 for n in (*range(8), *range(-8, 0))]
