"""The error bounds that docs/verification.md states, and special values."""

import random

import numpy as np
import pytest

import subtile
from subtile.contract.epilogue import Epilogue
from subtile.geometry import Infeasible, plan
from tests.runtime.kernels import NAMES, dtype_of, solution
from tests.support import build_library

F32_MAX = np.finfo(np.float32).max


def random_solutions(count):
    draw, found = random.Random(count), set()
    while len(found) < count:
        waves = draw.choice([(1, 1), (2, 2), (1, 4), (2, 1)])
        tile = (*(16 * side * draw.randint(1, 3) for side in waves), draw.choice([32, 64, 96]))
        a, layout = draw.choice(["bf16", "f16"]), draw.choice(["TN", "NN", "NT", "TT"])
        target = draw.choice(["gfx942", "gfx950"])
        candidate = solution(a, draw.choice([a, "f32"]), layout, tile, waves, target=target)
        try:
            found.add(plan(candidate).info.solution)
        except Infeasible:
            continue
    return sorted(found, key=repr)


@pytest.mark.parametrize("count", [6, pytest.param(80, marks=pytest.mark.slow)])
def test_random_values_stay_within_the_bound_for_random_tiles_and_sizes(tmp_path, count):
    solutions = random_solutions(count)
    folder, rng = build_library(tmp_path, solutions), np.random.default_rng(count)
    for kernel in solutions:
        m, n, k = (int(rng.integers(1, 3 * side)) for side in kernel.tuning.tile)
        a = rng.standard_normal((m, k)).astype(
            dtype_of(kernel.problem.a), "C" if kernel.problem.layout[0] == "T" else "F"
        )
        b = rng.standard_normal((k, n)).astype(
            dtype_of(kernel.problem.b), "F" if kernel.problem.layout[1] == "N" else "C"
        )
        c = rng.standard_normal((m, n)).astype(dtype_of(kernel.problem.d), "F")
        d = subtile.Library.open(folder, kernel.target).gemm(a, b, c, 0.75, -1.25, solution=kernel.name)

        a, b, c = (x.astype(float) for x in (a, b, c))
        exact = 0.75 * a @ b - 1.25 * c
        summing = (k + 8) * 2.0**-23 * (0.75 * np.abs(a) @ np.abs(b) + 1.25 * np.abs(c))
        storing = {"f32": 0, "bf16": 2.0**-8, "f16": 2.0**-11}[kernel.problem.d] * (
            np.abs(exact) + summing
        ) + 2.0**-25
        assert (np.abs(d.astype(float) - exact) <= summing + storing).all(), (kernel.name, m, n, k)


def through_epilogue(lib, name, values, dtype=np.float32, **options):
    """With K = 0 and beta = 1, the epilogue sees exactly the values of C."""
    c = np.asfortranarray(np.asarray(values).astype(dtype).reshape(-1, 32 if len(values) % 32 == 0 else 1))
    a, b = np.zeros((c.shape[0], 0), dtype), np.zeros((0, c.shape[1]), dtype)
    return lib.gemm(a, b, c, beta=1, solution=name, **options).ravel()


def textbook(activation, x):
    if activation == "gelu":
        return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + np.tanh(x / 2))


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_activation_error_is_under_a_millionth_of_its_argument(lib, activation):
    magnitudes = np.geomspace(1e-30, F32_MAX, 2048)
    x = np.concatenate([np.linspace(-20, 20, 8192), magnitudes, -magnitudes]).astype(np.float32).astype(float)
    found = through_epilogue(lib, NAMES[activation], x, activation=activation)
    assert (np.abs(found - textbook(activation, x)) <= 2.0**-20 * np.abs(x)).all()


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_activations_at_large_magnitudes_infinities_and_nan(lib, activation):
    x = np.array(
        [200, 1e13, 1e20, F32_MAX, np.inf, -200, -1e13, -1e20, -F32_MAX, -np.inf, np.nan, 0], np.float32
    )
    found = through_epilogue(lib, NAMES[activation], x, activation=activation)
    np.testing.assert_array_equal(found, np.where(x < 0, 0, x))


def test_relu_keeps_nan_and_infinity(lib):
    found = through_epilogue(
        lib, NAMES["relu"], [np.nan, np.inf, -np.inf, -2, 2], np.float16, activation="relu"
    )
    np.testing.assert_array_equal(found, [np.nan, np.inf, 0, 0, 2])


@pytest.mark.parametrize(
    ("key", "element", "largest"), [("fp8", "fp8", 448), ("bf8 out", "fp8", 57344), ("fnuz", "fp8_fnuz", 240)]
)
def test_fp8_output_saturates_and_keeps_nan(lib, lib942, key, element, largest):
    library = lib942 if key == "fnuz" else lib
    a = np.array([[1], [-1], [np.nan], [0.5], [128], [-128]], np.float32).astype(dtype_of(element))
    b = np.ones((1, 1), np.float32).astype(dtype_of(element))
    for alpha, half in ((largest * 1.25, None), (1e38, largest)):  # the second overflows f32 too
        found = library.gemm(a, b, alpha=alpha, solution=NAMES[key]).astype(float).ravel()
        np.testing.assert_array_equal(found[[0, 1, 2, 4, 5]], [largest, -largest, np.nan, largest, -largest])
        assert found[3] == half if half else largest / 2 < found[3] < largest


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_bytes_of_mx_scales_are_never_taken_for_numbers(lib, dtype):
    a, codes = np.ones((2, 32), dtype_of("fp8")), np.full((2, 1), 127, dtype)
    for scales in ({"scale_a": codes, "scale_b": codes.T}, {"scale_b": dtype(127)}):
        with pytest.raises(ValueError, match=f"is {np.dtype(dtype)}.*view it as float8_e8m0fnu"):
            lib.gemm(a, a.T, **scales)


@pytest.mark.parametrize(
    ("k", "alpha", "scale"), [(8, 0, np.nan), (8, 1e-60, np.inf), (0, np.inf, 1), (0, 1, np.nan)]
)
def test_without_a_product_the_result_is_beta_c_whatever_the_factors(lib, k, alpha, scale):
    a, c = np.ones((2, k), np.int8), np.full((2, 2), 3, np.float32)
    assert (lib.gemm(a, a.T, c, alpha, 2, scale_a=scale) == 6).all()


@pytest.mark.parametrize("key", ["i8 scaled", "i8 scalar"])
@pytest.mark.parametrize(
    ("alpha", "scale_a", "scale_b"),
    [(1e30, 1e30, 1e-30), (1e30, 1e-30, 1e30), (1e10, 1e-36, 1e32), (1e-30, 1e-30, 1e30)],
)
def test_factors_overflow_only_if_their_product_does(lib, key, alpha, scale_a, scale_b):
    a = np.ones((2, 32), np.int8)
    found = lib.gemm(a, a.T, alpha=alpha, scale_a=scale_a, scale_b=scale_b, solution=NAMES[key])
    np.testing.assert_allclose(found, 32 * alpha * scale_a * scale_b, rtol=1e-6)


def test_a_kernel_with_a_fixed_activation_applies_it_for_a_code_that_it_does_not_know(lib, monkeypatch):
    monkeypatch.setattr(Epilogue, "codes", lambda _: {"activation": 1})
    assert through_epilogue(lib, NAMES["relu"], [-2, 2], np.float16).tolist() == [0, 2]
