"""Quantized and mixed inputs: every code converts exactly, and every route and schedule verifies."""

import re
from contextlib import suppress
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from subtile import Unsupported
from subtile.contract.formats import GROUP_SHIFT, GROUPS_A, MX_A, NV_A, group_words, pack_u4
from subtile.contract.scale_range import scale_shift
from subtile.geometry import Infeasible, plan
from subtile.geometry.formats import choose_formats
from subtile.geometry.formats.format import Scaled
from subtile.geometry.mma import choose_mma
from subtile.runtime.call import Call, Tensor, launches
from subtile.runtime.emulated import EmulatedDevice
from subtile.runtime.mx import pack_bits
from subtile.target import ELEMENTS
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import (
    code_object_of,
    code_of,
    generator,
    random_dot_products,
    random_format,
    solution,
    verdict_of,
)

OTHER_ARCHS = ["gfx90a", "gfx1100", "gfx1201"]
SLOW = pytest.mark.slow
K = 32
LARGE_GROUPS = {"large_groups": True, "source_swap": True}


def weights_seen(target, narrow, wide, packed, numbers=None, keys=None, **scales):
    """A's values as the kernel multiplies them: their product with an identity, in f32."""
    kernel, rows = solution(f"{target} {narrow},{wide} f32 TN 256x32x32 4x1", **keys or {}), len(packed)
    d = np.zeros((K, rows), np.float32)
    tensors = {
        "a": Tensor(packed, K),
        "b": Tensor(np.eye(K, dtype=ELEMENTS[wide].numpy), K),
        "d": Tensor(d, rows),
    }
    call = Call(rows, K, K, 1, 1, 0, tensors | scales, numbers=numbers or {})
    EmulatedDevice().run(code_object_of(kernel), launches(plan(kernel).info, call), d)
    return d.T


def assert_are(seen, exact, wide):
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32).astype(ELEMENTS[wide].numpy).astype(np.float64)
        wanted = (rounded[:, :, np.newaxis] * np.eye(K)).sum(axis=1)  # an infinity times 0 spoils its row
    ordinary = (
        (np.abs(wanted) >= ml_dtypes.finfo(ELEMENTS[wide].numpy).tiny) | (wanted == 0) | np.isnan(wanted)
    )
    # gfx90a's multiplier flushes subnormals, and RDNA3's sums may be off in their last bit.
    np.testing.assert_allclose(seen[ordinary], wanted[ordinary], rtol=2**-22, atol=0)


