"""`linear` on the emulated GPU, whose work waits in its stream."""

import gc

import numpy as np
import pytest

import subtile
from subtile.runtime.linear.request import LinearRequest
from subtile.runtime.views import view
from tests.runtime.emulated_gpu import GpuArray
from tests.runtime.kernels import assert_exact, integers
from tests.runtime.linear.layers import NAMES, layer

F16 = np.float16
THROUGH_THE_HOST = {"uploads", "downloads", "hipStreamSynchronize", "hipFree"}


def contents(array, stream=0):
    found = view("y", array, stream)
    return found.outline().view(found.dtype)


def test_nothing_passes_through_the_host_and_the_result_is_freed_with_its_last_reference(hip, gpu):
    x, w, bias = integers((2, 3, 24), F16), integers((24, 24), F16, seed=1), integers((24,), F16)
    weight, on_gpu = gpu.prepare_weight(w), [hip.array(each) for each in (x, bias)]
    first, second = (hip.new("StreamCreateWithFlags", 1) for _ in range(2))
    before = hip.leaked_bytes
    hip.forget_calls()
    y = gpu.linear(on_gpu[0], weight, on_gpu[1], residual=on_gpu[0], stream=first)
    z = gpu.linear(y, weight, stream=second)
    assert not THROUGH_THE_HOST & set(hip.counts)
    hip.StreamSynchronize(second)
    assert_exact(contents(z, second), layer(layer(x, w, bias, residual=x), w))
    del y, z
    gc.collect()
    gpu.release_memory()
    assert hip.leaked_bytes == before


@pytest.mark.parametrize(
    ("of_w", "of_x", "d"), [(1, 5, F16), (9, 1, F16), (9, 5, F16), (1, 1, F16), (1, 1, np.float32)]
)
def test_one_scale_against_a_vector(hip, gpu, of_w, of_x, d):
    x, w = integers((5, 32), np.int8), integers((9, 32), np.int8, seed=1)
    scale, scale_x = (np.arange(2, size + 2, dtype=np.float32) for size in (of_w, of_x))
    expected = layer(x * scale_x[:, np.newaxis], w * scale[:, np.newaxis])
    weight, x, scale_x = gpu.prepare_weight(hip.array(w), hip.array(scale)), hip.array(x), hip.array(scale_x)
    results = [gpu.linear(x, weight, scale_x=scale_x)]
    out = hip.array(np.zeros((5, 9), d))
    if d == F16 and 1 in (of_w, of_x):  # the only such kernel would read a vector of them
        with pytest.raises(subtile.Unsupported, match="`scale: any`"):
            gpu.linear(x, weight, scale_x=scale_x, out=out)
    else:
        results.append(gpu.linear(x, weight, scale_x=scale_x, out=out))
    assert not THROUGH_THE_HOST & set(hip.counts)
    hip.DeviceSynchronize()
    for result in results:
        assert_exact(contents(result), expected)


def test_out_may_lie_between_the_rows_of_x_and_not_on_them(hip, gpu):
    both, w = hip.array(integers((5, 32), F16)).contents, integers((16, 16), F16)
    x, weight = GpuArray(both[:, :16]), gpu.prepare_weight(w)
    gpu.linear(x, weight, out=GpuArray(both[:, 16:]))
    with pytest.raises(ValueError, match="out overlaps x"):
        gpu.linear(x, weight, out=GpuArray(both[:, 8:24]))
    with pytest.raises(subtile.Unsupported, match="x is on the GPU with strides"):
        gpu.linear(GpuArray(both[:, ::2]), weight)
    hip.DeviceSynchronize()
    assert_exact(both[:, 16:], layer(x.contents, w))


def test_host_arrays_are_copied_and_the_emulator_refuses_gpu_arrays(hip, gpu, lib):
    x, w = integers((5, 200), F16), integers((9, 200), F16)
    assert_exact(gpu.linear(x, w, solution=NAMES["f16 split"]), layer(x, w))
    assert not hip.leaked_bytes
    with pytest.raises(ValueError, match='need device="hip"'):
        lib.linear(hip.array(x), w)


def test_a_weight_is_prepared_from_the_gpu_and_out_must_not_overlap_it(hip, gpu):
    w = hip.array(integers((16, 16), F16))
    weight, x = gpu.prepare_weight(w), hip.array(integers((16, 16), F16, seed=1))
    gpu.linear(x, weight, out=hip.array(np.zeros((16, 16), F16)))
    with pytest.raises(ValueError, match="out overlaps w"):
        gpu.linear(x, weight, out=w)


