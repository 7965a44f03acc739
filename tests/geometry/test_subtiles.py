"""Grids, sizes and partitions, against values worked out on paper."""

import pytest

from subtile.geometry import describe, plan
from subtile.geometry.local_read import Route
from tests.kernels import code_of, solution


@pytest.mark.parametrize(
    ("text", "keys", "mma_grid", "tile_bytes", "grid", "strip_bytes", "count", "stride"),
    [
        ("gfx950 bf16 f32 TN 256x256x64 2x2", {}, (16, 2), 1024, (16, 1), 2048, 2, 8),
        ("gfx950 bf16 f32 TN 256x256x64 4x1", {"read_a": "1x1"}, (16, 2), 1024, (16, 2), 1024, 4, 4),
        ("gfx950 bf16 f32 TN 128x64x128 2x2", {"read_a": "2x2"}, (8, 4), 1024, (4, 2), 4096, 2, 4),
        ("gfx950 bf16 f32 NN 256x64x64 2x2", {}, (16, 2), 1024, (2, 2), 8192, 1, 0),
        ("gfx950 bf16 f32 NN 64x64x32 2x2", {}, (4, 1), 1024, (0.5, 1), 8192, 1, 0),
        ("gfx950 fp8 f32 TN 128x128x128 1x4", {}, (8, 1), 2048, (8, 1), 2048, 1, 8),
        ("gfx950 mxfp4 f32 TN 256x256x256 2x2", {}, (16, 2), 1024, (16, 1), 2048, 2, 8),
        ("gfx950 bf16 f32 TN 256x64x64 2x2", {"subtile_count_a": 4}, (16, 2), 1024, (16, 1), 2048, 4, 4),
    ],
)
def test_global_read_subtiles(text, keys, mma_grid, tile_bytes, grid, strip_bytes, count, stride):
    subtiles = plan(solution(text, **keys)).a.lds.global_subtiles
    assert (subtiles.mma_grid, subtiles.mma_tile_bytes, subtiles.grid) == (mma_grid, tile_bytes, grid)
    assert (subtiles.strip_bytes, subtiles.strips, subtiles.stride) == (strip_bytes, count, stride)


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ({}, [0, 1, 2, 3, 0, 1, 2, 3]),
        ({"subtile_stride_a": 2}, [0, 1, 0, 1, 2, 3, 2, 3]),
        ({"subtile_count_a": 1, "subtile_stride_a": 0}, [0, 1, 2, 3, 4, 5, 6, 7]),
        ({"read_a": "2x2"}, [0, 0, 1, 1, 0, 0, 1, 1]),
    ],
)
def test_the_subtile_of_each_mma_row(keys, rows):
    subtiles = plan(solution("gfx950 bf16 f32 TN 128x128x128 2x2", **keys)).a.lds.global_subtiles
    assert [subtiles.containing(row, 3) for row in range(8)] == [(subtile, 1) for subtile in rows]


def test_a_pinned_stride_changes_which_rows_a_wave_loads():
    def first_rows(**keys):
        fill = plan(solution("gfx950 bf16 f32 TN 128x128x64 2x2", **keys)).a.lds.fill
        return [fill.source(1, 0, load.line)[0] for load in fill.loads()]

    assert first_rows() == [32, 40, 48, 56]
    assert first_rows(subtile_stride_a=1) == [8, 40, 72, 104]


def test_global_and_local_shapes_are_independent():
    described = describe(
        plan(solution("gfx950 bf16 f32 TN 128x128x64 2x2", read_a="1x1", local_read_a="1x2"))
    )
    assert (described["a"]["global_read"]["shape"], described["a"]["local_read"]["shape"]) == ("1x1", "1x2")
    assert (described["b"]["global_read"]["shape"], described["b"]["local_read"]["shape"]) == ("1x2", "1x1")


@pytest.mark.parametrize(
    ("text", "mnemonic", "registers"),
    [
        ("gfx950 bf16 f32 TN 64x64x64 2x2", "v_mfma_f32_16x16x32_bf16", 4),
        ("gfx950 bf16 f32 TN 64x64x16 2x2", "v_mfma_f32_16x16x16_bf16", 2),
        ("gfx950 f16 f32 TN 64x64x8 2x2", "v_mfma_f32_32x32x8_f16", 2),
        ("gfx950 fp8,bf8 f32 TN 64x64x128 2x2", "v_mfma_f32_16x16x128_f8f6f4", 8),
        ("gfx950 fp8,bf8 f32 TN 64x64x64 2x2", "v_mfma_f32_16x16x32_fp8_bf8", 4),
        ("gfx950 mxfp4 f32 TN 64x64x128 2x2", "v_mfma_scale_f32_16x16x128_f8f6f4", 4),
        ("gfx950 mxfp6 f32 TN 64x64x64 2x2", "v_mfma_scale_f32_32x32x64_f8f6f4", 6),
        ("gfx950 i8 i32 TN 64x64x64 2x2", "v_mfma_i32_16x16x64_i8", 4),
        ("gfx942 xf32 f32 TN 64x64x8 2x2", "v_mfma_f32_16x16x8_xf32", 2),
        ("gfx942 f16 f32 TN 4x64x4 1x1", "v_mfma_f32_4x4x4_16b_f16", 2),
    ],
)
def test_the_instruction_follows_from_types_and_tile(text, mnemonic, registers):
    mma = plan(solution(text)).mma
    assert (mma.atom.mnemonic, mma.a.registers) == (mnemonic, registers)


