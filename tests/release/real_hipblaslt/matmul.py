"""Sends problems through hipBLASLt's C API, all in one process so that they share its cache.

`multiply` starts this file as a program. The numbers are those of hipblaslt.h and library_types.h.
"""

import ctypes
import json
import pickle
import re
import sys
import tempfile
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

TYPES = {"float32": 0, "float64": 1, "float16": 2, "int8": 3, "int32": 10, "bfloat16": 14}
TYPES |= {"float8_e4m3fn": 28, "float8_e5m2": 29, "float8_e4m3fnuz": 1000, "float8_e5m2fnuz": 1001}
EPILOGUES = {None: 0, "relu": 2, "gelu": 32, "silu": 1 << 16, "clamp": 1 << 17, "sigmoid": 1 << 18}
SCALE_MODES = {"scalar": 0, "mx": 2, "vector": 3}
_BIAS, _DGELU_BGRAD = 4, 208
_WORKSPACE_BYTES = 1 << 25
_CHOICE_WORDS = 14  # of a hipblasLtMatmulHeuristicResult_t


class Problem(NamedTuple):
    """D = activation(alpha * A B + beta * C + bias), in the layout that the orders of `a` and `b` give."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    alpha: float = 1
    beta: float = 0
    bias: np.ndarray | None = None
    activation: str | None = None
    clamp: tuple = (0, 0)
    scales: tuple | None = None  # a key of SCALE_MODES, A's and B's
    aux: np.ndarray | None = None  # asks for GELU's derivative at it, and the gradient of `bias`
    rank: int = 0  # of the kernel, among those that hipBLASLt offers
    slack: int = 0  # bytes that are allocated after A and B
    workspace: int = _WORKSPACE_BYTES


class Result(NamedTuple):
    d: np.ndarray | None  # None if hipBLASLt found no kernel, or if that faulted
    index: int | None
    bias: np.ndarray | None  # as it is afterwards
    launches: list  # as `subtile run --trace` records them
    fault: str | None = None  # the emulator's report


def multiply(hipblaslt, target, kernels, problems, variables=None, flags=(), *, may_fault=False):
    with tempfile.TemporaryDirectory() as scratch:
        trace, answers = Path(scratch, "trace"), Path(scratch, "answers")
        done = hipblaslt.run(
            *(target, kernels, [sys.executable, __file__, answers]),
            flags=["--trace", trace, *flags],
            variables=variables,
            input=pickle.dumps(list(map(tuple, problems))),
        )
        assert done.returncode == 0, done.stdout.decode()
        launches = [[]]
        for call in map(json.loads, trace.read_text().splitlines()):
            if "kernel" in call:
                launches[-1].append(call)
            elif call["function"] == "hipStreamQuery":
                launches.append([])
        faults = re.findall(r"LaunchKernel: (.*)", done.stdout.decode())
        assert may_fault or not faults, done.stdout.decode()
        pairs = zip(pickle.loads(answers.read_bytes()), launches[:-1], strict=True)
        return [
            Result(*answer, own, faults.pop(0) if any(call["result"] for call in own) else None)
            for answer, own in pairs
        ]


class CLibrary:
    def __init__(self, name, prefix):
        self._library, self._prefix = ctypes.CDLL(name), prefix

    def __call__(self, function, *arguments):
        status = self._library[self._prefix + function](*arguments)
        assert status == 0, f"{self._prefix}{function} returned {status}"

    def new(self, function, *arguments):
        self(function, byref(made := c_void_p()), *arguments)
        return made


class Host:
    def __init__(self):
        self.hip, self.lt = CLibrary("libamdhip64.so.7", "hip"), CLibrary("libhipblaslt.so.1", "hipblasLt")
        self.handle = self.lt.new("Create")
        self.workspace = self.hip.new("Malloc", c_int64(_WORKSPACE_BYTES))
        self.preference = self.lt.new("MatmulPreferenceCreate")

    def upload(self, array, slack=0):
        address = self.hip.new("Malloc", c_int64(array.nbytes + slack))
        self.hip("MemcpyHtoD", address, c_void_p(array.ctypes.data), c_int64(array.nbytes))
        return address

    def download(self, array, address):
        self.hip("MemcpyDtoH", c_void_p(array.ctypes.data), address, c_int64(array.nbytes))

    def layout(self, array):
        rows, columns = array.shape if array.flags.f_contiguous else array.shape[::-1]
        return self.lt.new(
            "MatrixLayoutCreate", TYPES[array.dtype.name], *map(c_int64, (rows, columns, rows))
        )

    def describe(self, problem, compute, scale_type, bias):
        attributes = {
            0: c_int(112 - problem.a.flags.f_contiguous),
            1: c_int(112 - problem.b.flags.f_contiguous),
        }
        attributes[2] = c_int(EPILOGUES[problem.activation] | _BIAS * (problem.bias is not None) or 1)
        if problem.bias is not None:
            attributes |= {3: bias, 4: c_int(TYPES[problem.bias.dtype.name])}
        if problem.aux is not None:
            attributes |= {
                2: c_int(_DGELU_BGRAD),
                10: self.upload(problem.aux),
                11: c_int64(len(problem.aux)),
            }
        if problem.scales:
            mode, *scales = problem.scales
            attributes |= dict(zip((5, 6), map(self.upload, scales), strict=True))
            attributes |= dict.fromkeys((31, 32), c_int(SCALE_MODES[mode]))
        if problem.activation == "clamp":
            attributes |= dict(zip((102, 103), map(c_float, problem.clamp), strict=True))
        description = self.lt.new("MatmulDescCreate", compute, scale_type)
        for name, value in attributes.items():
            self.lt("MatmulDescSetAttribute", description, name, byref(value), c_int64(ctypes.sizeof(value)))
        return description

    def multiply(self, problem):
        kinds = {"int8": (9, 10, c_int), "float64": (7, 1, c_double)}
        compute, scale_type, number = kinds.get(problem.a.dtype.name, (2, 0, c_float))
        bias = None if problem.bias is None else self.upload(problem.bias)
        description = self.describe(problem, compute, scale_type, bias)
        d = np.zeros_like(problem.c)
        layouts = [self.layout(matrix) for matrix in (problem.a, problem.b, problem.c, d)]
        size = c_int64(problem.workspace)
        self.lt("MatmulPreferenceSetAttribute", self.preference, 1, byref(size), c_int64(8))
        choices, found = (c_int * _CHOICE_WORDS * (problem.rank + 1))(), c_int()
        self.lt._library.hipblasLtMatmulAlgoGetHeuristic(
            self.handle, description, *layouts, self.preference, len(choices), choices, byref(found)
        )
        if found.value < len(choices):
            return None, None, None
        choice = choices[-1]
        addresses = map(
            self.upload, (problem.a, problem.b, problem.c, d), (problem.slack, problem.slack, 0, 0)
        )
        a, b, c, out = zip(addresses, layouts, strict=True)
        alpha, beta = byref(number(problem.alpha)), byref(number(problem.beta))
        workspace = self.workspace if problem.workspace else None, size
        operands = alpha, *a, *b, beta, *c, *out
        if self.lt._library.hipblasLtMatmul(self.handle, description, *operands, choice, *workspace, None):
            self.hip._library.hipGetLastError()
            return None, choice[0], None
        self.download(d, out[0])
        if bias:
            self.download(problem.bias, bias)
        return d, choice[0], problem.bias


if __name__ == "__main__":
    host, results = Host(), []
    for fields in pickle.load(sys.stdin.buffer):
        results.append(host.multiply(Problem(*fields)))
        host.hip("StreamQuery", None)  # parts one problem's launches from the next's in the trace
    Path(sys.argv[1]).write_bytes(pickle.dumps(results))
