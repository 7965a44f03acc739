"""Where a call's memory comes from and when it goes back, on the emulated GPU, with and without graphs."""

import copy
import gc
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import subtile
from subtile.emulated_hip.errors import Status
from subtile.runtime.hip import PackedCall
from tests.runtime.kernels import assert_exact, integers
from tests.runtime.linear.layers import NAMES, layer
from tests.runtime.linear.test_linear_on_gpu import contents

F16, F32 = np.float16, np.float32
X, W = integers((5, 1280), F16), integers((9, 1280), F16, seed=1)
QUERIES = {"hipGetDevice", "hipStreamGetCaptureInfo"}
ALLOCATING = {"hipMalloc", "hipThreadExchangeStreamCaptureMode"}


@pytest.fixture(autouse=True)
def nothing_left_to_free(gpu):
    gc.collect()
    gpu.release_memory()


def new_stream(hip):
    return hip.new("StreamCreateWithFlags", 1)


@contextmanager
def captured(hip, stream):
    """Afterwards the graph has `calls`, which counts those made during the capture, and `launch`."""
    graph = SimpleNamespace()
    hip.bindings.hipStreamBeginCapture(stream, 0)
    hip.forget_calls()
    try:
        yield graph
    finally:
        graph.calls, handle = hip.counts, hip.bindings.hipStreamEndCapture(stream)
    ready = hip.bindings.hipGraphInstantiateWithFlags(handle, 0)
    graph.launch = lambda stream: hip.bindings.hipGraphLaunch(ready, stream)


@pytest.mark.parametrize("kernel", ["f16 split", "f16 stream-K"])
def test_a_repeated_call_only_launches(hip, gpu, kernel):
    x, weight, stream = hip.array(X), gpu.prepare_weight(W), new_stream(hip)
    gpu.linear(x, weight, solution=NAMES[kernel], stream=stream)
    hip.forget_calls()
    y = gpu.linear(x, weight, solution=NAMES[kernel], stream=stream)
    assert set(hip.counts) == {*QUERIES, "hipModuleLaunchKernel"}
    hip.DeviceSynchronize()
    assert_exact(contents(y, stream), layer(X, W))


@pytest.mark.parametrize("is_warm", [True, False])
def test_a_captured_stream_k_call_is_one_launch_on_flags_of_its_own(hip, gpu, is_warm):
    x, weight, out = hip.array(X), gpu.prepare_weight(W), hip.array(np.zeros((5, 9), F16))
    stream, other = new_stream(hip), new_stream(hip)
    gpu._device.allocator._reserve = range(0)

    def call():
        gpu.linear(x, weight, out=out, solution=NAMES["f16 stream-K"], stream=stream)
        return hip.calls("hipModuleLaunchKernel")[-1]["arguments"]

    eager = call() if is_warm else None
    with captured(hip, stream) as graph:
        assert call() != eager
    if is_warm:
        assert set(graph.calls) == {*QUERIES, *ALLOCATING, "hipModuleLaunchKernel"}
    assert graph.calls["hipModuleLaunchKernel"] == 1
    for _ in range(2):
        hip.DeviceSynchronize()
        out.contents[...] = 0
        graph.launch(other)
        hip.DeviceSynchronize()
        assert_exact(out.contents, layer(X, W))


def test_graphs_of_one_stream_run_beside_each_other_and_outlive_their_library(hip, layers):
    gpu, w, stream = subtile.Library.open(layers, device="hip"), hip.array(W), new_stream(hip)
    inputs, results, graphs = [X * each for each in (1, 2, -1)], [], []
    on_gpu = list(map(hip.array, inputs))
    for x in on_gpu[:2]:
        with captured(hip, stream) as graph:
            results.append(gpu.linear(x, w, solution=NAMES["f16 split"], stream=stream))
        graphs.append(graph)
    del gpu
    gpu = subtile.Library.open(layers, device="hip")
    gpu.release_memory()
    results.append(gpu.linear(on_gpu[2], w, solution=NAMES["f16 split"], stream=stream))
    for graph in graphs:
        graph.launch(new_stream(hip))
    assert hip.DeviceSynchronize() == Status.Success  # in which the streams take turns
    for x, y in zip(inputs, results, strict=True):
        assert_exact(contents(y, stream), layer(x, W))


def test_a_call_that_comes_between_anothers_launches_has_its_own_workspace(hip, gpu, monkeypatch):
    """As when two threads share a stream."""
    w, queue, results = hip.array(W), PackedCall.queue, []

    def call(values):
        results.append((gpu.linear(hip.array(values), w, solution=NAMES["f16 split"]), layer(values, W)))

    def interrupted(packed, addresses, stream):
        monkeypatch.undo()
        first, second = copy.copy(packed), copy.copy(packed)
        first._steps, second._steps = packed._steps[:1], packed._steps[1:]
        queue(first, addresses, stream)
        call(-X)
        queue(second, addresses, stream)

    call(X)
    monkeypatch.setattr(PackedCall, "queue", interrupted)
    call(2 * X)
    hip.DeviceSynchronize()
    for y, expected in results:
        assert_exact(contents(y), expected)


