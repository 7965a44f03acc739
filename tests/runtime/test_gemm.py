"""How arrays reach a kernel: layouts, batches, outputs, prepared operands, and bad arguments."""

import itertools

import numpy as np
import pytest

import subtile
from subtile.runtime.emulated import EmulatedDevice
from tests.runtime.kernels import (
    BF16,
    FP4,
    FP8,
    KERNELS,
    NAMES,
    assert_exact,
    block_scales,
    dtype_of,
    integers,
    operands,
    product,
)
from tests.support import build_library


@pytest.fixture
def launched(monkeypatch):
    seen, run = [], EmulatedDevice.run

    def spy(self, code_object, launches, *rest):
        seen.extend(launches)
        run(self, code_object, launches, *rest)

    monkeypatch.setattr(EmulatedDevice, "run", spy)
    return seen


def is_passed(array, launch):
    return any(isinstance(value, np.ndarray) and np.shares_memory(value, array) for value in launch.arguments)


@pytest.mark.parametrize("layout", ["TN", "NN", "NT", "TT"])
@pytest.mark.parametrize("order", ["F", "C", None])
def test_every_order_of_every_array_works_with_inputs_in_place(lib, launched, layout, order):
    a, b = operands(19, 35, 70, np.float16, layout)
    out = order and np.empty((19, 35), np.float16, order=order)
    d = lib.gemm(a, b, out=out)
    assert_exact(d, product(a, b))
    assert d is out if order else d.flags.f_contiguous
    assert is_passed(a, launched[0])
    assert is_passed(b, launched[0])


def test_a_row_major_problem_swaps_operands_and_copies_nothing(lib, launched):
    a, b = operands(19, 35, 70, np.float16, "TT")
    c, out = integers((19, 35), np.float16), np.empty((19, 35), np.float16)
    lib.gemm(a, b, c, alpha=2, beta=-1, out=out)
    assert_exact(out, 2 * product(a, b) - c)
    assert [launch.kernel for launch in launched] == [NAMES["f16 NN"]]
    assert all(is_passed(array, launched[0]) for array in (a, b, c, out))


def test_a_bias_stays_along_m_when_the_output_is_row_major(lib):
    a, b = operands(20, 20, 9, np.float16, "NN")
    bias, c = integers((20,), np.float32), integers((20, 20), np.float16)
    d = lib.gemm(a, b, c, beta=1, out=np.empty((20, 20), np.float16), bias=bias, activation="relu")
    assert_exact(d, np.maximum(product(a, b) + c + bias[:, np.newaxis], 0))


@pytest.mark.parametrize("order", "FC")
def test_scales_follow_their_operands_through_a_swap(lib, order):
    a, b = operands(20, 20, 64, np.int8)
    rows = integers((20,), np.float32)
    out = np.empty((20, 20), np.float32, order=order)
    assert_exact(lib.gemm(a, b, out=out, scale_a=rows, scale_b=0.5), rows[:, np.newaxis] * product(a, b) / 2)
    assert_exact(lib.gemm(a, b, out=out, scale_b=rows[np.newaxis]), product(a, b) * rows)

    a, b = operands(20, 9, 64, FP4)
    scale_a, scale_b = block_scales(20, 9, 64)
    d = lib.gemm(a, b, out=np.empty((20, 9), np.float32, order=order), scale_a=scale_a, scale_b=scale_b)
    assert_exact(d, product(a, b, scale_a, scale_b))


def test_mixed_types_swap_to_meet_the_kernel_that_exists(lib):
    a, b = operands(20, 9, 64, FP8, b_dtype=FP4)
    _, scale_b = block_scales(20, 9, 64)
    assert_exact(lib.gemm(a, b, scale_b=scale_b), product(a, b, None, scale_b))


@pytest.mark.parametrize("size", [(1, 5, 7), (5, 1, 7), (5, 7, 1), (1, 1, 1)])
def test_axes_of_one_element_fit_any_layout(lib, size):
    m, n, k = size
    a = integers((m, k), BF16, "F" if 1 in (m, k) else "C")
    b = integers((k, n), BF16, "C" if 1 in (k, n) else "F")
    a, b = (x[:: -1 if x.shape[0] == 1 else 1, :: 3 if x.shape[1] == 1 else 1] for x in (a, b))
    assert_exact(lib.gemm(a, b, solution=NAMES["plain"]), product(a, b))


@pytest.mark.parametrize("leads", [((3,), (3,), (3,)), ((3,), (), ()), ((1,), (3,), (1,)), ((), (), (3,))])
def test_batches_broadcast(lib, leads):
    a, b = integers((*leads[0], 9, 40), BF16), integers((*leads[1], 40, 5), BF16, "F")
    c = integers((*leads[2], 9, 5), np.float32, "F")
    assert_exact(lib.gemm(a, b, c, beta=2), product(a, b) + 2 * c)