@pytest.mark.parametrize("wide", ["bf16", "f16"])
@pytest.mark.parametrize("target", ["gfx942", "gfx950", *(pytest.param(x, marks=SLOW) for x in OTHER_ARCHS)])
class TestEveryCode:
    def test_eight_bits(self, target, wide):
        codes = np.zeros((256, K), np.uint8)
        for position in range(4):
            codes[np.arange(256), position + np.arange(256) % 8 * 4] = np.arange(256)
        for narrow in ["i8", "fp8", "bf8", *(["fp8_fnuz", "bf8_fnuz"] if target == "gfx942" else [])]:
            exact = codes.view(ELEMENTS[narrow].numpy).astype(np.float64)
            assert_are(weights_seen(target, narrow, wide, codes), exact, wide)

    def test_u4_rounds_once_to_nearest_even(self, target, wide):
        random = np.random.default_rng(0)
        codes = random.permuted(np.tile(np.arange(K, dtype=np.uint8) % 16, (256, 1)), axis=1)
        signs_and_sizes = random.choice([1, -1, 2**-9, 300], (256, 1))
        scales = ((1 + np.arange(256)[:, np.newaxis] / 256) * signs_and_sizes).astype(ELEMENTS[wide].numpy)
        zeros = random.integers(0, 24, (256, 1))
        groups = Tensor(GROUPS_A.layout(256, K).pack(group_words(scales, zeros)), 1)
        seen = weights_seen(target, "u4", wide, pack_u4(codes), {GROUP_SHIFT: 5}, groups_a=groups)
        assert_are(seen, (codes - zeros) * scales.astype(np.float64), wide)

    def test_u8_rounds_once_to_nearest_even(self, target, wide):
        random = np.random.default_rng(0)
        codes, zeros = random.integers(0, 256, (256, K), np.uint8), np.arange(512).reshape(256, 2) % 256
        scales = random.normal(size=(256, 2)).astype(ELEMENTS[wide].numpy)
        groups = Tensor(GROUPS_A.layout(256, K, 16).pack(group_words(scales, zeros)), 2)
        seen = weights_seen(
            target, "u8", wide, codes, {GROUP_SHIFT: 4}, {"small_groups": True}, groups_a=groups
        )
        assert_are(seen, (codes - zeros.repeat(16, 1)) * scales.astype(np.float64).repeat(16, 1), wide)

    def test_nvfp4_with_every_scale(self, target, wide):
        codes = np.tile(np.arange(K, dtype=np.uint8) % 16, (256, 1))
        scales, layout = np.arange(256, dtype=np.uint8)[:, np.newaxis].repeat(2, 1), NV_A.layout(256, K)
        exact = codes.view(ml_dtypes.float4_e2m1fn).astype(float) * scales[:, :1].view(NV_A.numpy).astype(
            float
        )
        nv_a = Tensor(layout.pack(scales), layout.padded_shape[1])
        assert_are(weights_seen(target, "nvfp4", wide, pack_bits(codes, 4), nv_a=nv_a), exact, wide)

    @pytest.mark.parametrize(
        "scales", [(1 + 2**-8, 2 - 2**-23), (0.1, np.uint32(2**31 - 1).view(np.float32))]
    )
    def test_fp8_times_the_scale_of_its_block(self, target, wide, scales):
        """The scales make ties, a carry into the exponent, and a NaN that rounding could lose."""
        codes = np.zeros((256, K), np.uint8)
        codes[np.arange(256), np.arange(256) % K] = np.arange(256)
        blocks = np.array(scales, np.float32)
        exact = codes.view(ml_dtypes.float8_e4m3fn).astype(np.float32) * blocks.repeat(128)[:, np.newaxis]
        seen = weights_seen(target, "fp8", wide, codes, keys={"scale": "block"}, block_a=Tensor(blocks, 1))
        assert_are(seen, exact, wide)

    def test_mxfp4_with_every_scale(self, target, wide):
        codes = np.random.default_rng(0).permuted(
            np.tile(np.arange(K, dtype=np.uint8) % 16, (256, 1)), axis=1
        )
        exponents = np.arange(256, dtype=np.uint8)[:, np.newaxis]
        if wide == "f16":  # whose range a scale must lie in
            exponents[:-1] = exponents[:-1].clip(127 - 24, 127 + 15)
        layout = MX_A.layout(256, K)
        scales = Tensor(layout.pack(exponents), layout.padded_shape[1])
        exact = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64) * exponents.view(MX_A.numpy).astype(
            float
        )
        assert_are(weights_seen(target, "mxfp4", wide, pack_bits(codes, 4), mx_a=scales), exact, wide)


@pytest.mark.parametrize(
    ("target", "wide", "sizes"),
    [("gfx90a", "f16", (2**-24, 2)), ("gfx942", "f16", (1, 2**15)), ("gfx942", "bf16", (2**-90, 2**122))],
)
def test_shifted_scales_keep_every_u4_weight(target, wide, sizes):
    codes = np.tile(np.arange(K, dtype=np.uint8) % 16, (256, 1))
    scales, zeros = np.resize(np.array(sizes, float), (256, 1)), np.arange(256)[:, np.newaxis] // 2 % 24
    shift = scale_shift("u4", wide, target, scales)
    words = group_words(np.ldexp(scales, shift).astype(ELEMENTS[wide].numpy), zeros)
    groups = Tensor(GROUPS_A.layout(256, K).pack(words), 1)
    seen = weights_seen(target, "u4", wide, pack_u4(codes), {GROUP_SHIFT: 5}, groups_a=groups)
    np.testing.assert_array_equal(np.ldexp(seen.astype(float), -shift), (codes - zeros) * scales)


