"""The epilogue's options from Python, judged by PyTorch."""

import numpy as np
import pytest

import subtile
from subtile.contract.operations.activation import LATER_ACTIVATION_CODES
from subtile.runtime import epilogue_request
from tests.runtime.kernels import integers, operands, product, solution
from tests.support import build_library

torch = pytest.importorskip("torch")
functional = torch.nn.functional

M, N, K = 37, 21, 24
SMALL = {"tile": (32, 32, 16), "waves": (2, 1)}
ANYTHING = {"bias": "any", "bias_axis": "any", "activation": "any", "scale": "any", "residual": True}
FUNCTIONS = {
    "relu": torch.relu,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    ("clamp", -1, 2.5): lambda x: x.clamp(-1, 2.5),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    kernels = [
        solution("f32", "f32", **SMALL, **ANYTHING),
        solution("f32", "f32", **SMALL, **ANYTHING, gate=True, split_k=2),
        solution(
            "f32",
            "f32",
            **SMALL,
            bias="f32",
            activation="any",
            scale_cd=True,
            alpha_vector=True,
            aux="f32",
            amax=True,
        ),
        solution(
            "f32", "f32", **SMALL, activation="any", aux="f32", gradient=True, bias="any", bias_gradient="d"
        ),
        *(solution("f32", "f32", **SMALL, bias="f32", bias_gradient=source) for source in "ab"),
    ]
    return build_library(tmp_path_factory.mktemp("epilogues"), kernels)


@pytest.fixture(scope="module")
def lib(folder):
    return subtile.Library.open(folder)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def assert_close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected.detach().numpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("activation", FUNCTIONS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_one_kernel_has_every_activation_and_bias_type(lib, activation, dtype):
    a, b, bias = normal(M, K), normal(N, K).T, normal(M).to(dtype)
    assert_close(
        lib.gemm(a, b, bias=bias, activation=activation), FUNCTIONS[activation](a @ b + bias[:, None])
    )


@pytest.mark.parametrize(
    ("code", "function"),
    [
        (LATER_ACTIVATION_CODES["silu"], "silu"),
        (LATER_ACTIVATION_CODES["clamp"], ("clamp", -1, 2.5)),
        (7, None),
    ],
)
def test_a_later_releases_code_means_the_same_and_an_unknown_one_gives_nan(lib, monkeypatch, code, function):
    monkeypatch.setattr(epilogue_request.Epilogue, "codes", lambda _: {"activation": code})
    a, b = normal(M, K), normal(N, K).T
    found = lib.gemm(a, b, activation=("clamp", -1, 2.5))
    assert_close(found, FUNCTIONS[function](a @ b) if function else a @ b * torch.nan)


def test_everything_in_hipblaslts_order(lib):
    a, b, c, bias, alphas = normal(M, K), normal(N, K).T, normal(N, M).T, normal(M), normal(M, seed=1)
    aux, amax = np.empty((M, N), np.float32), np.zeros(1, np.float32)
    options = {"scale_c": 0.25, "scale_d": 3, "alpha_vector": alphas, "aux": aux, "amax": amax}
    found = lib.gemm(a, b, c, 0.5, 2, bias=bias, activation="gelu", **options)
    before = 0.5 * alphas[:, None] * (a @ b) + 2 * 0.25 * c + bias[:, None]
    assert_close(aux, before)
    assert_close(amax[0], FUNCTIONS["gelu"](before).abs().max())
    assert_close(found, 3 * FUNCTIONS["gelu"](before))


@pytest.mark.parametrize("activation", ["gelu", "relu"])
def test_gradients_agree_with_autograd(lib, activation):
    """Two layers, with tokens along N: the backward pass from the second's output to the first's bias."""
    x, first, second, upstream = normal(K, N), normal(M, K), normal(K, M, seed=1), normal(K, N, seed=2)
    bias = normal(M).requires_grad_()
    before = first @ x + bias[:, None]
    before.retain_grad()
    (second @ FUNCTIONS[activation](before)).backward(upstream)

    aux, sums = np.empty((M, N), np.float32, "F"), np.empty(M, np.float32)
    lib.gemm(first, x.T.contiguous().T, bias=bias, activation=activation, aux=aux)
    inputs = second.T.contiguous(), upstream.T.contiguous().T
    assert_close(lib.gemm(*inputs, gradient=activation, aux=aux, bias_gradient=("d", sums)), before.grad)
    assert_close(sums, bias.grad)


@pytest.mark.parametrize("source", "ab")
@pytest.mark.parametrize("order", "CF")
def test_a_weights_gradient_comes_with_its_biases(lib, source, order):
    layer, x, upstream = torch.nn.Linear(N, M), normal(300, N), normal(300, M)
    layer(x).backward(upstream)
    a, b = (upstream, x) if source == "a" else (x, upstream)
    sums, out = np.empty(M, np.float32), np.empty((a.shape[1], b.shape[1]), np.float32, order)
    lib.gemm(a.T.contiguous(), b.T.contiguous().T, out=out, bias_gradient=(source, sums))
    assert_close(out if source == "a" else out.T, layer.weight.grad)
    assert_close(sums, layer.bias.grad)


@pytest.mark.parametrize("gate", ["silu", "gelu"])
def test_a_gate_halves_the_rows_and_a_residual_follows_it(lib, gate):
    w, x, bias, scales, residual = (
        normal(2 * M, K),
        normal(N, K),
        normal(2 * M),
        normal(2 * M, seed=1),
        normal(N, M),
    )
    first, second = functional.linear(x, w * scales[:, None], bias).chunk(2, dim=1)
    expected, out = FUNCTIONS[gate](first) * second + residual, residual.T
    lib.gemm(w, x.T, out=out, bias=bias, scale_a=scales, gate=gate, residual=out)
    assert_close(residual, expected)


@pytest.mark.parametrize("axis", "mn")
def test_a_row_major_result_with_a_bias_needs_no_copy_on_a_gpu(use_gpu, folder, axis):
    gpu = use_gpu("gfx950")
    lib, (a, b) = subtile.Library.open(folder, device="hip"), operands(M, N, K, np.float32)
    bias, out = integers((M if axis == "m" else N,), np.float16), gpu.array(np.zeros((M, N), np.float32))
    lib.gemm(gpu.array(a), gpu.array(b), out=out, bias=gpu.array(bias), bias_axis=axis)
    gpu.DeviceSynchronize()
    expected = product(a, b) + (bias[:, None] if axis == "m" else bias).astype(float)
    np.testing.assert_array_equal(out.contents, expected)


OUT, ONE = np.zeros((M, N), np.float32, "F"), np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "relu", "gradient": "relu"}, "give one of them"),
        ({"gradient": "relu"}, "needs aux"),
        ({"activation": ("clamp", 2, 1)}, "in order"),
        ({"gate": "silu"}, "even number of rows"),
        ({"aux": OUT}, "out and aux overlap"),
        ({"aux": OUT[:5]}, r"aux is \(5, 21\)"),
        ({"amax": np.zeros(2, np.float32)}, "an array of one value"),
        ({"amax": ONE, "scale_d": OUT[:2, 0]}, "scale_d must be one value"),
        ({"bias": ONE.repeat(M), "bias_gradient": ("a", ONE.repeat(M))}, "give one of them"),
        ({"bias_gradient": ("b", ONE.repeat(M))}, "lies along N"),
        ({"bias": ONE.repeat(M), "bias_axis": "n"}, "lies along N"),
        ({"alpha_vector": 2.0}, r"shape must be \(37,\)"),
        ({"arguments": {"cap": 1}}, "name one with"),
    ],
)
def test_options_that_contradict_each_other_write_nothing(lib, options, message):
    with pytest.raises(ValueError, match=message):
        lib.gemm(*operands(M, N, K, np.float32), out=OUT, **options)
    assert not OUT.any()
    assert not ONE.any()


def test_an_integer_result_takes_whole_factors_and_bounds_and_no_smooth_activation(tmp_path):
    kernel = solution("i8", "i32", tile=(32, 32, 64), waves=(2, 1), activation="any", alpha_vector=True)
    lib, (a, b) = subtile.Library.open(build_library(tmp_path, [kernel])), operands(M, N, K, np.int8)
    factors = np.arange(M, dtype=np.float32) - 9
    result = lib.gemm(a, b, alpha_vector=factors, activation=("clamp", -40, 7))
    np.testing.assert_array_equal(result, (product(a, b) * factors[:, None]).clip(-40, 7))
    for options in ({"activation": "gelu"}, {"activation": ("clamp", 0, 0.5)}, {"alpha_vector": factors / 2}):
        with pytest.raises(subtile.Unsupported, match="D is an integer"):
            lib.gemm(a, b, **options)
