"""`gelu_erf` and `relu2`, judged by PyTorch. hipBLASLt lacks them, and so does `activation: any`."""

import numpy as np
import pytest

import subtile
from subtile.geometry import Infeasible, plan
from tests.c_runtime.binding import UNSUPPORTED, Failure, call_of
from tests.kernels import solution, verdict_of
from tests.runtime.test_numerics import F32_MAX, through_epilogue
from tests.support import build_library

torch = pytest.importorskip("torch")
functional = torch.nn.functional

FUNCTIONS = {"gelu_erf": functional.gelu, "relu2": lambda x: torch.relu(x) ** 2}
SMALL = "gfx950 f32 f32 TN 32x32x16 2x1"
each_activation = pytest.mark.parametrize("activation", FUNCTIONS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    kernels = [
        solution(SMALL, activation=x, gate=gate, bias="f32") for x in FUNCTIONS for gate in (False, True)
    ]
    others = [solution(SMALL.replace("f32 f32", "f16 f32"), activation="any")]
    return build_library(tmp_path_factory.mktemp("activations"), kernels + others)


@each_activation
def test_values_over_the_whole_range(folder, activation):
    magnitudes = np.geomspace(1e-18, 1e19, 1024)
    x = np.concatenate([np.linspace(-9, 9, 8192), magnitudes, -magnitudes]).astype(np.float32).astype(float)
    lib, expected = subtile.Library.open(folder), FUNCTIONS[activation](torch.tensor(x)).numpy()
    error = np.abs(through_epilogue(lib, None, x, activation=activation) - expected)
    assert (error <= 2.0**-22 * np.abs(x if activation == "gelu_erf" else expected)).all()
    specials = [np.inf, -np.inf, -F32_MAX, np.nan, -np.nan, 0]
    found = through_epilogue(lib, None, specials, activation=activation)
    np.testing.assert_array_equal(found, [np.inf, 0, 0, np.nan, np.nan, 0])


@each_activation
@pytest.mark.parametrize("option", ["activation", "gate"])
def test_linear_and_its_derivatives(folder, activation, option):
    draw = torch.Generator().manual_seed(0)
    given = [torch.randn(shape, generator=draw, requires_grad=True) for shape in ((5, 16), (24, 16), (24,))]
    y = functional.linear(*given)
    expected = (
        FUNCTIONS[activation](y) if option == "activation" else FUNCTIONS[activation](y[:, :12]) * y[:, 12:]
    )
    found = subtile.Library.open(folder).linear(*given, **{option: activation})
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    gradients = (torch.autograd.grad(each.sum(), given) for each in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@each_activation
def test_neither_runtime_asks_a_kernel_with_any(folder, runtime, activation):
    a = np.ones((8, 8), np.float16)
    with pytest.raises(subtile.Unsupported, match=f"activation: {activation}"):
        subtile.Library.open(folder).gemm(a, a.T, out=np.empty((8, 8), "f4", "F"), activation=activation)
    with runtime.opened(folder) as library:
        words = f"d=f32 layout=TN activation={activation}"
        with pytest.raises(Failure, match="`activation` must be") as failure:
            runtime.gemm(library, f"a=f16 b=f16 {words}")
        assert failure.value.status == UNSUPPORTED
        [launch] = runtime.launch(runtime.gemm(library, f"a=f32 b=f32 {words}"), call_of(8, 8, 8))
    assert activation in launch.kernel
    assert any(launch.arguments[-4:]), "a code of 0 would switch it off"


@each_activation
def test_hipblaslt_never_gets_one(activation):
    assert not plan(solution(SMALL, activation=activation)).info.serves_hipblaslt
    with pytest.raises(Infeasible, match=f"hipBLASLt cannot ask for `activation: {activation}`"):
        plan(solution(SMALL, activation=activation, abi="hipblaslt"))


@each_activation
@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ("gfx942", {}),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in {
                "gfx90a": {"gate": True},
                "gfx950": {"split_k": 2, "bias": "any"},
                "gfx1100": {"stream_k": True, "aux": "f16"},
                "gfx1201": {"grouped": "experts", "gate": True},
            }.items()
        ),
    ],
)
def test_it_verifies(target, keys, activation):
    verdict = verdict_of(solution(f"{target} bf16 f32 TN 32x16x32 1x1", activation=activation, **keys))
    assert verdict.passed, verdict.message
