"""Batches of pointers, and rocBLAS's ABI."""

import numpy as np
import pytest

import subtile
from subtile.cli import main
from subtile.emulator import Fault
from subtile.geometry import Infeasible, plan
from subtile.runtime.call import Call, Tensor, launches
from subtile.runtime.emulated import EmulatedDevice
from tests.kernels import code_object_of, solution, verdict_of

POINTERS = {"pointer_array": True}


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("gfx942 f16 f16 NT 32x32x16 1x1", {"abi": "rocblas", **POINTERS}),
        ("gfx1201 f64 f64 TN 16x16x4 2x1", {"abi": "rocblas"}),
        ("gfx1100 bf16 f32 TN 16x16x16 1x1", POINTERS),
        *(
            pytest.param(f"{target} {types} {layout} 32x32x32 1x2", keys, marks=pytest.mark.slow)
            for target, types, layout, keys in (
                ("gfx90a", "i8 i32", "TT", {"abi": "rocblas", **POINTERS}),
                ("gfx1100", "f64 f64", "NN", {"abi": "rocblas", **POINTERS}),
                ("gfx1201", "f16 f16", "NN", {"abi": "rocblas"}),
                ("gfx950", "bf16 bf16", "TN", {"split_k": 2, "bias": "any", **POINTERS}),
                ("gfx950", "f32 f32", "NT", {"stream_k": True, "residual": True, **POINTERS}),
                ("gfx1201", "f16 f16", "TN", {"gate": True, "activation": "silu", **POINTERS}),
                ("gfx942", "f16 f32", "TN", {"read_a": "direct", "waves_k": 2, **POINTERS}),
            )
        ),
    ],
)
def test_kernels_verify(text, keys):
    verdict = verdict_of(solution(text, **keys))
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("text", "keys", "rule"),
    [
        ("gfx950 mxfp8 f32 TN 32x32x128 1x1", POINTERS, "strided batch"),
        ("gfx950 f16 f16 TN 32x32x32 1x1", {"grouped": "experts", **POINTERS}, "`pointer_array`"),
        ("gfx950 f16 f16 TN 32x32x32 1x1", {"abi": "rocblas", "bias": "f16"}, "cannot ask for `bias: f16`"),
        ("gfx950 f16 f16 TN 32x32x32 1x1", {"abi": "rocblas", "split_k": 2}, "no counters"),
        ("gfx950 fp8 f16 TN 32x32x128 1x1", {"abi": "rocblas"}, "no GEMM of these types"),
    ],
)
def test_what_cannot_go_with_them_is_refused(text, keys, rule):
    with pytest.raises(Infeasible, match=rule):
        plan(solution(text, **keys))


@pytest.mark.parametrize(("batch", "ld_c", "beta"), [(1, 1 << 29, 1), (1 << 26, 1, 0), (1, 1 << 29, 0)])
def test_a_kernel_traps_beyond_the_limits_that_rocblas_cannot_check(batch, ld_c, beta):
    kernel = solution("gfx942 f32 f32 TN 16x16x16 1x1", abi="rocblas")
    info, d = plan(kernel).info, np.ones(1, np.float32)
    tensors = {"c": Tensor(d, ld_c), "d": Tensor(d, 1)}
    [launch] = launches(info, Call(1, 1, 0, 1, 0, beta, tensors))
    launch.arguments[-2] = batch.to_bytes(4, "little")
    if (batch, beta) == (1, 0):
        EmulatedDevice().run(code_object_of(kernel), [launch], d)
    else:
        with pytest.raises(Fault, match="traps"):
            EmulatedDevice().run(code_object_of(kernel), [launch], d)
    assert d[0] == (batch > 1 or beta)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    project = tmp_path_factory.mktemp("pointers")
    (project / "specs").mkdir()
    entry = "{a: f32, d: f32, layout: [TN, NN], tile: 16x16x16, waves: 1x1, pointer_array: true}"
    (project / "specs/k.yaml").write_text(f"targets: [gfx942]\nsolutions: [{entry}]")
    assert main(["build", "-C", str(project), "-j1"]) == 0
    return subtile.Library.open(project / "out/lib")


def matrices(*shape, order="C"):
    draw = np.random.default_rng(sum(shape))
    return [np.array(draw.integers(-4, 5, shape), np.float32, order=order) for _ in range(3)]


@pytest.mark.parametrize("order", "CF")
def test_a_batch_of_lists_is_computed_in_place_or_anew(library, order):
    a, b, c = matrices(19, 21, order=order), matrices(21, 5, order=order), matrices(19, 5, order=order)
    b[2] = b[0]
    wanted = [2 * x @ y - z for x, y, z in zip(a, b, c, strict=True)]
    np.testing.assert_array_equal(library.gemm_batched(a, b, c, 2, -1), wanted)
    assert library.gemm_batched(a, b, c, 2, -1, out=c)[1] is c[1]
    np.testing.assert_array_equal(c, wanted)
    assert library.gemm_batched([], []) == []


def test_results_may_interleave(library):
    a, b, heads = matrices(4, 6), matrices(6, 5), np.zeros((4, 3, 5), np.float32)
    library.gemm_batched(a, b, out=list(heads.swapaxes(0, 1)))
    np.testing.assert_array_equal(heads.swapaxes(0, 1), np.matmul(a, b))


def test_mistaken_lists_are_refused(library):
    a, out = matrices(4, 4), matrices(4, 4)
    for arguments, message in (
        ({"b": a[:2]}, "equally many"),
        ({"b": np.array(a)}, "must be lists"),
        ({"b": [*a[:2], a[2].T]}, r"b\[2\] differs from b\[0\]"),
        ({"b": [x[0] for x in a]}, "must be a matrix"),
        ({"b": a, "out": [*out[:2], out[0]]}, r"out\[0\] overlaps out\[2\]"),
        ({"b": a, "out": [*out[:2], a[0]]}, r"a\[0\] overlaps out\[2\]"),
        ({"b": a, "c": out[::-1], "beta": 1, "out": out}, "overlaps"),
    ):
        with pytest.raises(ValueError, match=message):
            library.gemm_batched(a, **arguments)
    with pytest.raises(subtile.Unsupported, match="pointer_array: false"):
        library.gemm(a[0], a[1])
