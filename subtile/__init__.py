"""subtile builds, checks and runs AMD GPU GEMM kernel libraries.

The names here are the public Python interface, with `subtile.torch.accelerate`, `subtile.emulator.launch`
and `Fault`. They are imported on first use, so that a command which needs no NumPy does not pay for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from subtile.base.errors import SubtileError, Unsupported

if TYPE_CHECKING:
    from subtile.runtime.library import Library
    from subtile.runtime.mx import dequantize_mx, quantize_mx

__all__ = ["Library", "SubtileError", "Unsupported", "dequantize_mx", "quantize_mx"]

_LAZY = {
    "Library": "subtile.runtime.library",
    "dequantize_mx": "subtile.runtime.mx",
    "quantize_mx": "subtile.runtime.mx",
}


def __getattr__(name: str) -> object:
    if name == "torch":
        return import_module("subtile.torch")
    if name not in _LAZY:
        raise AttributeError(f"module 'subtile' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
