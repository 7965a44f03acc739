"""The HIP path, on the emulated GPU. It has not been run on a real one."""

import copy
import gc
import json
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import subtile
from subtile import emulator
from subtile.cli import main
from subtile.emulated_hip.errors import Status
from subtile.index import read_index
from subtile.runtime.hip import PackedCall
from subtile.runtime.hip_api import load_hip
from subtile.runtime.timings import read_timings
from subtile.runtime.views import view
from tests.runtime.emulated_gpu import GpuArray
from tests.runtime.kernels import FP4, NAMES, assert_exact, block_scales, integers, operands, padded, product
from tests.synthetic import entry, write_index

PARTITION = {"compute_units": 16, "memory": 2 << 20}


def test_host_arrays_are_copied_in_and_out_and_a_module_is_loaded_once(hip, gpu):
    a, b = operands(33, 20, 70, np.float16, "NN")
    bias = integers((33,), np.float32)
    c, holder = padded(integers((33, 20), np.float16, "F"), 3, fill=9)
    for _ in range(2):
        expected = product(a, b) + c + bias[:, np.newaxis]
        assert_exact(gpu.gemm(a, b, c, beta=1, out=c, bias=bias), expected)
    assert (holder[:, 33:] == 9).all()
    assert hip.counts["hipModuleLoadData"] == 1
    assert not hip.leaked_bytes


@pytest.mark.parametrize("attribute", [None, "cuda_stream", "ptr"])
def test_gpu_arrays_are_used_in_place_on_the_callers_stream(hip, gpu, attribute):
    handle = hip.new("StreamCreateWithFlags", 1)
    stream = SimpleNamespace(**{attribute: handle}) if attribute else handle
    a, b = operands(33, 20, 70, np.float16, "TT")
    arrays = [hip.array(values) for values in (a, b, np.zeros((33, 20), np.float16))]
    assert gpu.gemm(*arrays[:2], out=arrays[2], stream=stream) is arrays[2]
    assert not arrays[2].contents.any(), "the call must not wait for the kernel"
    hip.StreamSynchronize(handle)
    assert_exact(arrays[2].contents, product(a, b))
    assert all(array.streams == [handle] for array in arrays)
    assert not {"uploads", "downloads"} & set(hip.counts)


def test_split_k_launches_on_two_streams_interleave_over_dirty_workspaces(hip, gpu):
    problems = {}
    for k in (600, 333):
        stream = hip.new("StreamCreateWithFlags", 1)
        a, b = operands(33, 9, k, np.float16)
        out = hip.array(np.zeros((33, 9), np.float32, order="F"))
        gpu.gemm(hip.array(a), hip.array(b), out=out, solution=NAMES["split"], stream=stream)
        problems[stream] = out, product(a, b)
    hip.DeviceSynchronize()  # in which the streams take turns
    for out, expected in problems.values():
        assert_exact(out.contents, expected)


def test_prepared_weights_are_uploaded_once_and_freed_with_their_handle(hip, gpu):
    a, b = operands(5, 33, 64, FP4)
    scale_a, scale_b = block_scales(5, 33, 64)
    weights, uploads = gpu.prepare(b, scale_b), []
    for _ in range(2):
        assert_exact(gpu.gemm(a, weights, scale_a=scale_a), product(a, b, scale_a, scale_b))
        uploads.append(hip.counts["uploads"])
        hip.forget_calls()
    assert uploads[0] - uploads[1] == 2
    del weights
    gc.collect()
    gpu.release_memory()
    assert not hip.leaked_bytes


def test_a_copy_of_a_prepared_operand_outlives_it(hip, gpu):
    a, b = operands(5, 33, 64)
    gpu.gemm(a, weights := gpu.prepare(b))
    copies = copy.deepcopy(weights), pickle.loads(pickle.dumps(weights))
    del weights
    gpu.release_memory()
    for each in copies:
        assert_exact(gpu.gemm(a, each), product(a, b))


