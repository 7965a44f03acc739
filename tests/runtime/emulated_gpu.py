"""The GPU of `subtile run --deferred`, for the runtime in the test's own process.

Work waits in its stream until that is synchronized, and a kernel may touch only allocated memory. So a
missing wait, an early free or a host pointer shows as a wrong result or a failed call.
"""

import ctypes
import json
from collections import Counter

import numpy as np
import pytest

from subtile.emulated_hip import Settings, environment
from subtile.emulated_hip.errors import Status
from subtile.runtime.hip_api import HipLibrary
from subtile.runtime.hip_memory import allocator_of
from subtile.runtime.mx import pack_bits
from subtile.runtime.views import DLPACK_TYPES, FP4_PAIRS, dl_tensor
from subtile.verify.isolated_gpu import gpu_for
from tests.emulated_hip.calls import TO_DEVICE, TO_HOST, Hip, start_gpu

_DLPACK_CODES = {np.dtype(name): code for code, name in DLPACK_TYPES.items()}
_GPUS = {}  # by their settings, since each takes a second to start


class EmulatedGpu(Hip):
    def __init__(self, folder, settings):
        self._trace = folder / "trace"
        path = start_gpu(folder, settings._replace(trace=str(self._trace)))
        super().__init__(path)
        self.bindings = HipLibrary(path)

    def reset(self):
        self.DeviceSynchronize()
        self.SetDevice(0)
        self.GetLastError()
        allocator_of(self.bindings, 0).release()
        self._available = self.new("MemGetInfo", np.zeros(1))
        self.forget_calls()

    def forget_calls(self):
        self._trace.write_text("")

    def calls(self, function=None):
        calls = map(json.loads, self._trace.read_text().splitlines())
        return [call for call in calls if function in (None, call["function"])]

    @property
    def counts(self):
        """Of the calls by function, with `uploads` and `downloads` for the copies."""
        names = {TO_DEVICE: "uploads", TO_HOST: "downloads"}
        return Counter(names.get(call.get("kind"), call["function"]) for call in self.calls())

    @property
    def leaked_bytes(self):
        assert self.DeviceSynchronize() == Status.Success
        return self._available - self.new("MemGetInfo", np.zeros(1))

    def array(self, values):
        if values.dtype.name == "float4_e2m1fn":
            values = pack_bits(values, 4).view(FP4_PAIRS)
        memory = (ctypes.c_byte * values.nbytes).from_address(self.new("Malloc", values.nbytes))
        stored = np.ndarray(
            values.shape, values.dtype, memory, order="F" if values.flags.f_contiguous else "C"
        )
        stored[...] = values
        return GpuArray(stored)


class GpuArray:
    """Says that it is on a GPU, as a PyTorch or CuPy array does. NumPy writes its DLPack capsule."""

    def __init__(self, contents):
        self.contents, self.streams = contents, []

    def __dlpack_device__(self):
        return 10, 0

    def __dlpack__(self, *, stream=None):
        assert stream not in (1, 2), "DLPack forbids these on ROCm, and PyTorch asserts so"
        self.streams.append(stream)
        capsule = self.contents.view(f"u{self.contents.itemsize}").__dlpack__()  # NumPy knows few types
        tensor = dl_tensor(capsule)
        tensor.code, tensor.bits, tensor.lanes = _DLPACK_CODES.get(self.contents.dtype, (1, tensor.bits, 1))
        return capsule


@pytest.fixture
def use_gpu(monkeypatch, tmp_path_factory):
    """Gives `device="hip"` a GPU with these settings."""

    def use(target="gfx950", **keys):
        settings = Settings(target, **{"devices": 2, "deferred": True} | keys)
        if settings not in _GPUS:
            _GPUS[settings] = EmulatedGpu(tmp_path_factory.mktemp("gpu"), settings)
        gpu = _GPUS[settings]
        gpu.reset()
        monkeypatch.setattr("subtile.runtime.hip.load_hip", lambda: gpu.bindings)
        return gpu

    return use


@pytest.fixture
def isolated_gpu(monkeypatch):
    """Gives the verifier, whose GPU is in a child process, an emulated one with these settings."""
    targets = []

    def use(target="gfx950", **keys):
        for name, value in environment(Settings(target, deferred=True, **keys)).items():
            monkeypatch.setenv(name, value)
        targets.append(target)

    yield use
    for target in targets:
        gpu_for(target).close()


@pytest.fixture
def hip(use_gpu):
    return use_gpu()