@pytest.mark.parametrize(
    ("text", "keys", "route"),
    [
        ("gfx950 bf16 f32 NN 64x64x64 2x2", {}, Route.TRANSPOSED),
        ("gfx950 i8 i32 NN 64x64x32 2x2", {}, Route.TRANSPOSED),
        ("gfx950 f32 f32 NN 64x64x16 2x2", {}, Route.ELEMENTS),
        ("gfx950 f16 f32 NN 4x64x16 1x1", {"mfma": (4, 64, 4)}, Route.PERMUTED),
        ("gfx950 i8 i32 NN 64x4x4 1x1", {"mfma": (64, 4, 4)}, Route.PERMUTED),
        ("gfx942 bf16 f32 NN 64x64x64 2x2", {}, Route.PERMUTED),
    ],
)
def test_transposed_reads_are_used_only_where_they_are_legal(text, keys, route):
    assert plan(solution(text, **keys)).a.lds.read.route is route


@pytest.mark.parametrize(
    ("text", "keys", "stores"),
    [
        ("gfx950 bf16 bf16 TN 48x16x32 1x1", {}, [[8, 4, 2, 1], [4, 2, 1]]),
        ("gfx950 bf16 f32 TN 32x16x32 1x1", {}, 2 * [[4, 2, 1]]),
        ("gfx950 bf16 bf16 TN 32x32x32 1x1", {"mfma": (32, 32, 16)}, 2 * [[8, 4, 2, 1]]),
        ("gfx950 bf16 bf16 TN 64x16x32 1x1", {"source_swap": True}, [[4, 2, 1]]),
        ("gfx950 f32 f32 TN 16x8x4 1x1", {"mfma": "none"}, [[2, 1]]),
        ("gfx942 bf16 bf16 TN 32x16x32 1x1", {}, 2 * [[4, 2, 1]]),
    ],
)
def test_store_widths_halve_down_to_one(text, keys, stores):
    assert [store["widths"] for store in describe(plan(solution(text, **keys)))["d"]["stores"]] == stores


def test_one_register_holds_two_by_two_scale_tiles():
    scales = plan(solution("gfx950 mxfp4 bf16 TN 256x256x256 2x2")).a.scales
    assert (scales.packing, scales.registers) == ((2, 2), 4)
    assert [scales.slot(tile, step) for step in (0, 1) for tile in (2, 3)] == [(1, 0), (1, 1), (1, 2), (1, 3)]


@pytest.mark.parametrize(
    ("text", "keys", "present", "absent"),
    [
        ("gfx950 mxfp4,mxfp6 f32 NT 32x32x128 1x1", {}, "ds_read_b64_tr_b4 ds_read_b96_tr_b6", "v_perm_b32"),
        ("gfx950 f16 f32 TN 32x32x64 1x1", {"load_width_a": 8}, "buffer_load_dwordx2 ds_write_b64", ""),
        ("gfx950 f16 f32 TN 32x32x64 1x1", {"local_read_width_b": 8}, "ds_read_b64", ""),
        ("gfx950 f16 f16 TN 32x32x64 1x1", {"store_width": 4}, "buffer_store_dword", "buffer_store_dwordx2"),
        ("gfx942 f16 f16 TN 32x32x64 1x1", {"store_shape": (2, 1)}, "buffer_store_dwordx4", ""),
        ("gfx950 mxfp4 f32 TN 32x32x256 1x1", {"scale_read_a": "lds"}, "ds_read_b32", "ds_read_u8"),
        (
            "gfx950 mxfp4 f32 TN 32x32x256 1x1",
            {"scale_read_a": "lds", "scale_shape_a": (1, 1)},
            "ds_read_u8",
            "",
        ),
    ],
)
def test_a_pinned_key_shows_in_the_instructions(text, keys, present, absent):
    words = set(code_of(solution(text, **keys)).split())
    assert words >= set(present.split())
    assert words.isdisjoint(absent.split())


def test_with_scales_in_lds_every_load_of_the_main_loop_goes_to_lds():
    code = code_of(solution("gfx950 mxfp4 f32 TN 64x64x256 2x2", scale_read_a="lds", scale_read_b="lds"))
    loads = [line for line in code.partition("\n.Ltail:")[0].splitlines() if "buffer_load" in line]
    assert any("B's scales" in line for line in loads)
    assert all(" lds " in line for line in loads)