@pytest.mark.parametrize("stream", [1, 2, np.uint64(2)])
def test_the_legacy_and_the_per_thread_stream_are_the_null_one_to_dlpack(hip, gpu, stream):
    a, b = operands(8, 9, 16, np.float16)
    x, w, out = (hip.array(each) for each in (a, b.T, np.zeros((8, 9), np.float16)))
    gpu.gemm(x, hip.array(b), out=out, stream=stream)
    results = [gpu.linear(x, w, stream=stream) for _ in range(2)]
    hip.DeviceSynchronize()
    assert set(x.streams) == {0}
    assert {call["stream"] for call in hip.calls("hipModuleLaunchKernel")} == {2 if stream == 2 else 0}
    for y in (out, *results):
        assert_exact(view("y", y, 2).outline().view(np.float16), product(a, b))


@pytest.mark.parametrize("stream", [np.zeros(3), np.ones(1), np.float32(2), 2.0, True, -1, 1 << 64, "0"])
def test_what_is_no_stream_is_refused(lib, stream):
    with pytest.raises(ValueError, match="stream must be a HIP stream"):
        lib.gemm(*operands(8, 8, 8), stream=stream)


@pytest.mark.parametrize(
    "given",
    [
        {"path": 3},
        {"path": "x" * 5000},
        {"target": 942},
        {"timings": "a\0"},
        {"calibration": 1},
        {"device": np.ones(2)},
    ],
)
def test_what_cannot_be_opened_is_refused(built, given):
    with pytest.raises(subtile.SubtileError, match=r"must be|cannot open"):
        subtile.Library.open(**{"path": built, "target": "gfx950"} | given)


@pytest.mark.parametrize("device", ["gpu", "lib"])
def test_only_the_elements_of_a_host_out_are_written(request, monkeypatch, device):
    """Another thread fills the columns between its rows while the kernel runs."""
    a, b = operands(8, 16, 64, np.float16)
    both = np.zeros((8, 32), np.float16)
    owner, name = (PackedCall, "queue") if device == "gpu" else (emulator, "launch")
    launch = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *x, **keys: both[:, 16:].fill(7) or launch(*x, **keys))
    request.getfixturevalue(device).gemm(a, b, out=both[:, :16])
    assert_exact(both, np.hstack([product(a, b), np.full((8, 16), 7)]))


def test_gpu_arrays_are_never_copied_to_fit_a_kernel(hip, gpu, lib):
    a, b = map(hip.array, operands(8, 8, 8, np.float16, "NN"))
    row_major = hip.array(np.zeros((8, 8), np.float16))
    with pytest.raises(subtile.Unsupported, match="out is row-major"):
        gpu.gemm(a, b, out=row_major, bias=np.zeros(8, np.float32))
    with pytest.raises(subtile.SubtileError, match='need device="hip"'):
        lib.gemm(a, b)
    with pytest.raises(subtile.SubtileError, match="out overlaps"):
        gpu.gemm(a, b, out=a)


def test_out_may_lie_between_the_rows_of_an_input_on_the_gpu_and_not_on_them(hip, gpu):
    both, b = hip.array(integers((8, 32), np.float16)).contents, integers((16, 16), np.float16, "F")
    a, out, across = (GpuArray(both[:, first : first + 16]) for first in (0, 16, 8))
    on_gpu = hip.array(b)
    gpu.gemm(a, on_gpu, out=out)
    with pytest.raises(ValueError, match="out overlaps an input"):
        gpu.gemm(a, on_gpu, out=across)
    with pytest.raises(subtile.Unsupported, match="rearranging c"):
        gpu.gemm(hip.array(a.contents.copy()), on_gpu, across, beta=1, out=out)
    hip.DeviceSynchronize()
    assert_exact(out.contents, product(a.contents, b))


def test_a_failed_call_is_named_and_leaks_nothing(use_gpu, built):
    hip, gpu = use_gpu(**PARTITION), subtile.Library.open(built, device="hip")
    with pytest.raises(subtile.SubtileError, match="hipMalloc failed with hipErrorOutOfMemory"):
        gpu.gemm(*operands(8, 8, 100_000))
    assert [call["result"] for call in hip.calls("hipMalloc")].count(0), "something was allocated first"
    assert hip.PeekAtLastError() == Status.Success, "the program's next check would find it"
    assert not hip.leaked_bytes