def test_mx_batches_and_a_bias_for_each(lib):
    a, b = integers((2, 33, 64), FP4), np.broadcast_to(integers((64, 5), FP4), (2, 64, 5))
    scale_a, scale_b = block_scales(66, 5, 64)
    scale_a, bias = scale_a.reshape(2, 33, 2), integers((2, 66), BF16)[:, ::2]
    d = lib.gemm(a, b, scale_a=scale_a, scale_b=scale_b, bias=bias)
    assert_exact(d, product(a, b, scale_a, scale_b) + bias.astype(float)[..., np.newaxis])


def test_c_may_be_d(lib, launched):
    a, b = operands(33, 20, 70)
    c = integers((33, 20), np.float32, "F")
    expected = product(a, b) + 3 * c
    assert_exact(lib.gemm(a, b, c, beta=3, out=c), expected)
    assert is_passed(c, launched[0])


def test_an_output_that_overlaps_an_input_gets_the_right_answer(lib):
    a, b = operands(70, 70, 70)
    expected = product(a, b)
    assert_exact(lib.gemm(a, b, out=b), expected)
    a, b = operands(70, 70, 70)
    both = integers((70, 71), BF16, "F")
    expected = product(a, b) + both[:, :70].astype(float)
    assert_exact(lib.gemm(a, b, both[:, :70], beta=1, out=both[:, 1:]), expected)


def test_the_output_type_defaults_to_the_inputs_own_or_the_widest(lib):
    assert lib.gemm(*operands(2, 2, 2)).dtype == BF16
    assert lib.gemm(*operands(2, 2, 2, np.int8)).dtype == np.int32
    assert lib.gemm(*operands(2, 2, 2, np.int8), alpha=0.5).dtype == np.float32
    assert lib.gemm(*operands(2, 2, 2), solution=NAMES["wide"]).dtype == np.float32


def test_integer_results_wrap(lib):
    a, b = np.full((2, 64), -128, np.int8), np.full((64, 2), 127, np.int8, order="F")
    expected = np.int64(-128 * 127 * 64 * 100_003).astype(np.int32)
    assert (lib.gemm(a, b, alpha=100_003) == expected).all()


def test_xf32_is_never_a_silent_substitute_for_f32(lib942):
    a, b = operands(9, 9, 9, np.float32, "NN")
    with pytest.raises(subtile.Unsupported, match="layout: NN"):
        lib942.gemm(a, b)
    assert_exact(lib942.gemm(a, b, solution=NAMES["xf32"]), product(a, b))


def test_a_library_with_only_xf32_needs_asking_too(tmp_path):
    lib = subtile.Library.open(build_library(tmp_path, [KERNELS["xf32"]]))
    a, b = operands(9, 9, 9, np.float32, "NN")
    with pytest.raises(subtile.Unsupported, match="only xf32 kernels"):
        lib.gemm(a, b)
    with pytest.raises(subtile.Unsupported, match="`a: f32`"):
        lib.linear(a, a)
    assert_exact(lib.gemm(a, b, solution=lib.select(9, 9, 9, a="xf32", layout="NN")), product(a, b))


def test_a_prepared_operand_is_a_snapshot_that_serves_tiled_and_plain_kernels(lib, launched):
    a, b = operands(20, 37, 70, BF16, "NT")
    expected, weights = product(a, b), lib.prepare(b, solution=NAMES["tiled"])
    assert_exact(lib.gemm(a, b, solution=NAMES["tiled"]), expected)
    b[...] = 0
    assert_exact(lib.gemm(a, weights), expected)
    assert_exact(lib.gemm(np.ascontiguousarray(a), weights, solution=NAMES["wide"]), expected)
    assert [launch.kernel for launch in launched] == [NAMES["tiled"]] * 2 + [NAMES["wide"]]


def test_a_prepared_operand_is_the_tiled_a_of_a_row_major_product(lib, launched):
    a, b = operands(5, 37, 70, np.float16, "TN")
    out = np.empty((5, 37), BF16)
    assert_exact(lib.gemm(a, lib.prepare(b), out=out), product(a, b).astype(BF16))
    chosen = lib.select(37, 5, 70, a="f16", d="bf16", tiled_a=True)
    assert [launch.kernel for launch in launched] == [chosen.name] == [NAMES["tiled a"]]


def test_prepared_mx_weights_carry_their_scales(lib):
    values = np.random.default_rng(0).standard_normal((96, 40))
    a, scale_a = subtile.quantize_mx(values.T[:7], "mxfp4")
    b, scale_b = subtile.quantize_mx(values, "mxfp4", axis=-2)
    weights = lib.prepare(b, scale_b)
    assert_exact(lib.gemm(a, weights, scale_a=scale_a), product(a, b, scale_a, scale_b))
    with pytest.raises(subtile.SubtileError, match="leave out scale_b"):
        lib.gemm(a, weights, scale_a=scale_a, scale_b=scale_b)


@pytest.mark.parametrize("shape", list(itertools.permutations((0, 3, 2)))[::2])
def test_an_empty_result_launches_nothing(lib, launched, shape):
    batch, m, n = shape
    assert (
        lib.gemm(np.ones((batch, m, 8), BF16), np.ones((batch, 8, n), BF16)[..., :1].repeat(n, 2)).shape
        == shape
    )
    assert not launched


