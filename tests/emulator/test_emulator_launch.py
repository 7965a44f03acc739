"""Arguments, initial state, options and mistakes in calling `launch`."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from subtile.base.errors import SubtileError
from subtile.emulator import Fault, Pointer, instructions, launch, sparse_zeros
from subtile.emulator.observer import Trace
from subtile.emulator.operation import Unit
from tests.emulator.harness import LANE, build, fault, run
from tests.support import bundle

ONE, WAVE = (1, 1, 1), (64, 1, 1)
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"
COPY = f"buffer_load_dword v20, v1, s[4:7], 0 offen; {WAIT}; buffer_store_dword v20, v1, s[8:11], 0 offen"


def argument_bytes(*args, **options):
    """The 64 bytes that a kernel finds after its first argument."""
    code = f"""
        s_load_dwordx2 s[4:5], s[0:1], 0; {WAIT}
        global_load_ubyte v1, v0, s[0:1] offset:8; {WAIT}; global_store_byte v0, v1, s[4:5]; s_endpgm"""
    seen = np.zeros(64, np.uint8)
    launch(build(code, arguments=((0, 72),)), "k", ONE, WAVE, [seen, *args], **options)
    return seen.tobytes()


def test_scalars_are_aligned_bytes_are_not_and_the_rest_is_zero():
    seen = argument_bytes(np.uint8(1), np.int32(-2), b"abc", ml_dtypes.bfloat16(1), np.uint64(7))
    assert seen == bytes.fromhex("01000000 feffffff 61626300 803f0000 0700000000000000").ljust(64, b"\0")


def test_a_pointer_is_aligned_unless_it_is_wrapped():
    array = np.zeros(4)
    seen = argument_bytes(b"x", Pointer(array), array)
    assert seen[1:9] == seen[16:24] != bytes(8)
    assert seen[9:16] == bytes(7)


def test_views_of_one_buffer_keep_their_distance_and_alignment():
    base = np.zeros(100, np.uint8)
    whole, part, backward, empty = np.frombuffer(
        argument_bytes(base, base[3:50], base[::-1], base[:0]), np.int64
    )[:4]
    assert (part - whole, backward - whole) == (3, 99)
    assert whole % 16 == base.ctypes.data % 16
    assert empty != 0


def test_an_array_can_cross_a_4_gib_boundary():
    for cross in (False, True):
        first = int(np.frombuffer(argument_bytes(np.zeros(1000, np.uint8), cross_4gib=cross), np.int64)[0])
        assert (first >> 32 != first + 999 >> 32) == cross
    assert (run(COPY, options={"cross_4gib": True})[:64] == LANE).all()
    forgets_the_carry = "s_add_u32 s4, s4, 3000; buffer_load_dword v20, v1, s[4:7], 0 offen"
    run(forgets_the_carry)
    fault("bounds", forgets_the_carry, options={"cross_4gib": True})


def test_lanes_of_one_instruction_may_reach_different_arrays():
    body = f"""
        v_mov_b64 v[6:7], s[4:5]; s_mov_b64 exec, 0xff; v_mov_b64 v[6:7], s[8:9]; s_mov_b64 exec, -1
        global_load_dword v20, v[6:7], off offset:4; {WAIT}; buffer_store_dword v20, v1, s[8:11], 0 offen"""
    assert run(body, result=np.full(64, 5, np.uint32)).tolist() == [5] * 8 + [1] * 56


def record_ids():
    """Each work-item stores its ids at (workgroup z, y, x, work-item) in an array of (_, 4, 4, 128, 2)."""
    code = f"""
        s_load_dwordx2 s[8:9], s[0:1], 0
        s_lshl2_add_u32 s6, s4, s3; s_lshl2_add_u32 s6, s6, s2; s_mov_b32 s7, 0; s_lshl_b64 s[6:7], s[6:7], 10
        v_bfe_u32 v1, v0, 0, 10; v_bfe_u32 v2, v0, 10, 10; v_bfe_u32 v3, v0, 20, 10
        v_mad_u32_u24 v2, v3, 5, v2; v_mad_u32_u24 v2, v2, 7, v1; v_lshlrev_b32 v2, 3, v2; v_add_u32 v1, s4, 1
        {WAIT}; s_add_u32 s8, s8, s6; s_addc_u32 s9, s9, s7
        global_store_dwordx2 v2, v[0:1], s[8:9]; s_endpgm"""
    return build(code, system_sgpr_workgroup_id_y=1, system_sgpr_workgroup_id_z=1, system_vgpr_workitem_id=2)


def test_ids_in_three_dimensions_with_a_partial_wave():
    ids = np.zeros((3, 4, 4, 128, 2), np.uint32)
    executed = launch(record_ids(), "k", (4, 2, 3), (7, 5, 3), [ids])
    packed = [x | y << 10 | z << 20 for z in range(3) for y in range(5) for x in range(7)]
    assert (ids[:, :2, :, :105, 0] == packed).all()
    assert (ids[:, :2, :, :105, 1].T == [1, 2, 3]).all()
    assert not ids[:, 2:].any()
    assert not ids[:, :, :, 105:].any()
    assert executed == 24 * 2 * len(instructions(record_ids(), "k"))


def test_chosen_workgroups_of_a_huge_grid_over_sparse_memory():
    ids = sparse_zeros((1 << 20, 4, 4, 128, 2), np.uint32)
    launch(record_ids(), "k", (4, 4, 1 << 20), ONE, [ids], workgroups=[(16 << 20) - 1, 16])
    assert (ids[-1, 3, 3, 0, 1], ids[1, 0, 0, 0, 1], ids[0, 0, 0, 0, 1]) == (1 << 20, 2, 0)


def test_preload_enters_256_bytes_in_with_arguments_in_sgprs():
    code = f"""
        s_load_dwordx2 s[2:3], s[0:1], 0; s_mov_b32 s4, 1; {WAIT}; s_branch .Lbody; .p2align 8
        .Lbody: v_mov_b32 v1, s4; global_store_dword v0, v1, s[2:3]; s_endpgm"""
    built = build(code, user_sgpr_kernarg_preload_length=3)
    for preload, expected in ((True, 77), (False, 1)):
        result = np.zeros(1, np.uint32)
        launch(built, "k", ONE, ONE, [result, np.uint32(77)], preload=preload)
        assert result[0] == expected


def test_calls_and_long_branches():
    body = """
        s_getpc_b64 s[20:21]; .Lhere: s_add_u32 s20, s20, .Lfunction-.Lhere; s_addc_u32 s21, s21, 0
        s_swappc_b64 s[22:23], s[20:21]; buffer_store_dword v20, v1, s[8:11], 0 offen; s_endpgm
        .Lfunction: v_add_u32 v20, 3, v0; s_setpc_b64 s[22:23]"""
    assert (run(body)[:64] == LANE + 3).all()


def test_a_bundle_gives_the_chosen_target():
    fat = bundle(
        {
            target: build("v_prng_b32 v1, v0" * (target == "gfx950") + ";s_endpgm", target)
            for target in ("gfx942", "gfx950")
        }
    )
    assert launch(fat, "k", ONE, WAVE, [], target="gfx942") == 1
    with pytest.raises(Fault, match="v_prng_b32"):
        launch(fat, "k", ONE, WAVE, [], target="gfx950")
    with pytest.raises(SubtileError, match="gfx942, gfx950; choose one with target="):
        launch(fat, "k", ONE, WAVE, [])


def test_the_listing_gives_bytes_that_can_be_patched():
    code = build("s_nop 0; .Ltop: v_mov_b32 v1, 1000; s_branch .Ltop; s_endpgm")
    listing = instructions(code, "k")
    assert [(item.address, item.mnemonic) for item in listing] == [
        (0, "s_nop"),
        (4, "v_mov_b32"),
        (12, "s_branch"),
        (16, "s_endpgm"),
    ]
    nop, _, branch, _ = listing
    assert branch.branch_target == 4
    patched = code[: branch.file_offset] + nop.encoding + code[branch.file_offset + branch.size :]
    assert launch(patched, "k", ONE, WAVE, []) == 4


def test_an_observer_sees_each_wave_in_program_order():
    body = """
        s_mov_b32 s6, 320; s_lshl_b32 m0, s3, 8; s_nop 0; buffer_load_dword v1, s[4:7], 0 offen lds
        v_mfma_f32_16x16x4_f32 a[0:3], v0, v0, 0; s_cmp_eq_u32 s3, 0; s_cbranch_scc1 .Lskip
        s_mov_b64 exec, 1; .Lskip:"""
    trace = Trace()
    run(body, waves=2, options={"observer": trace})
    first, second = (trace.waves[(0, 0, 0), wave] for wave in (0, 1))
    assert [step.instruction.mnemonic for step in first[-4:]] == [
        "v_mfma_f32_16x16x4_f32",
        "s_cmp_eq_u32",
        "s_cbranch_scc1",
        "s_endpgm",
    ]
    assert first[-4].instruction.operation.unit is Unit.MFMA
    assert (first[-2].taken, second[-3].taken, second[-1].exec_mask) == (True, False, 1)
    load, to_lds = second[-6].accesses
    assert (load.space, load.is_write, load.size, load.active.sum()) == ("global", False, 4, 16)
    assert (np.diff(load.addresses) == 4).all()
    assert (to_lds.space, to_lds.is_write) == ("lds", True)
    assert (to_lds.addresses == 256 + 4 * LANE).all()


def test_a_fault_survives_being_sent_to_another_process():
    found = fault("wait", "buffer_load_dword v20, v1, s[4:7], 0 offen; v_mov_b32 v20, 0")
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"code_object": b"text"}, "neither an ELF file nor an offload bundle"),
        ({"code_object": "kernel.co"}, "must be bytes"),
        ({"kernel": "kk"}, "no kernel 'kk'; the nearest is 'k'"),
        ({"grid": (1, 1)}, "grid must be three integers"),
        ({"grid": (0, 1, 1)}, "at least 1"),
        ({"grid": (1 << 26, 1, 1)}, r"2\^32 or more work-items"),
        ({"block": (1024, 1, 1)}, "at most 512 work-items"),
        ({"args": [3]}, "argument 0 is of type int"),
        ({"args": [np.array([None])]}, "array of Python objects"),
        ({"dynamic_lds": 160 * 1024}, "gfx950 has 163840"),
        ({"target": "gfx942"}, "is for gfx950, not gfx942"),
        ({"workgroups": [1]}, "workgroup 1 is not in a grid of 1"),
    ],
)
def test_mistakes_are_explained(change, message):
    call = {"code_object": build("s_endpgm"), "kernel": "k", "grid": ONE, "block": WAVE, "args": []}
    with pytest.raises(SubtileError, match=message):
        launch(**call | change)


def test_a_damaged_code_object_runs_or_is_refused():
    code, random = build(f"s_load_dword s4, s[0:1], 0; {WAIT}; s_endpgm"), np.random.default_rng(6)
    refused = 0
    for _ in range(300):
        damaged = np.frombuffer(code, np.uint8).copy()
        damaged[random.integers(0, len(code), 6)] = random.integers(0, 256, 6)
        try:
            launch(damaged.tobytes(), "k", ONE, WAVE, [], max_steps=100)
        except SubtileError:
            refused += 1
    assert 0 < refused < 300
