"""The launches that hipBLASLt or rocBLAS makes for problems of any size, recorded and not run.

`chosen_launches` starts this file as a program, on a GPU whose work waits until it is asked for.
"""

import json
import os
import pickle
import sys
import tempfile
from ctypes import byref, c_float, c_int64
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subtile.emulator import sparse_zeros
from subtile.toolchain.bundle import is_bundle, unbundle
from tests.release.debian import ROCBLAS
from tests.release.real_hipblaslt.matmul import CLibrary, Host, Problem

_ROCBLAS_TYPES = {"float16": 150, "float32": 151, "bfloat16": 168}
_MARK = "hipGetDeviceCount"  # parts one problem's launches from the next's in the trace


class Launch(NamedTuple):
    kernel: str
    grid: list
    block: list
    arguments: bytes
    files: tuple  # that were loaded by then, the latest first

    def code_object(self):
        for path in self.files:
            if f"{self.kernel}.kd".encode() in (image := _image(path)):
                return image
        raise LookupError(self.kernel)


@lru_cache(2)
def _image(path):
    data = Path(path).read_bytes()
    [image] = filter(None, unbundle(data).values()) if is_bundle(data) else [data]
    return image


def chosen_launches(installed, target, kernels, requests):
    """For each (dtype, layout, m, n, k), with alpha 1 and beta 0. Also gives an address of the GPU's."""
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace")
        done = installed.run(
            *(target, kernels, [sys.executable, "-m", __name__, installed.library.name]),
            flags=["--deferred", "--trace", trace],
            input=pickle.dumps(requests),
        )
        assert done.returncode == 0, done.stdout.decode()
        # rocBLAS reads the files itself, so the trace names none.
        launches, files = [[]], tuple(kernels.glob(f"*{target}*.*co")) if installed.library == ROCBLAS else ()
        for call in map(json.loads, trace.read_text().splitlines()):
            if "file" in call and not call["result"]:
                files = (call["file"], *files)
            elif "kernel" in call:
                sizes, arguments = (call["grid"], call["block"]), bytes.fromhex(call["arguments"])
                launches[-1].append(Launch(call["kernel"], *sizes, arguments, files))
            elif call["function"] == _MARK and launches[-1]:
                launches.append([])
    assert len(launches) == len(requests) + 1, f"{installed.library.name} launched nothing for some problem"
    return launches[:-1], int(done.stdout.split()[-1])


class _HipblasltPlanner(Host):
    def upload(self, array, slack=0):
        return self.hip.new("Malloc", c_int64(array.nbytes))

    def download(self, array, address):
        """Nothing has run."""


class _RocblasPlanner:
    def __init__(self):
        self.hip, self.blas = CLibrary("libamdhip64.so.7", "hip"), CLibrary("librocblas.so.5", "rocblas_")
        self.handle, self.workspace = self.blas.new("create_handle"), self.hip.new("Malloc", c_int64(1))

    def multiply(self, problem):
        a, b, c = map(self._matrix, problem[:3])
        operations = (112 - matrix.flags.f_contiguous for matrix in problem[:2])
        sizes, (alpha, beta) = (*problem.c.shape, len(problem.b)), map(byref, (c_float(1), c_float(0)))
        operands = alpha, *a, *b, beta, *c, *c, _ROCBLAS_TYPES["float32"]
        self.blas("gemm_ex", self.handle, *operations, *sizes, *operands, 0, 0, 0)

    def _matrix(self, array):
        leading = array.shape[not array.flags.f_contiguous]
        return self.hip.new("Malloc", c_int64(array.nbytes)), _ROCBLAS_TYPES[array.dtype.name], leading


if __name__ == "__main__":
    host = _RocblasPlanner() if sys.argv[1] == ROCBLAS.name else _HipblasltPlanner()
    for dtype, layout, m, n, k in pickle.load(sys.stdin.buffer):
        a = sparse_zeros((m, k), dtype, "C" if layout[0] == "T" else "F")
        b = sparse_zeros((k, n), dtype, "C" if layout[1] == "T" else "F")
        host.multiply(Problem(a, b, np.empty((m, n), dtype, "F")))
        host.hip.new(_MARK.removeprefix("hip"))
    print(host.workspace.value, flush=True)
    os._exit(0)  # before the library's own clean-up waits for the work
