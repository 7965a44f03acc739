"""What a repeated `linear` call costs the host, against a tiny `F.linear` in the same run.

    python benchmarks/linear_call.py

HIP is a library that does nothing, and PyTorch's CPU tensors pass for its GPU tensors. Each figure is the
least CPU time of many short rounds, which take turns. Whole layers from `accelerate` are then timed against
a tiny `nn.Linear`, without gradients. Exits 1 if a ratio is a third above its baseline.
"""

import ctypes
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from subtile import Library
from subtile.torch import accelerate, libraries
from tests.runtime.emulated_gpu import GpuArray
from tests.runtime.linear.layers import KERNELS, NAMES, QUANTIZED
from tests.runtime.null_hip import build_null_hip
from tests.support import build_library
from tests.torch.models import gptq, write_checkpoint

ROUNDS, CALLS, ROOM = 40, 500, 4 / 3


def pass_tensors_for_a_gpus():
    torch.Tensor.__dlpack_device__ = lambda self: (10, 0)
    torch.Tensor.__dlpack__ = lambda self, stream=None: self.detach().numpy().__dlpack__()
    torch.Tensor.is_cuda = True
    torch._C._cuda_getCurrentRawStream = lambda device: 0
    torch.cuda.current_device = lambda: -1  # as `Tensor.get_device` has it


def calls(lib):
    """List each call's baseline, PyTorch's current stream for it, and the call."""
    x, w, bias, out = (
        torch.ones(shape, dtype=torch.float16) for shape in ((4, 2048), (32, 2048), 32, (4, 32))
    )
    weight, linear = lib.prepare_weight(w), lib.linear
    split, stream_k = NAMES["f16 split"], NAMES["f16 stream-K"]
    other_x, other_bias = (GpuArray(each.numpy()) for each in (x, bias))
    return {
        "with a bias": (4.0, 0, lambda: linear(x, weight, bias)),
        "on a stream that could be captured": (4.0, 0x1000, lambda: linear(x, weight, bias)),
        "with w not prepared": (4.0, 0, lambda: linear(x, w, bias)),
        "with SiLU, residual and out": (
            *(4.0, 0),
            lambda: linear(x, weight, bias, activation="silu", residual=out, out=out),
        ),
        "split-K: two launches and a workspace": (4.8, 0, lambda: linear(x, weight, solution=split)),
        "Stream-K: a workspace and flags": (4.8, 0, lambda: linear(x, weight, solution=stream_k)),
        "on other DLPack arrays": (6.3, 0, lambda: linear(other_x, weight, other_bias)),
    }


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(64, 32) for _ in range(3))

    def forward(self, x):
        return self.q(x), self.k(x), self.v(x)


class Mlp(Attention):
    def forward(self, x):
        return nn.functional.silu(self.q(x)) * self.k(x)


def layers(lib, folder):
    """List the same for whole modules. A fused one counts as so many layers."""
    tensors, *others = gptq()
    del tensors["g_idx"]
    int4 = write_checkpoint(folder, lambda seed: (tensors, *others))
    accelerate(int4, lib, checkpoint=folder, strict=True, report=None)
    plain, three, two = (
        accelerate(x.half(), lib, report=None) for x in (nn.Linear(64, 32), Attention(), Mlp())
    )
    libraries._ON_DEVICES[plain._library, -1] = lib
    x, wider = torch.ones(1, 64).half(), torch.ones(1, 128).half()
    return {
        "a plain layer": (1.9, 0, partial(plain, x)),
        "an int4 layer": (1.9, 0, partial(int4[0], wider)),
        "Q, K and V: three layers": (4.8, 0, partial(three, x)),
        "gate and up: two layers, SiLU, product": (3.3, 0, partial(two, x)),
    }


def worse_than_baseline(timed):
    """Print each call's time against the first one's."""
    least = dict.fromkeys(timed, np.inf)
    for _ in range(ROUNDS):
        for name, (_, stream, call) in timed.items():
            torch._C._cuda_getCurrentRawStream = {-1: stream}.get
            start = time.process_time()
            for _ in range(CALLS):
                call()
            least[name] = min(least[name], (time.process_time() - start) / CALLS)
    base = next(iter(least.values()))
    for name, seconds in least.items():
        print(f"{name:40}{seconds * 1e6:6.1f} us {seconds / base:5.1f}x, baseline {timed[name][0]}x")
    return [name for name, seconds in least.items() if seconds / base > timed[name][0] * ROOM]


def main():
    with tempfile.TemporaryDirectory() as folder:
        hip = ctypes.CDLL(build_null_hip(folder))
        lib = Library.open(build_library(folder, [*KERNELS.values(), QUANTIZED[0]]), device="hip")
        modules = layers(lib, Path(folder))
        pass_tensors_for_a_gpus()
        x, w, functions = torch.ones(1, 8), torch.ones(8, 8), calls(lib)
        worse = worse_than_baseline(
            {"F.linear, 1x8x8 in f32, no bias": (1, 0, lambda: nn.functional.linear(x, w)), **functions}
        )
        with torch.no_grad():
            worse += worse_than_baseline(
                {"nn.Linear, 1x8x8 in f32": (1, 0, partial(nn.Linear(8, 8), x)), **modules}
            )
    launches = len(functions) + 1 + len(modules)  # split-K has two
    assert ctypes.c_uint64.in_dll(hip, "null_hip_last").value == ROUNDS * CALLS * launches
    sys.exit(f"worse than the baseline: {'; '.join(worse)}" if worse else 0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