def test_the_wrong_gpu_is_an_error(hip, gpu, built):
    with pytest.raises(subtile.SubtileError, match="the GPU is gfx950, so it cannot run kernels for gfx942"):
        subtile.Library.open(built, "gfx942", "hip")
    hip.SetDevice(1)
    with pytest.raises(subtile.SubtileError, match="GPU 1 is now current"):
        gpu.gemm(*operands(8, 8, 8))


def test_what_is_missing_is_named(use_gpu, built, monkeypatch):
    def no_rocm():
        raise RuntimeError("failed to dlopen libamdhip64.so")

    use_gpu(devices=0)
    with pytest.raises(subtile.SubtileError, match="no AMD GPU"):
        subtile.Library.open(built, device="hip")
    monkeypatch.setattr("subtile.runtime.hip_api._FILE", "libabsent.so")
    for hip_python in (None, SimpleNamespace(hip=SimpleNamespace(hipGetDeviceCount=no_rocm))):
        monkeypatch.setitem(sys.modules, "hip", hip_python)
        with pytest.raises(
            subtile.SubtileError, match=r"ROCm is not installed.*pip install 'subtile\[hip\]'"
        ):
            load_hip()


def test_bench_times_every_kernel_and_its_timings_override_selection(hip, built, tmp_path, capsys):
    path = tmp_path / "timings.json"
    words = ["bench", "16x16x64", "16x16x1", "--lib", str(built), "--repeats", "1", "--rotate", "0"]
    assert main([*words, "-o", str(path)]) == 0
    assert "skipped: K = 1 is not a multiple of 32" in capsys.readouterr().out
    document = json.loads(path.read_text())
    timed = {timing["solution"]: timing for timing in document["timings"] if timing["k"] == 64}
    assert set(timed) == set(read_index(built / "gfx950").names())
    assert all(timing["microseconds"] > 0 for timing in timed.values())

    def chosen():
        return (
            subtile.Library.open(built, "gfx950", timings=path).select(16, 16, 64, a="f16", layout="NN").name
        )

    assert chosen() == min(NAMES["f16 NN"], NAMES["relu"], key=lambda name: timed[name]["microseconds"])
    timed[NAMES["relu"]]["microseconds"] = 0.5
    path.write_text(json.dumps(document))
    assert chosen() == NAMES["relu"]


def test_selection_is_for_the_gpus_own_compute_units(use_gpu, tmp_path):
    small, large = entry((32, 32, 256), occupancy=1), entry((128, 128, 64))
    write_index(tmp_path, "gfx950", [small, large])
    for settings, winner in (({}, small), (PARTITION, large)):
        use_gpu(**settings)
        assert (
            subtile.Library.open(tmp_path, device="hip").select(512, 512, 512, a="bf16").name == winner.name
        )


@pytest.mark.parametrize(("rotate", "copies"), [("0", 1), ("4K", 2), ("1M", 4)])
def test_bench_times_one_graph_whose_launches_rotate_through_copies(use_gpu, built, tmp_path, rotate, copies):
    words = ["bench", "8x8x64", "--lib", str(built), "--match", NAMES["wide"], "-o", str(tmp_path / "t.json")]
    hip = use_gpu(**PARTITION)
    assert main([*words, "--repeats", "4", "--rotate", rotate]) == 0
    launched = [call["arguments"] for call in hip.calls("hipModuleLaunchKernel")]
    assert (hip.counts["hipGraphLaunch"], len(launched), len(set(launched))) == (2, 4, copies)
    filled = sum(call["bytes"] for call in hip.calls("hipMemsetAsync"))
    assert (filled > 1_000_000) == (rotate == "1M"), "the rest of the megabyte evicts them"
    assert read_timings(tmp_path / "t.json")[0].compute_units == 16
