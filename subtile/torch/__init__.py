"""PyTorch models on subtile's kernels. It needs the `torch` extra.

`finding` lists a model's layers, and `moving` decides what becomes of each. `checkpoints` unpacks quantized
weights, and `weights` holds them as kernels read them. `layers` and `experts` are the modules that
`accelerate` leaves in a model, and `operators` are what those call. `rewriting` finds the GEMMs and fusions
in a module's own code, and `joining` launches fused layers.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("subtile.torch needs PyTorch: pip install 'subtile[torch]'", name="torch")

from subtile.torch.accelerating import accelerate, restore

__all__ = ["accelerate", "restore"]