@pytest.fixture
def full_calls(monkeypatch):
    """Those that found no cached plan."""
    calls, call = [], LinearRequest.call
    monkeypatch.setattr(LinearRequest, "call", lambda *x: calls.append(x) or call(*x))
    return calls


@pytest.mark.parametrize("kernel", ["f16", "f16 split", "f16 stream-K"])
@pytest.mark.parametrize("prepared", [False, True])
def test_a_repeated_call_reuses_the_plan_with_its_own_arrays(hip, gpu, full_calls, kernel, prepared):
    results = []
    for seed in range(3):
        x, w = integers((5, 200), F16, seed=seed), integers((9, 200), F16, seed=seed)
        weight = gpu.prepare_weight(w) if prepared else hip.array(w)
        results.append((gpu.linear(hip.array(x), weight, solution=NAMES[kernel]), layer(x, w), weight))
    hip.DeviceSynchronize()
    assert len(full_calls) == 1
    for y, expected, _ in results:
        assert_exact(contents(y), expected)


def test_a_tiled_kernel_gets_one_copy_of_each_weight(hip, gpu, full_calls):
    x, first, second = (integers((40, 72), F16, seed=seed) for seed in range(3))
    weights = [(gpu.prepare_weight(w), w) for w in (first, second)]
    for weight, w in weights * 2:
        y = gpu.linear(hip.array(x), weight, solution=NAMES["f16 tiled"])
        hip.DeviceSynchronize()
        assert_exact(contents(y), layer(x, w))
    assert (hip.counts["uploads"], len(full_calls)) == (4, 3)


def test_a_tiled_kernel_sees_a_change_to_a_shared_weight(hip, gpu):
    x, w = integers((5, 72), F16), hip.array(integers((40, 72), F16))
    weight = gpu.prepare_weight(w, tiled=True)
    for seed in range(3):
        w.contents[...] = integers((40, 72), F16, seed=seed)
        y = gpu.linear(hip.array(x), weight, solution=NAMES["f16 tiled"])
        hip.DeviceSynchronize()
        assert_exact(contents(y), layer(x, w.contents))


def test_a_call_that_differs_gets_its_own_plan(hip, gpu, full_calls):
    wide, w = hip.array(integers((4, 64), np.int8)).contents, integers((4, 32), np.int8)
    dense = hip.array(wide[:, :32].copy()).contents
    cases = [
        (dense, 1.0, 2.0, {}),
        (dense, 1.0, 4.0, {}),
        (dense, np.arange(4, dtype=np.float32), 4.0, {}),
        (dense, 1.0, np.array([8], np.float32), {}),
        (dense, 1.0, np.array([16], np.float32), {}),
        (dense, 1.0, 2.0, {"activation": "relu"}),
        (dense[:3], 1.0, 2.0, {}),
        (wide[:, 32:], 1.0, 2.0, {}),
    ]
    for x, scale, scale_x, options in cases:
        y = gpu.linear(GpuArray(x), weight := gpu.prepare_weight(w, scale), scale_x=scale_x, **options)
        hip.DeviceSynchronize()
        assert_exact(contents(y), layer(x * scale_x, (w.T * scale).T, **options))
    assert len(full_calls) == len(cases) and weight.shape == w.shape


def test_a_cached_plan_still_refuses_an_overlap_and_another_gpu(hip, gpu, full_calls):
    rows, weight = hip.array(integers((12, 16), F16)).contents, gpu.prepare_weight(integers((16, 16), F16))

    def call(x, residual, out):
        x, residual, out = (GpuArray(rows[first : first + 4]) for first in (x, residual, out))
        gpu.linear(x, weight, residual=residual, out=out)

    for places in ((0, 4, 8), (4, 8, 0), (0, 4, 4)):
        call(*places)
    assert len(full_calls) == 1
    for places, name in (((0, 8, 3), "x"), ((3, 8, 0), "x"), ((0, 4, 5), "residual")):
        with pytest.raises(ValueError, match=f"out overlaps {name}"):
            call(*places)
    hip.SetDevice(1)
    with pytest.raises(subtile.SubtileError, match="GPU 1 is now current"):
        call(0, 4, 8)


def test_a_clamps_bound_in_a_tensor_is_read_at_each_call(hip, gpu):
    high = pytest.importorskip("torch").tensor(1.0)
    x, weight = hip.array(np.ones((4, 16), F16)), gpu.prepare_weight(np.ones((8, 16), F16))
    for bound in (1, 5):
        high.fill_(bound)
        y = gpu.linear(x, weight, activation=("clamp", 0.0, high))
        hip.DeviceSynchronize()
        assert (contents(y) == bound).all()
