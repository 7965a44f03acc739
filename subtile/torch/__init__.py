"""PyTorch models on subtile's kernels. It needs the `torch` extra.

`finding` lists a model's layers, and `moving` decides what becomes of each. `checkpoints` unpacks quantized
weights, and `weights` holds them as kernels read them. `layers` are the modules that `accelerate` leaves in a
model, and `operators` are what those call.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("subtile.torch needs PyTorch: pip install 'subtile[torch]'", name="torch")

from subtile.torch.moving import accelerate

__all__ = ["accelerate"]