@pytest.mark.parametrize(
    ("wide", "outlier", "code"), [("f16", 60000, 8), ("bf16", 2.0**40, 8), ("bf16", 2.0**127, 15)]
)
def test_large_groups_lose_nothing_beside_an_outlier(wide, outlier, code):
    """The zero point's code must hide its input, and the largest must not overflow before its scale."""
    kernel = solution(f"gfx942 u4,{wide} f32 TN 16x16x128 1x1", large_groups=True, source_swap=True)
    random, d = np.random.default_rng(0), np.zeros((1, 16), np.float32)
    codes, x = random.integers(0, 16, (16, 128), np.uint8), random.integers(-99, 99, (1, 128)) / 128
    codes[:, 7], x[0, 7] = code, outlier
    words = group_words(np.full((16, 1), 5 / 256, ELEMENTS[wide].numpy), 8)
    tensors = {
        "a": Tensor(pack_u4(codes), 128),
        "b": Tensor(x.astype(ELEMENTS[wide].numpy), 128),
        "d": Tensor(d, 16),
        "groups_a": Tensor(GROUPS_A.layout(16, 128, 128).pack(words), 1),
    }
    EmulatedDevice().run(
        code_object_of(kernel), launches(plan(kernel).info, Call(16, 1, 128, 1, 1, 0, tensors)), d
    )
    np.testing.assert_allclose(d, x @ (codes.T - 8.0) * 5 / 256, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "narrow"),
    [
        ("gfx942", "fp8_fnuz"),
        ("gfx942", "bf8_fnuz"),
        ("gfx950", "fp8"),
        pytest.param("gfx1201", "bf8", marks=SLOW),
    ],
)
def test_every_f16_rounds_to_the_nearest_8_bit_float(target, narrow):
    finite = np.arange(0x7C00, dtype=np.uint16)
    specials = np.repeat(np.array([0x7C00, 0xFC00, 0x7E00, 0x7C01], np.uint16), K)
    values = np.concatenate([finite, finite | 0x8000, specials]).view(np.float16).reshape(-1, K)
    element = ELEMENTS[narrow]
    with np.errstate(invalid="ignore"):
        rounded = values.astype(np.float32).clip(-element.largest, element.largest).astype(element.numpy)
    wanted = np.where(np.isfinite(values), rounded.astype(np.float32), np.nan)
    kernel = {"compute": narrow, "mfma": (16, 16, 16 if target == "gfx1201" else 32)}
    np.testing.assert_array_equal(weights_seen(target, "f16", "f16", values, keys=kernel), wanted)


