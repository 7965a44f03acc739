"""PyTorch's CPU tensors, dressed as those of its ROCm build."""

from types import SimpleNamespace

import numpy as np
import torch


class GpuTensor(torch.Tensor):
    hip = None  # the GPU on which `new_empty` allocates

    def get_device(self):
        return 0

    def new_empty(self, shape, *, dtype):
        return on_gpu(self.hip, np.zeros(shape, f"i{dtype.itemsize}")).view(dtype).as_subclass(GpuTensor)

    def __dlpack_device__(self):
        return 10, 0

    def __dlpack__(self, *, stream=None):
        return super().__dlpack__()


def on_gpu(hip, array):
    GpuTensor.hip = hip
    return torch.from_numpy(hip.array(array).contents).as_subclass(GpuTensor)


def use_stream(monkeypatch, handle):
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: SimpleNamespace(cuda_stream=handle))
