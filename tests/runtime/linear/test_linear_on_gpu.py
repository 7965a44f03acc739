"""`linear` on the emulated GPU, whose work waits in its stream."""

import gc

import numpy as np
import pytest

import subtile
from subtile.runtime.views import view
from tests.runtime.emulated_gpu import GpuArray
from tests.runtime.kernels import assert_exact, integers
from tests.runtime.linear.layers import NAMES, layer

F16 = np.float16
THROUGH_THE_HOST = {"uploads", "downloads", "hipStreamSynchronize", "hipMalloc", "hipFree"}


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
    assert not THROUGH_THE_HOST & set(hip.counts) - {"hipMalloc"}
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