def test_what_is_dropped_in_a_capture_is_freed_by_the_next_call_outside_it(hip, gpu, layers):
    x, w, stream = hip.array(X[:, :16]), hip.array(W[:, :16]), new_stream(hip)
    other = subtile.Library.open(layers, device="hip")
    pending = other.linear(x, w, out=hip.array(np.zeros((5, 9), F16)), stream=new_stream(hip))
    weight = other.prepare_weight(W)
    with captured(hip, stream) as graph:
        del other, weight
        gpu.linear(x, w, stream=stream)
    assert not {"hipFree", "hipModuleUnload"} & set(graph.calls)
    hip.forget_calls()
    gpu.linear(x, w, stream=stream)
    assert hip.counts["hipModuleUnload"] == 1 and hip.counts["hipFree"] >= 2
    assert hip.DeviceSynchronize() == Status.Success
    assert_exact(contents(pending), layer(x.contents, w.contents))


def test_a_module_is_unloaded_only_after_its_kernels_have_run(hip, gpu, layers):
    x, w = hip.array(X[:, :16]), hip.array(W[:, :16])
    y = hip.array(np.zeros((5, 9), F16))
    hip.forget_calls()
    subtile.Library.open(layers, device="hip").linear(x, w, out=y, stream=new_stream(hip))
    gpu.release_memory()
    assert hip.counts["hipModuleUnload"] == 1
    assert_exact(contents(y), layer(x.contents, w.contents))


def test_a_capture_refuses_the_hosts_arrays_and_stays_valid(hip, gpu):
    with captured(hip, stream := new_stream(hip)) as graph:
        with pytest.raises(ValueError, match="being captured"):
            gpu.linear(X, W, stream=stream)
        assert hip.PeekAtLastError() == Status.Success
    assert set(graph.calls) <= {*QUERIES, "hipPeekAtLastError"}


def test_a_result_that_another_stream_reads_is_not_reused_under_it(hip, gpu):
    x, w = integers((4, 16), F16), integers((16, 16), F16, seed=1)
    first, second, weight = new_stream(hip), new_stream(hip), gpu.prepare_weight(w)
    on_gpu, zeros = hip.array(x), hip.array(0 * x)
    z = gpu.linear(gpu.linear(on_gpu, weight, stream=first), weight, stream=second)
    gpu.linear(zeros, weight, stream=first)
    hip.StreamSynchronize(first)
    hip.StreamSynchronize(second)
    assert_exact(contents(z, second), layer(layer(x, w), w))


def test_idle_memory_is_bounded_and_gives_way_when_the_gpu_is_full(use_gpu, layers, monkeypatch):
    hip = use_gpu(compute_units=16, memory=2 << 20)
    device = subtile.Library.open(layers, device="hip")._device
    for size in (900_000, 700_000, 1_200_000):
        device.allocate(size, 0)
    assert hip.PeekAtLastError() == Status.Success
    monkeypatch.setattr("subtile.runtime.hip_memory._MOST_IDLE_BYTES", 50_000)
    for _ in range(20):
        device.allocate(20_000, new_stream(hip))
    assert hip.leaked_bytes <= 5 * 20_480


@pytest.mark.parametrize("in_graph", [False, True])
def test_rows_of_no_expert_are_zeros_in_a_new_result(hip, gpu, in_graph):
    x, w = integers((6, 12), F32), integers((2, 10, 12), F32, seed=1)
    on_gpu, weight, offsets = hip.array(x), gpu.prepare_weight(w), hip.array(np.array([3, 6], np.int32))
    stream = new_stream(hip)
    gpu.grouped_linear(on_gpu, weight, offsets, stream=stream)  # the next result gets this one's memory
    if in_graph:
        with captured(hip, stream) as graph:
            y = gpu.grouped_linear(on_gpu, weight, offsets, stream=stream)
        graph.launch(stream)
    hip.DeviceSynchronize()
    offsets.contents[:] = 1, 2
    if in_graph:
        graph.launch(stream)
    else:
        y = gpu.grouped_linear(on_gpu, weight, offsets, stream=stream)
    hip.DeviceSynchronize()
    assert_exact(contents(y, stream), np.vstack([layer(x[:1], w[0]), layer(x[1:2], w[1]), np.zeros((4, 10))]))


def test_pytorchs_allocator_serves_weights_and_its_streams_workspaces(hip, gpu, monkeypatch):
    stream, tensors = new_stream(hip), []

    def empty(size, *, dtype, device):
        tensors.append((size, device))
        address = pool.pop()
        return SimpleNamespace(data_ptr=lambda: address)

    pool, x = [hip.new("Malloc", 1 << 16) for _ in range(3)], hip.array(X)
    out = hip.array(np.zeros((5, 9), F16))
    torch = SimpleNamespace(
        version=SimpleNamespace(hip="7.2"),
        cuda=SimpleNamespace(is_initialized=lambda: True),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda device: stream),
        **{"empty": empty, "uint8": None, "device": lambda *words: words},
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    hip.forget_calls()
    weight = gpu.prepare_weight(W)
    gpu.linear(x, weight, out=out, solution=NAMES["f16 split"], stream=stream)
    assert "hipMalloc" not in hip.counts
    with captured(hip, stream) as graph:
        gpu.linear(x, weight, out=out, solution=NAMES["f16 split"], stream=stream)
    assert "hipMalloc" not in graph.calls
    assert [device for _, device in tensors] == [("cuda", 0)] * 3 and tensors[0][0] >= W.nbytes
    hip.DeviceSynchronize()
    assert_exact(out.contents, layer(X, W))
    gpu.linear(x, weight, out=out, solution=NAMES["f16 split"], stream=new_stream(hip))
    assert len(tensors) == 3, "PyTorch would reuse a block on its own stream, too soon for another"
