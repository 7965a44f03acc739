"""With `batch_invariant`, a row has the same bits in any company. The values are such that sums round."""

import ml_dtypes
import numpy as np
import pytest

import subtile
from subtile import Library, Unsupported
from tests.runtime.kernels import BF16, solution
from tests.support import build_library

FP8 = ml_dtypes.float8_e4m3fn
ROWS = [slice(0, 1), slice(77, 78), slice(3, 5), slice(20, 37), slice(1, 130)]
STREAMED = solution("bf16", "f32", tile=(32, 32, 64), stream_k=True)


def noise(shape, dtype, seed=0):
    random = np.random.default_rng(seed)
    return (random.standard_normal(shape) * 2.0 ** random.integers(-4, 4, shape)).astype(dtype)


def varies(compute):
    whole = compute(slice(None))
    assert np.isfinite(whole.astype(np.float32)).all() and whole.any()
    return any(compute(rows).tobytes() != whole[rows].tobytes() for rows in ROWS)


def gemm_varies(lib, k=1100):
    x, w = noise((200, k), BF16), noise((72, k), BF16, 1)
    return varies(lambda rows: lib.gemm(x[rows], w.T, out=np.empty((len(x[rows]), 72), np.float32)))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    kernels = [
        STREAMED,
        solution("bf16", "f32", tile=(16, 16, 128), waves_k=4),
        solution("bf16", "f32", tile=(64, 64, 64), waves=(2, 2)),
        solution("bf16", "f32", "TT", tile=(64, 64, 64), split_k=2),
        solution("fp8", "f32", tile=(16, 16, 512), waves_k=4, scale="scalar"),
        solution("fp8", "f32", tile=(32, 32, 128), scale="vector"),
    ]
    return build_library(tmp_path_factory.mktemp("built"), kernels)


def test_a_built_library(built):
    assert gemm_varies(Library.open(built, compute_units=4))
    assert not gemm_varies(Library.open(built, compute_units=4, batch_invariant=True))


def test_one_rows_scale_is_not_taken_for_a_scalar(built):
    x, w, scales = noise((200, 1024), FP8), noise((40, 1024), FP8, 1), abs(noise(200, np.float32))

    def layer(lib):
        out = np.empty((200, 40), np.float32)
        return lambda rows: lib.linear(x[rows], w, scale_x=scales[rows], out=out[rows].copy())

    def gemm(lib):
        return lambda rows: lib.gemm(x[rows], w.T, scale_a=scales[rows])

    for call in (layer, gemm):
        assert varies(call(Library.open(built)))
        assert not varies(call(Library.open(built, batch_invariant=True)))


def test_one_row_may_take_the_only_layout_that_fits(tmp_path):
    lib = Library.open(build_library(tmp_path, [solution("bf16", "f32", "NN")]), batch_invariant=True)
    x, w = noise((200, 300), BF16), noise((24, 300), BF16, 1)
    assert not varies(lambda rows: lib.gemm(np.asfortranarray(x[rows]), w.T))


def test_what_would_vary_is_refused(built):
    lib, x = Library.open(built, batch_invariant=True), noise((8, 64), BF16)
    with pytest.raises(Unsupported, match="rules out Stream-K"):
        lib.gemm(x, x.T, solution=STREAMED.name)
    with pytest.raises(Unsupported, match="no other kernel may"):
        lib.select(1 << 30, 1 << 30, 64, a="bf16")


def test_on_demand():
    lib = Library.open(target="gfx950", batch_invariant=True)
    assert not gemm_varies(lib)
    assert {lib.select(m, n, 4096, a="bf16", d="f32") for m in (1, 9999) for n in (1, 9999)} == {
        *lib.solutions
    }


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_every_call_on_demand(target):
    lib = Library.open(target=target, batch_invariant=True)
    for k in (1024, 333):  # the second has rows at odd addresses, and a tail
        x, w, bias = noise((200, k), np.float16), noise((72, k), np.float16, 1), noise(72, np.float32)
        out = np.empty((200, 72), np.float32)
        assert not varies(lambda rows: lib.gemm(x[rows], w.T, out=out[rows].copy()))  # noqa: B023
    x, w = noise((200, 520), np.float32), noise((2, 72, 520), np.float32, 1)
    assert not varies(lambda rows: lib.linear(x[rows], w[0], bias, activation="gelu"))
    assert not varies(lambda rows: lib.gemm(x[rows], w[0].T.copy()))
    assert not varies(lambda rows: lib.gemm(x[rows].reshape(-1, 1, 520), w[0].T)[:, 0])

    def experts(rows):
        numbers = np.arange(200)[rows]
        return lib.grouped_linear(x[rows], w, np.array([(numbers < 30).sum(), len(numbers)], np.int32))

    assert not varies(experts)
    x = noise((200, 1024), BF16)
    packed = lib.prepare_weight(*subtile.quantize_mx(noise((72, 1024), np.float32), "mxfp4"))
    assert not varies(lambda rows: lib.linear(x[rows], packed))
