"""Every width of buffer, global, scratch and LDS access."""

import ml_dtypes
import numpy as np
import pytest

from tests.emulator.harness import LANE, evaluate, run

WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"
DATA = np.random.default_rng(5).integers(0, 256, 1024, np.uint8)
"""Also in v10 to v13, a row of 256 bytes each."""
FILL_LDS = ";".join(f"ds_write_b32 v1, v{10 + row} offset:{256 * row}" for row in range(4))
THIRTEEN = "v_mul_u32_u24 v5, 13, v0"  # unaligned in every way

# Suffixes for memory and for LDS, the item's type and count, and where it goes in the register.
LOADS = [
    ("ubyte", "u8", "u1", 1, None),
    ("sbyte", "i8", "i1", 1, None),
    ("ushort", "u16", "u2", 1, None),
    ("sshort", "i16", "i2", 1, None),
    ("sbyte_d16", "i8_d16", "i1", 1, 0),
    ("ubyte_d16_hi", "u8_d16_hi", "u1", 1, 16),
    ("short_d16", "u16_d16", "u2", 1, 0),
    ("short_d16_hi", "u16_d16_hi", "u2", 1, 16),
    *((f"dword{f'x{n}' * (n > 1)}", f"b{32 * n}", "u4", n, None) for n in (1, 2, 3, 4)),
]
# Suffixes, and the bytes of the registers that are stored.
STORES = [
    ("byte", "b8", slice(0, 1)),
    ("byte_d16_hi", "b8_d16_hi", slice(2, 3)),
    ("short", "b16", slice(0, 2)),
    ("short_d16_hi", "b16_d16_hi", slice(2, 4)),
    *((f"dword{f'x{n}' * (n > 1)}", f"b{32 * n}", slice(0, 4 * n)) for n in (1, 2, 3, 4)),
]


def test_loads_of_every_width_at_any_alignment():
    cases, expected = [(f"{FILL_LDS}; {THIRTEEN}", [])], [np.zeros((0, 64))]
    for memory, lds, dtype, count, shift in LOADS:
        items = np.array([np.frombuffer(DATA, dtype, count, 13 * lane + 7) for lane in range(64)]).T.astype(
            np.uint32
        )
        for code in (
            f"buffer_load_{memory} a[0:{count - 1}], v5, s[4:7], 4 offen offset:3",
            f"global_load_{memory} a[0:{count - 1}], v5, s[4:5] offset:7",
            f"ds_read_{lds} a[0:{count - 1}], v5 offset:7",
        ):
            cases.append((f"{code}; {WAIT}", [f"a{index}" for index in range(count)]))
            expected.append(items if shift is None else (items & 0xFFFF) << shift)
    for (code, _), result, wanted in zip(cases, evaluate(cases, DATA.reshape(4, 256)), expected, strict=True):
        np.testing.assert_array_equal(result, wanted, code)


@pytest.mark.parametrize("route", ["buffer", "global", "ds", "scratch"])
def test_stores_of_every_width_touch_only_their_bytes(route):
    lines = [
        f"buffer_load_dwordx4 v[10:13], v2, s[4:7], 0 offen;"
        f"v_mov_b64 v[20:21], 0; v_mov_b64 v[22:23], 0; {WAIT}"
    ]
    expected = np.zeros((len(STORES), 64, 16), np.uint8)
    for index, (memory, lds, stored) in enumerate(STORES):
        data, offset = f"v[10:{10 + (stored.stop - 1) // 4}]", int(stored.stop < 16)
        copy_out = f"{WAIT}; buffer_store_dwordx4 v[24:27], v5, s[8:11], 0 offen"
        lines.append(f"v_add_u32 v5, {1024 * index}, v2")
        lines += {
            "buffer": [f"buffer_store_{memory} {data}, v5, s[8:11], 0 offen offset:{offset}"],
            "global": [f"global_store_{memory} v5, {data}, s[8:9] offset:{offset}"],
            "ds": [
                f"ds_write_b128 v2, v[20:23]; ds_write_{lds} v2, {data} offset:{offset}",
                "ds_read_b128 v[24:27], v2",
                copy_out,
            ],
            "scratch": [
                f"scratch_store_dwordx4 off, v[20:23], off;"
                f"scratch_store_{memory} off, {data}, off offset:{offset}",
                "scratch_load_dwordx4 v[24:27], off, off",
                copy_out,
            ],
        }[route]
        expected[index, :, offset : offset + stored.stop - stored.start] = DATA.reshape(64, 16)[:, stored]
    result = run(";".join(lines), DATA, result=np.zeros_like(expected), private_segment_fixed_size=16)
    np.testing.assert_array_equal(result, expected)


def test_paired_lds_accesses_scale_their_offsets():
    words = DATA.view(np.uint32)
    cases = [
        (f"{FILL_LDS}; ds_read2_b32 v[20:21], v1 offset0:3 offset1:70; {WAIT}", ["v20", "v21"]),
        (f"ds_read2st64_b32 v[20:21], v1 offset0:2 offset1:1; {WAIT}", ["v20", "v21"]),
        (f"ds_read2_b64 v[20:23], v1 offset0:1 offset1:5; {WAIT}", ["v20", "v21", "v22", "v23"]),
        (
            f"ds_write2st64_b32 v1, v12, v10 offset0:1 offset1:3;"
            f"ds_read2st64_b32 v[20:21], v1 offset0:1 offset1:3; {WAIT}",
            ["v20", "v21"],
        ),
    ]
    got = np.vstack(evaluate(cases, words.reshape(4, 64)))
    np.testing.assert_array_equal(
        got, [words[LANE + start] for start in (3, 70, 128, 64, 2, 3, 10, 11, 128, 0)]
    )


