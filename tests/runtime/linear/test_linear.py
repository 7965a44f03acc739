import numpy as np
import pytest

import subtile
from subtile import emulator
from tests.runtime.kernels import BF16, assert_exact, integers, solution
from tests.runtime.linear.layers import NAMES, assert_close, layer
from tests.support import build_library

F16 = np.float16


@pytest.mark.parametrize("leading", [(), (7,), (6, 1), (2, 3, 2), (0,), (2, 0)])
def test_leading_axes_are_the_tokens_of_one_gemm(lib, leading, monkeypatch):
    grids, launch = [], emulator.launch
    monkeypatch.setattr(emulator, "launch", lambda *x, **keys: grids.append(x[2]) or launch(*x, **keys))
    x, w, bias = integers((*leading, 40), BF16), integers((7, 40), BF16, seed=1), integers((7,), np.float32)
    y = lib.linear(x, lib.prepare_weight(w), bias)
    assert y.dtype == BF16 and y.flags.c_contiguous
    assert_exact(y, layer(x, w, bias))  # with 7 tokens too, the bias is the features'
    assert grids == [(1, 1, 1)] * (0 not in leading)


@pytest.mark.parametrize("option", [{"activation": "relu"}, {"gate": "silu"}, {"gate": "gelu"}])
def test_the_whole_epilogue(lib, option):
    x, w, bias = integers((2, 3, 24), F16), integers((38, 24), F16, seed=1), integers((38,), F16)
    residual = integers((2, 3, 19 if "gate" in option else 38), F16)
    expected = layer(x, w, bias, residual=residual, **option)
    assert_close(lib.linear(x, w, bias, residual=residual, **option), expected)
    assert lib.linear(x, w, bias, residual=residual, out=residual, **option) is residual
    assert_close(residual, expected)


def test_host_arrays_may_have_any_strides_and_overlap(lib):
    x = integers((3, 2, 32), F16).swapaxes(0, 1)[..., ::2]
    w, bias = integers((16, 16), F16, "F"), integers((32,), F16)[::-2]
    expected = layer(x, w, bias, residual=x)
    assert_exact(lib.linear(x, w, bias, residual=x, out=x), expected)
    x = integers((40, 40), F16)
    expected = layer(x, x)
    assert_exact(lib.linear(x, x, out=x), expected)


@pytest.mark.parametrize(
    ("order", "is_invariant", "layout"), [("C", 0, "NN"), ("F", 0, "NT"), ("F", 1, "NN")]
)
def test_transposed_operands_are_read_where_they_lie(transposing, order, is_invariant, layout, monkeypatch):
    lib, names, launch = (
        subtile.Library.open(transposing, batch_invariant=bool(is_invariant)),
        [],
        emulator.launch,
    )
    monkeypatch.setattr(emulator, "launch", lambda *x, **keys: names.append(x[1]) or launch(*x, **keys))
    x, w, bias = integers((5, 24), F16, order), integers((19, 24), F16, "F", seed=1), integers((19,), F16)
    assert_exact(lib.linear(x, w, bias), layer(x, w, bias))
    assert len(names) == 1 and f"_{layout}_" in names[0]


@pytest.fixture(scope="module")
def transposing(tmp_path_factory):
    kernels = [solution("f16", "f16", layout=layout, bias="any") for layout in ("NN", "NT")]
    return build_library(tmp_path_factory.mktemp("transposing"), kernels)


def test_a_prepared_weight_is_a_copy_and_k_may_be_zero(lib):
    x, w, bias = integers((3, 8), F16), integers((5, 8), F16), integers((5,), F16)
    prepared, expected = lib.prepare_weight(w), layer(x, w)
    w[...] = 0
    assert_exact(lib.linear(x, prepared, solution=NAMES["f16 split"]), expected)
    assert_exact(lib.linear(x[:, :0], lib.prepare_weight(w[:, :0]), bias), np.tile(bias, (3, 1)))


def scales(shape):
    return None if shape is None else (2.0 ** integers(shape, float, seed=3)).astype(np.float32)


@pytest.mark.parametrize("of_x", [None, (), (6,), (2, 3, 1)])
@pytest.mark.parametrize("of_w", [None, (1,), (6,)])
def test_scales_of_8_bit_layers(lib, of_w, of_x):
    x, w = integers((2, 3, 32), np.int8), integers((6, 32), np.int8, seed=1)
    scale, scale_x = scales(of_w), scales(of_x)
    real_x = x * (1 if of_x is None else np.resize(scale_x, (2, 3, 1)))
    real_w = w * (1 if of_w is None else scale[:, np.newaxis])
    weight = lib.prepare_weight(w, scale)
    y = lib.linear(x, weight, scale_x=scale_x)
    assert y.dtype == BF16
    assert_exact(y, layer(real_x, real_w))
    assert_exact(lib.linear(x, weight, scale_x=scale_x, out=np.empty(y.shape, F16)), layer(real_x, real_w))
    assert_close(lib.linear(x, weight, scale_x=scale_x, gate="silu"), layer(real_x, real_w, gate="silu"))


X, W, I8 = integers((4, 16), F16), integers((6, 16), F16), integers((6, 16), np.int8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[:, :8]}, r"x is \(4, 8\) and w is \(6, 16\)"),
        ({"x": X.astype(BF16)}, "x must be float16 for this w of float16, not bfloat16"),
        ({"x": [1.0]}, "x must be a NumPy array"),
        ({"x": None}, "x must be an array"),
        ({"w": W[0]}, r"w must be \(N, K\)"),
        ({"w": W[np.newaxis]}, "linear takes one matrix"),
        ({"w": W.astype(float)}, "w is float64"),
        ({"w": W[:5], "gate": "silu"}, "w must have an even number of rows"),
        ({"bias": np.ones(4, F16)}, r"bias must have shape \(6,\)"),
        ({"bias": np.ones(6)}, "bias is float64"),
        ({"residual": np.ones((6, 4), F16)}, r"residual must have shape \(4, 6\)"),
        ({"residual": np.ones((4, 6), BF16)}, "residual must be float16"),
        ({"gate": "silu"}, r"out must have shape \(4, 3\)"),
        ({"gate": "silu", "activation": "relu"}, "activation and gate"),
        ({"activation": "tanh"}, "activation 'tanh'"),
        ({"scale_x": 2.0}, "scale_x must be None"),
        ({"x": I8[:4], "w": I8, "scale_x": np.ones(6, np.float32)}, "scale_x must be one value, or one for"),
        ({"x": I8[:4], "w": I8, "scale_x": np.ones(4, np.uint8)}, "scale_x must be float32"),
        ({"solution": NAMES["bf16"]}, "w is the kernel's `a`.* has `a: bf16`"),
        ({"stream": "default"}, "stream must be"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(lib, arguments, message):
    out = np.full((4, 6), 7, F16)
    with pytest.raises(subtile.SubtileError, match=message):
        lib.linear(**{"x": X, "w": W, "out": out} | arguments)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((W, 2.0), "scale must be None when w is float16"),
        ((I8, np.ones(16, np.float32)), r"scale must be one value, or one for each row: \(6,\)"),
        ((I8, 1.0, np.ones(6, np.int8)), "scale must be bfloat16 or float16"),
        ((W, None, np.ones(6, np.int8)), "zero must be None"),
        ((np.stack([I8, I8]), np.ones(6, np.float32)), r"for each expert.*\(2, 6\)"),
    ],
)
def test_a_wrong_weight_is_named(lib, arguments, message):
    with pytest.raises(ValueError, match=message):
        lib.prepare_weight(*arguments)
