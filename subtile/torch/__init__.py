"""PyTorch models on subtile's kernels. It needs the `torch` extra.

`checkpoints` unpacks quantized weights, `layers` are the modules that `accelerate` leaves in a model, and
`operators` are what those call, so that `torch.compile` sees whole graphs.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("subtile.torch needs PyTorch: pip install 'subtile[torch]'", name="torch")

from subtile.torch.moving import accelerate

__all__ = ["accelerate"]