@pytest.mark.parametrize(
    ("name", "bits"), [("b64_tr_b16", 16), ("b64_tr_b8", 8), ("b64_tr_b4", 4), ("b96_tr_b6", 6)]
)
def test_transposed_reads(name, bits):
    size = int(name[1:3]) // 8
    fetched = [int.from_bytes(DATA[16 * lane :][:size].tobytes(), "little") for lane in range(64)]
    items, expected = 8 * size // bits, []
    for lane in range(64):
        sources = [
            (lane // 16 * 16 + 16 // items * e + lane % 16 // items, lane % items) for e in range(items)
        ]
        joined = sum(
            (fetched[other] >> bits * item) % 2**bits << bits * e for e, (other, item) in enumerate(sources)
        )
        expected.append(np.frombuffer(joined.to_bytes(size, "little"), np.uint32))
    registers = [f"v{20 + index}" for index in range(size // 4)]
    code = f"{FILL_LDS}; ds_read_{name} v[20:{19 + size // 4}], v2; {WAIT}"
    np.testing.assert_array_equal(evaluate([(code, registers)], DATA.reshape(4, 256))[0].T, expected)


def test_the_range_check_works_dword_by_dword():
    copy = (
        f"buffer_load_dwordx4 v[20:23], v2, s[4:7], 0 offen; {WAIT};"
        f"buffer_store_dwordx4 v[20:23], v2, s[8:11], 0 offen"
    )
    result = run(copy, np.arange(1, 7, dtype=np.uint32), result=np.full(16, 99, np.uint32), limits=(24, 44))
    assert result.tolist() == [1, 2, 3, 4, 5, 6, *[0] * 5, *[99] * 5]


def test_an_offset_wraps_at_32_bits_and_an_unbound_buffer_is_empty():
    cases = [
        (f"v_add_u32 v5, -8, v1; buffer_load_dword v20, v5, s[4:7], 0 offen offset:4; {WAIT}", ["v20"]),
        (f"s_mov_b32 s7, 0; buffer_load_dword v20, v1, s[4:7], 0 offen; {WAIT}", ["v20"]),
    ]
    wrapped, unbound = evaluate(cases, [LANE + 1])
    assert wrapped[0].tolist() == list(range(64))
    assert not unbound.any()


def test_an_indexed_buffer_counts_records():
    code = (
        f"s_or_b32 s5, s5, 8 << 16; s_mov_b32 s6, 10;"
        f"buffer_load_dword v20, v0, s[4:7], 0 idxen offset:4; {WAIT}"
    )
    assert evaluate([(code, ["v20"])], [LANE])[0][0].tolist() == [*range(1, 20, 2), *[0] * 54]


@pytest.mark.parametrize(
    ("name", "size", "stride"), [("ushort", 2, 4), ("dword", 4, 4), ("dwordx3", 12, 16), ("dwordx4", 16, 16)]
)
def test_loads_to_lds(name, size, stride):
    """The immediate moves both sides. A lane that is off writes nothing; one out of range writes zeros."""
    body = f"""
        v_mov_b64 v[20:21], -1; v_mov_b64 v[22:23], -1; ds_write_b128 v2, v[20:23] offset:48; {WAIT}
        s_mov_b32 m0, 32; s_mov_b32 s6, 512; s_not_b64 exec, 2
        buffer_load_{name} v2, s[4:7], 0 offen offset:16 lds
        s_mov_b64 exec, -1; {WAIT}; ds_read_b128 v[20:23], v2 offset:48; {WAIT}
        buffer_store_dwordx4 v[20:23], v2, s[8:11], 0 offen"""
    expected = np.full(1024, 0xFF, np.uint8)
    for lane in (0, *range(2, 64)):
        fetched = DATA[16 * lane + 16 :][:size].tobytes() if lane < 31 else bytes(size)
        expected[stride * lane :][: max(size, 4)] = list(fetched.ljust(4, b"\0"))
    np.testing.assert_array_equal(run(body, DATA, result=np.zeros(1024, np.uint8)), expected)


def test_atomics_from_every_lane_and_wave_all_count():
    body = f"""
        v_and_b32 v5, 4, v1; v_mov_b32 v6, 1; v_mov_b32 v7, 1.0; v_mov_b32 v8, 0x40003f80
        global_atomic_add v20, v5, v6, s[8:9] sc0
        buffer_atomic_add_f32 v7, v5, s[8:11], 0 offen offset:8
        buffer_atomic_pk_add_bf16 v8, off, s[8:11], 16
        {WAIT}; buffer_store_dword v20, v1, s[8:11], 0 offen offset:256"""
    result = run(body, waves=2)
    assert result[:2].tolist() == result[2:4].view(np.float32).tolist() == [64, 64]
    assert result[4:5].view(ml_dtypes.bfloat16).tolist() == [128, 256]
    assert sorted(result[64:192]) == sorted([*range(64)] * 2)
