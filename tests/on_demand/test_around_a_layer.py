"""The small kernels around a layer, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16

import subtile
from subtile import emulator
from subtile.codegen import template_files
from subtile.codegen.generator import Generator
from subtile.contract.keys import spell
from subtile.contract.quantization import GRIDS
from subtile.geometry import Infeasible, plan
from subtile.runtime.mx import pack_bits
from subtile.runtime.views import view
from subtile.target import ELEMENTS, TARGETS
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import solution, verdict_of
from tests.support import build_library

RANDOM = np.random.default_rng(0)
X = (RANDOM.standard_normal((2, 3, 160)) * np.exp2(RANDOM.integers(-9, 9, (2, 3, 1)))).astype(bfloat16)
ONE_OF_EACH_ARCH = sorted({each.arch: name for name, each in TARGETS.items()}.values())


def utility(target, kernel, a, b=None, d=None):
    return solution(f"{target} {a},{b or a} {d or a} NN 8x1x1 8x1", kernel=kernel)


@pytest.fixture
def lib():
    return subtile.Library.open(target="gfx950")


def by_the_book(x, dtype, group, limit):
    x = x.astype(np.float32)
    groups = np.arange(x.shape[-1]) // group
    scale = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[-1], group), -1) / np.float32(limit)
    quotients = x / scale[..., groups]
    return (quotients.round().clip(-128, 127) if dtype == np.int8 else quotients).astype(dtype), scale


@pytest.mark.parametrize("group", [None, 32, 128, 20, 1000])
@pytest.mark.parametrize(
    ("target", "element", "dtype", "largest"),
    [
        ("gfx950", "i8", np.int8, 127),
        ("gfx950", "fp8", ml_dtypes.float8_e4m3fn, 448),
        ("gfx942", "fp8", ml_dtypes.float8_e4m3fnuz, 240),
        ("gfx1100", "fp8", ml_dtypes.float8_e4m3fn, 448),
    ],
)
def test_elements_and_scales_are_those_of_true_division(target, element, dtype, largest, group):
    found = subtile.Library.open(target=target).quantize(X, element, group)
    for ours, expected in zip(found, by_the_book(X, dtype, group or 160, largest), strict=True):
        assert ours.dtype == expected.dtype
        np.testing.assert_array_equal(ours.astype(float), expected.astype(float))


@pytest.mark.parametrize("element", ["mxfp4", "mxfp6", "mxfp8"])
def test_mx_has_the_bits_of_the_hosts_quantizer(lib, element):
    for ours, expected in zip(lib.quantize(X, element), subtile.quantize_mx(X, element), strict=True):
        assert ours.dtype == expected.dtype
        np.testing.assert_array_equal(ours.view(np.uint8), expected.view(np.uint8))


def test_the_options_follow_other_libraries(lib):
    x = np.array([[-7, 7, 3.5, 1], [0, 0, 0, 0], [1, np.inf, 0, 0], [np.nan, 1, 0, 0]], bfloat16)
    q, scale = lib.quantize(x, "i8", limit=127.5)
    assert q[:2].tolist() == [[-128, 127, 64, 18], [0] * 4] and np.isnan(scale[2:]).all()
    q, scale = lib.quantize(x, "i8", scale=0.03125)
    assert q[0].tolist() == [-127, 127, 112, 32] and scale[0] == 0.03125 and np.isnan(scale[2:]).all()
    x = np.array([[448], [450], [-510]], bfloat16)
    assert lib.quantize(x, "fp8", rounding="up")[1].ravel().tolist() == [1, 2, 2]
    assert lib.quantize(x, "fp8", rounding="down")[1].ravel().tolist() == [1, 1, 1]
    values, scale = lib.quantize(x, "mxfp4", rounding=1.76, fake=True)
    assert values.ravel().tolist() == [384, 384, -512] and scale is None


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X, "u4"), {}, "quantizes to i8, fp8"),
        ((X, "fp8", 0), {}, "positive integer"),
        ((X, "fp8", 48), {}, "must divide K, 160"),
        ((X, "mxfp4", 16), {}, "groups of 32"),
        ((X[..., :3], "mxfp4"), {}, "pairs"),
        ((X[..., :0], "i8"), {}, "nothing to quantize"),
        ((X.astype(float), "i8"), {}, "x is float64"),
        ((X, "i8"), {"limit": 128}, "from 4 to 127.5"),
        ((X, "i8"), {"rounding": "even"}, '"down", "up"'),
        ((X, "mxfp8"), {"scale": 1.0}, "scale must be None"),
        ((X, "i8"), {"scale": np.ones(2, np.float32)}, "one value"),
    ],
)
def test_a_mistake_in_quantize_is_named(lib, arguments, keywords, message):
    with pytest.raises(subtile.SubtileError, match=message):
        lib.quantize(*arguments, **keywords)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("tokens", [0, 1, 50])
def test_a_sort_is_stable_and_the_sum_skips_strays(lib, dtype, tokens):
    choices = RANDOM.integers(-1, 6, (3, tokens)).astype(dtype).T
    offsets, gather, places = lib.sort_tokens(choices, 5)
    keys = np.where(choices < 0, 5, choices).ravel()
    assert offsets.tolist() == np.bincount(keys, minlength=6)[:5].cumsum().tolist()
    assert gather.tolist() == (np.argsort(keys, kind="stable") // 3).tolist()
    x, weights = RANDOM.integers(-4, 5, (tokens, 21)).astype(bfloat16), RANDOM.integers(1, 4, (tokens, 3))
    rows = x[gather]
    rows[offsets[-1] :] = np.nan
    expected = x.astype(float) * (weights * (keys < 5).reshape(tokens, 3)).sum(1, keepdims=True)
    np.testing.assert_array_equal(
        lib.weighted_sum(rows, weights.astype(np.float32), places).astype(float), expected
    )


def test_tensors_give_tensors_that_refuse_derivatives(lib):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X.astype(np.float32)).bfloat16()
    q, scale = lib.quantize(x, "mxfp4")
    assert (q.dtype, q.shape, scale.dtype) == (torch.float4_e2m1fn_x2, (2, 3, 80), torch.float8_e8m0fnu)
    np.testing.assert_array_equal(q.view(torch.uint8), pack_bits(subtile.quantize_mx(X, "mxfp4")[0], 4))
    assert lib.quantize(x[:0], "mxfp4")[0].shape == (0, 3, 80)
    with pytest.raises(subtile.Unsupported, match="only NumPy has arrays of float6"):
        lib.quantize(x, "mxfp6")
    with pytest.raises(subtile.Unsupported, match="no derivative"):
        lib.quantize(x.requires_grad_(), "i8")[1].sum().backward()


def moe_block(lib, x, choices, weights, first, second):
    offsets, gather, places = lib.sort_tokens(choices, 3)
    q, scale = lib.quantize(x, "fp8", 128)
    q, scale = lib.grouped_linear(
        q, first, offsets, gather=gather, gate="silu", scale_x=scale, quantize=("fp8", 128)
    )
    return lib.weighted_sum(lib.grouped_linear(q, second, offsets, scale_x=scale), weights, places)


@pytest.fixture(scope="module")
def moe():
    random = np.random.default_rng(1)
    x, weights = random.standard_normal((5, 128)).astype(bfloat16), random.random((5, 2), np.float32)
    choices = random.integers(3, size=(5, 2))
    matrices = [random.standard_normal((3, rows, 128)).astype(ml_dtypes.float8_e4m3fn) for rows in (256, 128)]
    first, second = (each.astype(float)[choices] / 8 for each in matrices)
    gate, up = np.split(np.einsum("tjnk,tk->tjn", first, x.astype(float)), 2, -1)
    expected = np.einsum("tjnk,tjk,tj->tn", second, gate / (1 + np.exp(-gate)) * up, weights)
    scaled = [(each, np.full((3, len(each[0]) // 128, 1), 0.125, np.float32)) for each in matrices]
    return (x, choices, weights), scaled, expected


@pytest.mark.slow
@pytest.mark.judge
def test_an_fp8_block_of_experts_needs_no_other_arithmetic_and_builds_from_its_spec(lib, moe, tmp_path):
    inputs, scaled, expected = moe
    found = moe_block(lib, *inputs, *(lib.prepare_weight(*each) for each in scaled))
    assert np.linalg.norm(found.astype(float) - expected) < 0.07 * np.linalg.norm(expected)
    lib.write_spec(tmp_path / "used.yaml")
    built = subtile.Library.open(build_library(tmp_path, (tmp_path / "used.yaml").read_text()))
    again = moe_block(built, *inputs, *(built.prepare_weight(*each) for each in scaled))
    np.testing.assert_array_equal(again.view(np.uint16), found.view(np.uint16))


@pytest.mark.slow
@pytest.mark.judge
def test_on_a_gpu_the_block_only_launches_and_its_plans_serve_other_arrays(hip, lib, moe):
    (x, choices, weights), scaled, _ = moe
    gpu = subtile.Library.open(device="hip")
    ours, prepared = ([each.prepare_weight(*pair) for pair in scaled] for each in (lib, gpu))
    for inputs in ((x, choices, weights), (-x, choices[::-1].copy(), weights)):
        on_gpu = [hip.array(each) for each in inputs]
        hip.forget_calls()
        result = moe_block(gpu, *on_gpu, *prepared)
        assert not hip.counts["uploads"] and not hip.counts["downloads"]
        found = gpu._device.download(view("result", result, 0).outline(), 0)
        np.testing.assert_array_equal(found, moe_block(lib, *inputs, *ours).view(np.uint16))


@pytest.mark.parametrize(
    ("how", "count"),
    [
        (("fp8", 128), 1),
        (("i8", None), 2),
        pytest.param(("mxfp8", None), 1, marks=pytest.mark.slow),
        pytest.param(
            {"element": "fp8", "group": 32, "limit": 100, "rounding": "up"}, 1, marks=pytest.mark.slow
        ),
    ],
)
def test_the_epilogue_quantizes_groups_of_8_bit_floats(lib, monkeypatch, how, count):
    x, w = (RANDOM.integers(-3, 4, shape).astype(bfloat16) for shape in [(2, 3, 16), (160, 16)])
    y = x.astype(np.float32) @ w.astype(np.float32).T
    expected = lib.quantize(y, **how) if isinstance(how, dict) else lib.quantize(y, *how)
    lib.linear(x, w, quantize=how)
    kernels, launch = [], emulator.launch
    monkeypatch.setattr(emulator, "launch", lambda *x, **keys: kernels.append(x[1]) or launch(*x, **keys))
    for ours, theirs in zip(lib.linear(x, w, quantize=how), expected, strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours.astype(float), theirs.astype(float))
    assert len(kernels) == count
    with pytest.raises(subtile.SubtileError, match="out must be None"):
        lib.linear(x, w, quantize=how, out=y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (
            "gfx950 bf16 fp8 TN 128x32x64 2x1",
            {"quantize": "mx", "gate": True, "activation": "silu", "grouped": "experts"},
        ),
        ("gfx942 fp8_fnuz fp8_fnuz TN 128x16x256 1x1", {"quantize": "by128", "scale": "block", "waves_k": 2}),
        ("gfx942 f16 bf8_fnuz NT 128x64x32 2x2", {"quantize": "by64", "amax": True}),
        ("gfx1250 bf16 fp8 TN 128x32x64 1x2", {"quantize": "by128", "source_swap": True}),
        ("gfx950 bf16 fp8 TN 192x16x32 1x1", {"quantize": "by64"}),  # whose largest subtile has 96 rows
        ("gfx1201 f16 bf8 TN 64x32x32 1x1", {"quantize": "by32", "split_k": 2}),
        ("gfx1250 bf16 fp8 TN 64x32x64 2x1", {"quantize": "mx", "stream_k": True}),
    ],
)
def test_quantizing_combines_with_schedules_and_operations(text, keys):
    assert verdict_of(solution(text, **keys)).message == ""


@pytest.mark.parametrize(
    ("text", "keys", "remedy"),
    [
        ("gfx1250 bf16 fp8 TN 128x32x64 1x2", {"quantize": "by128"}, {"source_swap": True}),
        ("gfx950 bf16 fp8 TN 128x128x64 2x2", {"quantize": "by128"}, {"tile": (256, 64, 64)}),
        (
            "gfx950 bf16 fp8 TN 128x16x64 1x1",
            {"quantize": "by32", "source_swap": True},
            {"tile": (32, 16, 64)},
        ),
        ("gfx950 bf16 fp8 TN 64x16x64 1x1", {"quantize": "by64", "subtile_d": 2}, {"subtile_d": None}),
    ],
)
def test_a_tile_that_splits_groups_is_refused_with_a_remedy_that_works(text, keys, remedy):
    with pytest.raises(Infeasible, match="whole groups") as refusal:
        plan(solution(text, **keys))
    assert {refusal.value.key: refusal.value.nearest} == {x: spell(remedy[x] or "auto") for x in remedy}
    assert plan(solution(text, **keys).with_keys(**remedy))


def test_the_clamped_gate_is_gpt_osss(lib):
    x, w, bias = (RANDOM.integers(-2, 3, shape).astype(bfloat16) for shape in [(6, 24), (2, 40, 24), (2, 40)])
    both = np.einsum("tnk,tk->tn", w.astype(float).repeat(3, 0), x.astype(float)) + bias.astype(float).repeat(
        3, 0
    )
    gate, up = both[:, :20].clip(max=7), both[:, 20:].clip(-7, 7)
    found = lib.grouped_linear(x, w, np.int32([3, 6]), bias, gate=("clamped_silu", 1.702, 7))
    np.testing.assert_allclose(found.astype(float), (up + 1) * gate / (1 + np.exp(-1.702 * gate)), rtol=2**-8)
    with pytest.raises(subtile.SubtileError, match="limit of clamped_silu must be positive"):
        lib.linear(x, w[0], gate=("clamped_silu", 1.702, -7))


@pytest.mark.parametrize(
    ("kernel", "types", "right", "wrong"),
    [
        ("quantize", "bf16 fp8 i8", "lanes * own.values.count", "2 * lanes * own.values.count"),
        ("quantize", "bf16 i8 i8", "{{ own.from_waves(largest) }}", ""),
        (
            "weighted_sum",
            "bf16",
            "s_cselect_b32 {{ lengths[at] }}, {{ m }}, 0",
            "s_mov_b32 {{ lengths[at] }}, {{ m }}",
        ),
        ("sort_tokens", "i8 i8 i32", "v_or_b32 {{ key }}, {{ key }}, {{ other }}", ""),
        ("sort_tokens", "i8 i8 i32", "v_add_u32 {{ token }}, {{ token }}, {{ other }}", ""),
        ("pack_int4", "i8", "own.nibble_order", "range(8)"),
    ],
)
def test_the_verifier_catches_a_wrong_one(kernel, types, right, wrong):
    texts, wanted = template_files.builtin_texts(), utility("gfx950", kernel, *types.split())
    assert right in texts[f"{kernel}.s.j2"]
    texts[f"{kernel}.s.j2"] = texts[f"{kernel}.s.j2"].replace(right, wrong)
    code_object = build_code_object(listing(Generator(texts, {}).render(wanted), "gfx950"), "gfx950")
    assert "are wrong" in verify_kernel(plan(wanted).info, code_object).message


@pytest.mark.slow
@pytest.mark.parametrize("target", ONE_OF_EACH_ARCH)
def test_every_one_verifies(target):
    elements = [name for name in GRIDS if "fnuz" not in name or name in TARGETS[target].elements]
    wanted = [utility(target, "sort_tokens", "i8", d="i32"), utility(target, "pack_int4", "i8")]
    for turn, element in enumerate(elements):
        a, other = (("bf16", "f16", "f32") * len(ELEMENTS))[turn : turn + 2]
        wanted += (
            utility(target, "quantize", a, element, "i8"),
            utility(target, "fake_quantize", other, element),
        )
        wanted += [utility(target, "weighted_sum", a, other)] * (turn < 3)
    wanted.append(solution(f"{target} bf16 bf16 TN 32x32x32 1x1", gate=True, activation="clamped_silu"))
    assert [x.message for x in map(verdict_of, wanted) if not x.passed] == []


def test_quantized_rows_after_the_last_experts_hold_nothing_of_earlier_memory(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda x, shape, dtype: x.new_ones(shape).to(dtype))
    x, w = torch.ones(4, 32, dtype=torch.bfloat16), torch.ones(2, 32, 32, dtype=torch.bfloat16)
    offsets, library = torch.tensor([1, 2], dtype=torch.int32), subtile.Library.open(target="gfx950")
    q, _ = library.grouped_linear(x, w, offsets, quantize=("fp8", 32))
    assert q.float()[:2].all()
    assert not q.float()[2:].any()
