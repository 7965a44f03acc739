import numpy as np
import pytest
from ml_dtypes import bfloat16

import subtile
from subtile import emulator
from subtile.runtime.views import view
from tests.runtime.kernels import assert_exact, integers
from tests.runtime.linear.layers import assert_close, layer

F32 = np.float32
X, W = integers((6, 12), F32), integers((3, 10, 12), F32, seed=1)


def indices(*values):
    return np.array(values, np.int32)


def experts_of(offsets):
    return np.repeat(np.arange(len(offsets)), np.diff(offsets, prepend=0))


@pytest.fixture
def launched(monkeypatch):
    kernels, launch = [], emulator.launch
    monkeypatch.setattr(
        emulator, "launch", lambda *args, **keys: kernels.append(args[1]) or launch(*args, **keys)
    )
    return kernels


def test_a_whole_layer_agrees_with_pytorch_in_two_launches(lib, launched):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    tokens, width, inner, experts, chosen = 11, 20, 12, 200, 3
    x, router = torch.randn(tokens, width), torch.randn(experts, width)
    up, down = torch.randn(experts, 2 * inner, width) / 4, torch.randn(experts, width, inner) / 4
    weights, choices = (x @ router.T).softmax(-1).topk(chosen)

    expected = torch.zeros_like(x)
    for token, place in np.ndindex(tokens, chosen):
        first, second = torch.nn.functional.linear(x[token], up[choices[token, place]]).chunk(2)
        hidden = torch.nn.functional.silu(first) * second
        expected[token] += weights[token, place] * torch.nn.functional.linear(
            hidden, down[choices[token, place]]
        )

    order = choices.flatten().argsort().int()
    offsets = choices.flatten().bincount(minlength=experts).cumsum(0).int()
    hidden = lib.grouped_linear(x, up, offsets, gather=order // chosen, gate="silu")
    y = lib.grouped_linear(hidden, down, offsets, scatter=order, row_scale=weights.flatten()[order])
    torch.testing.assert_close(y.reshape(tokens, chosen, width).sum(1), expected)
    assert len(launched) == 2


def test_every_option_at_once(lib):
    offsets, gather, scatter = (
        indices(2, 2, 7),
        indices(5, 5, 0, 1, 5, 3, 2, -1),
        indices(7, 0, 3, 1, 6, 5, 4, -1),
    )
    x, w = integers((6, 32), np.int8), integers((3, 10, 32), np.int8, seed=1)
    bias, residual = integers((3, 10), F32, seed=2), integers((8, 10), bfloat16, seed=3)
    scale, scale_x, row_scale = (
        integers((3, 10), F32, seed=4) / 4,
        np.arange(1, 7, dtype=F32),
        np.arange(8) / 2,
    )
    routed = {"gather": gather, "scatter": scatter, "row_scale": row_scale}
    weight = lib.prepare_weight(w, scale)
    y = lib.grouped_linear(
        x, weight, offsets, bias, activation="relu", residual=residual, scale_x=scale_x, **routed
    )
    expected = np.zeros((8, 10))
    for t, e in enumerate(experts_of(offsets)):
        token, matrix = x[gather[t]] * scale_x[gather[t]], w[e] * scale[e, :, np.newaxis]
        row = layer(token, matrix, bias[e], activation="relu", residual=residual[scatter[t]])
        expected[scatter[t]] = row_scale[t] * row
    assert_close(y, expected)


@pytest.mark.parametrize("offsets", [(1, 1, 4), (0, 0, 0), (0, 0, 6)])
def test_rows_past_the_last_offset_keep_their_values(lib, offsets):
    out = np.full((6, 10), 77, F32)
    assert lib.grouped_linear(X, W, indices(*offsets), out=out) is out
    expected = np.full((6, 10), 77.0)
    for t, e in enumerate(experts_of(offsets)):
        expected[t] = layer(X[t], W[e])
    assert_exact(out, expected)


def test_no_rows_and_no_experts(lib):
    assert lib.grouped_linear(X, W, indices(0, 0, 0), gather=indices()).shape == (0, 10)
    assert not lib.grouped_linear(X, W[:0], indices()).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offsets": indices(3, 2, 6)}, r"offsets\[1\] is 2, less than the 3 before it"),
        ({"offsets": indices(-1, 2, 6)}, r"offsets\[0\] is -1"),
        ({"offsets": indices(1, 2, 7)}, "offsets ends at 7, and there are only 6 rows"),
        ({"offsets": indices(0, 1, 2, 6)}, r"offsets must have shape \(3,\)"),
        ({"offsets": np.array([1, 2, 6])}, "offsets must be int32, not int64"),
        ({"offsets": None}, "offsets must be an array"),
        ({"gather": indices(0, 1, 2, 3, 4, 6)}, r"gather\[5\] is 6, and x has 6 rows"),
        ({"scatter": indices(0, -1, 2, 3, 4, 5)}, r"scatter\[1\] is -1"),
        ({"scatter": indices(0, 1, 2, 3, 4, 4)}, "scatter names row 4 more than once"),
        ({"row_scale": np.ones(5, F32)}, "row_scale must be one value for each of 6 rows"),
        ({"bias": np.ones(10, F32)}, r"bias must have shape \(3, 10\)"),
        ({"w": W[0]}, "one for each expert"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(lib, arguments, message):
    out = np.full((6, 10), 77, F32)
    with pytest.raises(subtile.SubtileError, match=message):
        lib.grouped_linear(**{"x": X, "w": W, "offsets": indices(1, 2, 6), "out": out} | arguments)
    assert (out == 77).all()


def test_linear_never_takes_a_grouped_kernel(lib):
    with pytest.raises(subtile.Unsupported, match="grouped"):
        lib.linear(X, W[0])


def test_on_a_gpu_the_host_reads_nothing_and_wild_indices_stay_within_the_arrays(hip, gpu):
    weight, out = gpu.prepare_weight(W), hip.array(np.full((6, 10), 77, F32))
    wild = {"gather": indices(4, 6, -1, 1 << 30, 0, 1), "scatter": indices(0, 1, 2, 3, 6, -5)}
    x, offsets, *routed = (hip.array(each) for each in (X, indices(2, 1 << 30, -3), *wild.values()))
    hip.forget_calls()
    gpu.grouped_linear(x, weight, offsets, out=out, **dict(zip(wild, routed, strict=True)))
    assert not {"uploads", "downloads", "hipStreamSynchronize"} & set(hip.counts)
    hip.StreamSynchronize(0)
    rows = [layer(X[row], W[expert]) for row, expert in ((4, 0), (5, 0), (5, 1), (5, 1))]
    assert_exact(view("out", out, 0).outline().view(F32), np.vstack([*rows, np.full((2, 10), 77)]))
