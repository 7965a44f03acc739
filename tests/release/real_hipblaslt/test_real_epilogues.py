"""hipBLASLt's cache gives a kernel that it chose for one activation and bias type every other one too."""

from itertools import cycle, permutations

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.release.real_hipblaslt.matmul import multiply
from tests.release.real_hipblaslt.test_real_export import exported, problem, product

pytestmark = pytest.mark.slow

SPEC = """
targets: [gfx942]
defaults: {a: bf16, d: f32, layout: TN, tile: 32x32x32, waves: 1x1}
solutions:
  - {bias: [f32, bf16, f16], activation: [relu, gelu, silu, clamp]}
  - {layout: NN, bias: any, activation: any}
  - {layout: TT, bias: any, bias_axis: any, activation: any}
  - {a: i8, d: i32, activation: relu}
"""
FUNCTIONS = {
    "relu": lambda x: x.clip(0, None),
    "gelu": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "clamp": lambda x: x.clip(-2, 3),
}
BIASES = (np.float32, bfloat16, np.float16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("project"), SPEC)


@pytest.mark.parametrize("layout", ["TN", "NN", "TT"])
def test_every_order_of_two_activations_and_two_bias_types_is_right(hipblaslt, folder, layout):
    orders = [(kinds, biases) for kinds in permutations(FUNCTIONS, 2) for biases in permutations(BIASES, 2)]
    problems = []
    for m, (kinds, biases) in enumerate(orders, 5):  # a size for each order, so that each starts uncached
        for kind, dtype in zip(kinds, biases, strict=True):
            keys = {"bias": np.linspace(-2, 2, m).astype(dtype), "activation": kind, "clamp": (-2, 3)}
            problems.append(problem(layout=layout, size=(m, 7, 16), d=np.float32, **keys))
    results = multiply(hipblaslt, "gfx942", folder, problems, {"TENSILE_DB": "0x1000"})
    for asked, result in zip(problems, results, strict=True):
        expected = FUNCTIONS[asked.activation](product(asked) + asked.bias.astype(np.float64)[:, None])
        np.testing.assert_allclose(result.d, expected, atol=2e-5)
    indices = [result.index for result in results]
    assert indices[::2] == indices[1::2], "the second request of each order got the first one's kernel"


def test_an_integer_kernel_for_relu_clamps_when_the_cache_asks_it_to(hipblaslt, folder):
    problems = [problem(np.int8, d=np.int32, activation=kind, clamp=(-2, 3)) for kind in ("relu", "clamp")]
    for asked, result in zip(problems, multiply(hipblaslt, "gfx942", folder, problems), strict=True):
        np.testing.assert_array_equal(result.d, FUNCTIONS[asked.activation](product(asked)))


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1201"])
@pytest.mark.judge
def test_the_bias_gradient_of_d_is_right_with_each_kernel_that_sums_it(hipblaslt, tmp_path, target):
    keys = "activation: gelu, aux: f32, gradient: true, bias: any, bias_gradient: d"
    kernel = f"{{a: bf16, d: f32, layout: TN, tile: 32x32x16, waves: 1x1, {keys}}}"
    own = exported(tmp_path, f"targets: {target}\nsolutions: [{kernel}]")
    problems = []
    for n, dtype in zip([1, *range(2, 33, 2), 7, 300, 8192], cycle(BIASES), strict=False):
        m = 131 if n > 1 else 300  # more than one workgroup's rows
        aux = np.asfortranarray(np.random.default_rng(n).choice([-20, 0, 20], (m, n)), np.float32)
        problems.append(problem(size=(m, n, 16), d=np.float32, aux=aux, bias=np.full(m, 77, dtype)))
    results = multiply(hipblaslt, target, own, problems, {"TENSILE_DB": "0x1000"})
    for asked, result in zip(problems, results, strict=True):
        expected = product(asked) * (np.sign(asked.aux) + 1) / 2  # the derivative is 0, 1/2 and 1 there
        np.testing.assert_array_equal(result.d, expected)
        np.testing.assert_array_equal(result.bias, expected.sum(axis=1).astype(asked.bias.dtype))
    assert len({result.launches[-1]["kernel"].partition("_MT")[2] for result in results}) == 18
