"""What a repeated `linear` call costs the host, against a tiny `F.linear` in the same run.

    python benchmarks/linear_call.py

HIP is a library that does nothing, and PyTorch's CPU tensors pass for its GPU tensors. Each figure is the
least CPU time of many short rounds, which take turns.
"""

import ctypes
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from subtile import Library
from tests.runtime.emulated_gpu import GpuArray
from tests.runtime.linear.layers import KERNELS, NAMES
from tests.runtime.null_hip import build_null_hip
from tests.support import build_library

ROUNDS, CALLS, BUDGET = 40, 500, 8


def pass_tensors_for_a_gpus():
    torch.Tensor.__dlpack_device__ = lambda self: (10, 0)
    torch.Tensor.__dlpack__ = lambda self, stream=None: self.numpy().__dlpack__()
    torch.Tensor.is_cuda = True
    torch._C._cuda_getCurrentRawStream = lambda device: 0


def calls(lib):
    x, w, bias, out = (
        torch.ones(shape, dtype=torch.float16) for shape in ((4, 2048), (32, 2048), 32, (4, 32))
    )
    weight, split, stream_k = lib.prepare_weight(w), NAMES["f16 split"], NAMES["f16 stream-K"]
    other_x, other_bias = (GpuArray(each.numpy()) for each in (x, bias))
    return {
        "linear(x, w)": lambda: lib.linear(x, weight, solution=NAMES["f16"]),
        "with a bias": lambda: lib.linear(x, weight, bias),
        "with w not prepared": lambda: lib.linear(x, w, bias),
        "with bias, SiLU, residual and out": lambda: lib.linear(
            x, weight, bias, activation="silu", residual=out, out=out
        ),
        "split-K: two launches and a workspace": lambda: lib.linear(x, weight, solution=split),
        "Stream-K: a workspace and flags": lambda: lib.linear(x, weight, solution=stream_k),
        "with a bias, on other DLPack arrays": lambda: lib.linear(other_x, weight, other_bias),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        hip = ctypes.CDLL(build_null_hip(folder))
        lib = Library.open(build_library(folder, KERNELS.values()), device="hip")
        pass_tensors_for_a_gpus()
        x, w = torch.ones(1, 8), torch.ones(8, 8)
        timed = {"F.linear, 1x8x8 in f32, no bias": lambda: torch.nn.functional.linear(x, w), **calls(lib)}
        least = dict.fromkeys(timed, np.inf)
        for _ in range(ROUNDS):
            for name, call in timed.items():
                start = time.process_time()
                for _ in range(CALLS):
                    call()
                least[name] = min(least[name], (time.process_time() - start) / CALLS)
    assert ctypes.c_uint64.in_dll(hip, "null_hip_last").value == ROUNDS * CALLS * len(
        timed
    )  # split-K has two
    base = next(iter(least.values()))
    for name, seconds in least.items():
        print(f"{name:40}{seconds * 1e6:6.1f} us {seconds / base:5.1f}x")
    sys.exit(f"over the budget of {BUDGET}x" if max(least.values()) > BUDGET * base else 0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
