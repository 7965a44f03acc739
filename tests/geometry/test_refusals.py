"""What geometry refuses, and what it must not."""

from itertools import product

import pytest

from subtile.geometry import Infeasible, plan
from tests.kernels import solution


@pytest.mark.parametrize(
    ("text", "keys", "key", "words", "nearest"),
    [
        ("gfx950 bf16 f32 TN 100x64x64 2x2", {}, "tile", "multiple of 32x32x32", "96x64x64"),
        ("gfx950 bf16 f32 TN 256x256x256 2x2", {}, "tile", "262144 bytes of LDS", "256x256x128"),
        ("gfx950 bf16 f32 TN 512x256x32 2x2", {}, "tile", "vector registers", "256x256x32"),
        ("gfx950 bf16 f32 TN 512x512x32 8x4", {}, "waves", "1 to 16", "2x2"),
        ("gfx942 fp8 f32 TN 64x64x64 2x2", {}, "a", "gfx942 has no fp8", "fp8_fnuz"),
        ("gfx950 bf16,f16 f32 TN 64x64x64 2x2", {}, "b", "no instruction", "bf16"),
        ("gfx950 bf16 i32 TN 64x64x64 2x2", {}, "d", "only i8", "f32"),
        ("gfx942 mxfp4,bf16 f32 NN 64x64x128 2x2", {}, "layout", "need a transposed read", "TN"),
        ("gfx950 mxfp4 f32 TN 64x64x128 2x2", {"mfma": "none"}, "mfma", "matrix instructions", None),
        ("gfx942 bf16 f32 TN 64x64x64 2x2", {"mfma": (16, 16, 32)}, "mfma", "16x16x16", "16x16x16"),
        ("gfx950 bf16 f32 TN 64x64x64 2x2", {"read_a": "TLU1"}, "read_a", "is not contiguous", "1x2"),
        ("gfx950 bf16 f32 NN 64x64x64 2x2", {"read_a": "3x2"}, "read_a", "4x2 MMA tiles", "TLU1"),
        ("gfx950 bf16 f32 TN 64x48x64 2x1", {"read_b": "2x2"}, "read_b", "3x2 MMA tiles", "1x2"),
        ("gfx950 bf16 f32 TN 64x64x64 2x2", {"subtile_count_a": 3}, "subtile_count_a", "4 MMA rows", "2"),
        (
            "gfx950 bf16 f32 TN 64x64x64 2x2",
            {"tiled_b": True, "read_b": "1x1"},
            "read_b",
            "registers",
            "auto",
        ),
        ("gfx950 bf16 f32 TN 256x256x64 2x2", {"lds_buffers": 3}, "lds_buffers", "1 to 2", "2"),
        ("gfx950 mxfp4 f32 TN 64x64x128 2x2", {"scale": "scalar"}, "scale", "MX", "none"),
        ("gfx950 i8 i32 TN 64x64x64 2x2", {"activation": "gelu"}, "activation", "integers", "none"),
    ],
)
def test_a_refusal_names_the_key_the_rule_and_a_way_out(text, keys, key, words, nearest):
    with pytest.raises(Infeasible) as refusal:
        plan(solution(text, **keys))
    assert (refusal.value.key, refusal.value.nearest) == (key, nearest)
    assert words in refusal.value.rule


@pytest.mark.parametrize(
    ("text", "key", "value", "words", "nearest"),
    [
        ("gfx950 bf16 f32 TN 64x64x64 2x2", "local_read_a", "4x1", "a wave's 2x2", "1x1"),
        ("gfx950 bf16 f32 TN 64x64x64 2x2", "load_width_a", 6, "4 or 8 or 16 bytes", "16"),
        ("gfx950 mxfp6 f32 NN 64x64x128 2x2", "load_width_a", 16, "12 bytes", "12"),
        ("gfx1100 f16 f32 TN 64x64x64 2x2", "load_shape_a", (8, 8), "32 lanes", "auto"),
        ("gfx950 bf16 f32 TN 64x64x32 2x2", "load_shape_a", (2, 32), "the 64 bytes of a line", "auto"),
        ("gfx950 bf16 f32 NN 64x64x64 2x2", "local_read_width_a", 4, "takes 8 bytes", "8"),
        ("gfx942 bf16 bf16 TN 64x64x64 2x2", "store_width", 16, "store_shape", "8"),
        ("gfx950 bf16 bf16 NN 64x64x64 2x2", "store_shape", (2, 1), "transposed reads", "auto"),
        ("gfx942 bf16 bf16 TN 64x96x64 2x2", "store_shape", (1, 2), "3 MMA tiles", "auto"),
        ("gfx942 bf16 bf16 TN 128x64x64 2x2", "subtile_d", 3, "1 or 2 or 4", "4"),
        ("gfx950 bf16 f32 TN 64x64x64 2x2", "scale_read_a", "lds", "MX type", "auto"),
        ("gfx950 mxfp4 f32 TN 64x64x128 2x2", "scale_read_b", "lds", "32 rows by 256 of K", "direct"),
        ("gfx950 mxfp4 f32 TN 64x64x128 2x2", "scale_shape_a", (2, 2), "1x1 or 2x1", "2x1"),
    ],
)
def test_a_shape_width_or_route_is_refused_with_its_rule(text, key, value, words, nearest):
    test_a_refusal_names_the_key_the_rule_and_a_way_out(text, {key: value}, key, words, nearest)


@pytest.mark.parametrize(("target", "lds_bytes"), [("gfx950", 163840), ("gfx942", 65536)])
def test_every_ordinary_tile_that_fits_is_accepted(target, lds_bytes):
    groups = [(1, 1), (2, 1), (1, 3), (2, 2), (1, 4), (5, 1), (2, 3), (1, 7), (4, 2)]
    for (waves_m, waves_n), m, n, k, layout in product(
        groups, (1, 3, 7, 8), (1, 2, 5, 8), (16, 48, 64, 128), ("TN", "NT")
    ):
        tile_m, tile_n = 16 * m * waves_m, 16 * n * waves_n
        if 2 * (tile_m + tile_n) * k <= lds_bytes and 4 * m * n <= (256 if waves_m * waves_n <= 4 else 160):
            info = plan(
                solution(f"{target} bf16 bf16 {layout} {tile_m}x{tile_n}x{k} {waves_m}x{waves_n}")
            ).info
            assert info.resources.lds_bytes <= lds_bytes
            assert info.resources.occupancy >= 1


@pytest.mark.parametrize(
    ("tile", "rule"), [("128x128x64", "a loop has 1 to 4"), ("256x256x64", "room for 1 to 2")]
)
def test_too_many_buffers_are_refused_for_the_true_reason(tile, rule):
    with pytest.raises(Infeasible, match=rule):
        plan(solution(f"gfx950 bf16 f32 TN {tile} 2x2", lds_buffers=5))
