"""PyTorch's CPU tensors, dressed as those of its ROCm build."""

from types import SimpleNamespace

import torch


class GpuTensor(torch.Tensor):
    def __dlpack_device__(self):
        return 10, 0

    def __dlpack__(self, *, stream=None):
        return super().__dlpack__()


def on_gpu(hip, array):
    return torch.from_numpy(hip.array(array).contents).as_subclass(GpuTensor)


def use_stream(monkeypatch, handle):
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: SimpleNamespace(cuda_stream=handle))