def test_scales_that_no_shift_fits_are_refused():
    scales = np.array([0, np.nan, 2**-24, 100], np.float16)
    assert scale_shift("u4", "f16", "gfx942", scales) == 0
    for target, far_apart in (("gfx90a", scales), ("gfx942", np.array([np.inf]))):
        with pytest.raises(Unsupported, match="do not all fit f16"):
            scale_shift("u4", "f16", target, far_apart)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("gfx942 u4,bf16 bf16 TN 16x16x128 1x1", {"gate": True, "activation": "silu"}),
        ("gfx1100 u4,f16 f16 TN 64x16x256 4x1", {"large_groups": True, "source_swap": True}),
        pytest.param("gfx950 mxfp4,bf16 bf16 TN 32x16x256 1x1", {}, marks=SLOW),
        pytest.param(
            "gfx942 fp8_fnuz bf16 TN 16x32x128 1x1",
            {"scale": "block", "gate": True, "activation": "silu"},
            marks=SLOW,
        ),
        ("gfx950 fp8 bf16 TN 16x16x128 1x1", {"scale": "block"}),
        ("gfx90a u8,bf16 bf16 TN 16x16x64 1x1", {"small_groups": True}),
        ("gfx1201 nvfp4 bf16 TN 32x32x64 1x1", {"compute": "bf16", "plain_scales": True}),
        ("gfx1100 fp8,bf16 bf16 TN 32x16x64 1x1", {"scale": "block", "gate": True, "activation": "silu"}),
        ("gfx942 u4,i8 bf16 TN 16x32x128 1x1", LARGE_GROUPS | {"compute": "bf16"}),
        ("gfx950 u4,fp8 f16 TN 32x16x128 1x1", LARGE_GROUPS | {"compute": "f16"}),
        ("gfx942 f16 f16 NT 32x32x32 1x1", {"compute": "fp8_fnuzxbf8_fnuz"}),
        ("gfx1100 u4,bf16 bf16 TN 32x2x128 1x1", LARGE_GROUPS | {"grouped": "experts"}),
        pytest.param("gfx90a u4,f16 f16 TN 64x4x128 1x1", LARGE_GROUPS, marks=SLOW),
        ("gfx942 u4,bf16 bf16 TT 16x16x128 1x1", {}),  # K is whole groups, and yet B's lines end anywhere
        ("gfx950 mxfp4,mxfp6 bf16 NT 32x32x256 1x1", {"scale_read_a": "lds", "scale_read_b": "lds"}),
        pytest.param("gfx950 mxfp4,mxfp8 bf16 TN 16x32x128 1x1", {"plain_scales": True}, marks=SLOW),
        pytest.param("gfx942 f16,fp8_fnuz f16 NT 32x32x32 1x1", {"scale": "scalar"}, marks=SLOW),
    ],
)
def test_a_kernel_of_each_format_verifies(text, keys):
    kernel = solution(text, **keys)
    verdict = verdict_of(kernel)
    assert verdict.passed, verdict.message
    assert plan(kernel).info.limits.m_multiple == 1


@SLOW
@pytest.mark.parametrize(
    ("text", "keys", "right", "wrong"),
    [
        ("gfx942 u4,f16 f32 TN 16x16x128 1x1", {}, r"(v_pk_add_f16 .*) op_sel:\[0,1\]", r"\1"),
        ("gfx942 u4,f16 f32 TN 16x16x128 1x1", {}, r"(s_lshr_b32 s\d+, s\d+), s\d+", r"\1, 5"),
        ("gfx950 mxfp4,bf16 f32 TN 32x16x128 1x1", {}, "src1_sel:BYTE_1", "src1_sel:BYTE_0"),
        (
            "gfx950 fp8 f32 TN 16x16x128 1x1",
            {"scale": "block"},
            r"v_mul_f32 (v\d+), v\d+,(.*both)",
            r"v_mul_f32 \1, 1.0,\2",
        ),
    ],
    ids=["no zero point", "one group size", "another tile's scale", "no scale of A"],
)
def test_the_verifier_notices(text, keys, right, wrong):
    kernel = solution(text, **keys)
    (assembly,) = generator().render(kernel)
    code, changes = re.subn(right, wrong, assembly.code)
    broken = build_code_object(listing([assembly.with_code(code)], kernel.target), kernel.target)
    assert changes
    assert not verify_kernel(plan(kernel).info, broken).passed


@SLOW
@pytest.mark.parametrize(
    ("draw", "first"), [*((random_format, first) for first in range(0, 200, 40)), (random_dot_products, 0)]
)
def test_random_formats_verify_or_are_refused(draw, first):
    verdicts = []
    for seed in range(first, first + 40):
        with suppress(Infeasible):
            verdicts.append(verdict_of(draw(seed)))
    assert [each for each in verdicts if not each.passed] == []
    assert len(verdicts) >= 24


def test_block_scales_use_the_widest_instruction_of_gfx950():
    assert "v_mfma_f32_16x16x128_f8f6f4" in code_of(
        solution("gfx950 fp8 bf16 TN 64x64x128 2x2", scale="block")
    )