A, B = operands(4, 6, 32)
A4, B4 = operands(4, 6, 32, FP4)
SCALE_A, SCALE_B = block_scales(4, 6, 32)
READ_ONLY = np.broadcast_to(np.zeros((4, 6), BF16), (4, 6))
REPEATING = np.lib.stride_tricks.as_strided(np.zeros(6, BF16), (4, 6), (0, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": [[1.0]]}, "a must be a NumPy array"),
        ({"a": A[0]}, "a must be a matrix"),
        ({"a": np.ma.array(A.astype(np.float16))}, "masked"),
        ({"b": B[:5]}, "the same K"),
        ({"a": np.stack([A] * 2), "b": np.stack([B] * 3)}, "batch sizes differ: 2 and 3"),
        ({"c": np.zeros((6, 4), BF16)}, r"c is \(6, 4\)"),
        ({"beta": 1}, "c is needed"),
        ({"alpha": "2"}, "alpha must be a real number"),
        ({"alpha": 1j}, "alpha must be a real number"),
        ({"out": np.zeros((4, 7), BF16)}, r"the result is \(4, 6\)"),
        ({"out": READ_ONLY}, "read-only"),
        ({"out": REPEATING}, "may overlap"),
        ({"bias": np.zeros(6, BF16)}, "bias lies along M"),
        ({"scale_a": np.ones(3, np.float32)}, "scale_a must be one value or 4"),
        ({"a": A4, "b": B4}, "needs scale_a"),
        ({"a": A4, "b": B4, "scale_a": SCALE_A, "scale_b": SCALE_B.T}, r"scale_b must have shape \(1, 6\)"),
        ({"solution": 3}, "solution must be a name"),
        ({"stream": "default"}, "stream must be"),
    ],
)
def test_bad_arguments_are_explained(lib, arguments, message):
    with pytest.raises(subtile.SubtileError, match=message) as caught:
        lib.gemm(**{"a": A, "b": B} | arguments)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": A.astype(np.int16)}, "int16, which no kernel takes"),
        ({"a": A.astype(">f2")}, "bytes swapped"),
        ({"b": B.astype(np.float16)}, "has `b: f16`"),
        ({"a": A[:, ::-1]}, "strides of a"),
        ({"a": np.broadcast_to(A[0], A.shape)}, "strides of a"),
        ({"b": np.ascontiguousarray(B), "out": np.zeros((4, 6), BF16, "F")}, "has `layout: TT`"),
        ({"out": np.zeros((4, 6), np.int16)}, "out is int16"),
        ({"c": np.zeros((4, 6), BF16), "out": np.zeros((4, 6), np.float32)}, "one type for both"),
        ({"bias": np.zeros(4, BF16)}, "has `bias: bf16`"),
        ({"activation": "tanh"}, "choose from relu, gelu, silu"),
        ({"scale_a": 2.0}, "has `scale: scalar`"),
        ({"scale_a": SCALE_A}, "not an MX element type"),
        ({"solution": NAMES["f16 TN"]}, "has `a: f16`, but the problem needs `a: bf16`"),
        ({"solution": NAMES["plain"], "activation": "relu"}, "has `activation: none`"),
        ({"solution": NAMES["plain"][:-1]}, f"the nearest is {NAMES['plain']}"),
        ({"a": A4[:, :30], "b": B4[:30], "scale_a": SCALE_A, "scale_b": SCALE_B}, "not a multiple of 32"),
        (
            {"a": A.astype(np.int8), "b": B.astype(np.int8), "alpha": 0.5, "solution": NAMES["i8"]},
            "alpha must be a 32-bit integer",
        ),
    ],
)
def test_what_no_kernel_computes_is_refused_with_the_reason(lib, launched, arguments, message):
    with pytest.raises(subtile.Unsupported, match=message):
        lib.gemm(**{"a": A, "b": B} | arguments)
    assert not launched


def test_scalar_scales_may_be_numbers_or_arrays(lib):
    a, b = operands(5, 5, 8, dtype_of("fp8"))
    for half in (0.5, np.float32(0.5), np.array(0.5), np.full(1, 0.5, np.float32)):
        assert_exact(lib.gemm(a, b, scale_a=half, scale_b=4), 2 * product(a, b))


def test_a_refusal_names_the_operands_as_the_caller_did_and_a_row_major_out(lib):
    a, b = operands(4, 6, 32, dtype_of("bf8"), b_dtype=FP4)
    with pytest.raises(subtile.Unsupported, match=r"^no gfx950 solution has `a: bf8`.*the row-major out"):
        lib.gemm(a, b.astype(np.float16).astype(dtype_of("fp8_fnuz")), out=np.empty((4, 6), np.float32))
    with pytest.raises(
        subtile.Unsupported, match=r"^out is row-major, so a kernel takes b as its `a`.*`b: bf8`"
    ):
        lib.gemm(a, b, scale_b=SCALE_B, out=np.empty((4, 6), np.float32))