@pytest.mark.parametrize(
    ("text", "keys", "key"),
    [
        ("gfx950 u4 bf16 TN 64x64x64 2x2", {}, "b"),
        ("gfx950 u4,f32 f32 TN 64x64x64 2x2", {}, "b"),
        ("gfx950 bf16,u4 bf16 TN 64x64x64 2x2", {}, "b"),
        ("gfx950 u4,bf16 bf16 NN 64x64x64 2x2", {}, "layout"),
        ("gfx942 u4,bf16 bf16 TN 64x64x16 2x2", {}, "tile"),
        ("gfx950 u4,bf16 bf16 TN 64x64x64 2x2", {"mfma": "none"}, "b"),
        ("gfx950 u4,bf16 bf16 TN 64x64x64 2x2", {"large_groups": True}, "source_swap"),
        ("gfx950 bf16 bf16 TN 64x64x64 2x2", {"large_groups": True}, "large_groups"),
        ("gfx950 fp8_fnuz,f16 f16 TN 64x64x64 2x2", {}, "a"),
        ("gfx950 i8,f16 i32 TN 64x64x64 2x2", {}, "d"),
        ("gfx90a fp8,f16 f16 TN 64x64x64 2x2", {"bias": "f32", "bias_gradient": "a"}, "bias_gradient"),
        ("gfx950 bf8,bf16 bf16 TN 64x64x128 2x2", {"scale": "block"}, "scale"),
        ("gfx950 mxfp4,fp8 bf16 TN 64x64x128 2x2", {"scale": "block"}, "scale"),
        ("gfx950 nvfp4 bf16 TN 64x64x128 2x2", {}, "a"),
        ("gfx950 nvfp4,bf16 bf16 NN 64x64x128 2x2", {}, "layout"),
        ("gfx950 u4,bf16 bf16 TN 64x64x128 2x2", {"compute": "bf16"}, "compute"),
        ("gfx950 u4,bf16 bf16 TN 64x64x128 2x2", {"compute": "f16"}, "compute"),
        ("gfx950 u8,bf16 bf16 TN 64x64x128 2x2", LARGE_GROUPS, "large_groups"),
        ("gfx950 u4,bf16 bf16 TN 64x64x128 2x2", LARGE_GROUPS | {"small_groups": True}, "small_groups"),
        ("gfx942 f16 f16 TN 64x64x128 2x2", {"compute": "fp8"}, "compute"),
        ("gfx950 bf16 f16 TN 64x64x128 2x2", {"compute": "fp8"}, "compute"),
        ("gfx950 f16 f16 TN 64x64x128 2x2", {"compute": "fp8", "scale": "scalar", "abi": "hipblaslt"}, "abi"),
        ("gfx950 u4,f16 f16 TN 4x4x512 1x1", LARGE_GROUPS, "mfma"),
        ("gfx1100 f16 f16 TN 32x3x64 1x1", {}, "tile"),
        ("gfx1100 f16,i8 f16 TT 32x2x64 1x1", {}, "tile"),
        (
            "gfx950 f16 f16 TN 64x64x128 2x2",
            {"compute": "fp8", "bias": "f32", "bias_gradient": "a"},
            "bias_gradient",
        ),
        ("gfx950 i8 i32 TN 64x64x128 2x2", {"compute": "f16"}, "d"),
        ("gfx950 fp8 bf16 NN 64x64x128 2x2", {"scale": "block"}, "layout"),
        ("gfx942 fp8_fnuz bf16 TN 64x64x96 2x2", {"scale": "block"}, "tile"),
        ("gfx950 fp8 bf16 TN 64x64x128 2x2", {"plain_scales": True}, "plain_scales"),
    ],
)
def test_what_does_not_go_together_is_refused_by_its_key(text, keys, key):
    with pytest.raises(Infeasible) as refusal:
        plan(solution(text, **keys))
    assert refusal.value.key == key


@pytest.mark.parametrize("block", [8, 16, 32])
@pytest.mark.parametrize("target", ["gfx950", "gfx90a", "gfx1201"])
def test_a_lane_never_takes_more_k_than_shares_a_scale(target, block):
    kernel = solution(f"{target} mxfp4,f16 f32 TN 16x16x256 1x1")
    narrow, wide = choose_formats(kernel)
    scaling = Scaled(MX_A._replace(k_per_item=block), gated=False)
    narrow = narrow._replace(decoding=replace(narrow.decoding, scaling=scaling))
    assert choose_mma(kernel, (narrow, wide)).a.run == block
