"""Which of the kernels' activations or gates a model's function is, found by calling it.

Models spell one activation in many ways, as a module, a function or a formula. Values do not lie.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from subtile.runtime.linear.derivatives import ACTIVATIONS, activated

_NAMES = [name for name in ACTIVATIONS if name not in (None, "clamp")]
_FAR = 2.0**16  # past any limit that a model has
_TOLERANCE = 2e-6  # a function may compute in f32, and GELU's two forms differ by 5e-4

Function = Callable[[Tensor], Tensor]


def activation_of(function: Function) -> str | None:
    """Name the activation that a function computes, if a kernel has it."""
    x = _samples()
    y = _call(function, x)
    return next((name for name in _NAMES if _is_close(y, activated(x, name))), None)


def gate_of(function: Function, is_interleaved: bool = False) -> Any:
    """Give the `gate` of `linear` for a function of both halves, or None if no kernel has it."""

    def of_halves(x: Tensor) -> Tensor:
        return function(torch.stack(x.chunk(2, -1), -1).flatten(-2) if is_interleaved else x)

    x = torch.cat([_samples(), _samples().flip(0).roll(3, 1)], -1)
    y = _call(of_halves, x)
    return next((gate for gate in _gates(of_halves) if _is_close(y, activated(x, gate=gate))), None)


def is_pure(function: object) -> bool:
    """Tell whether calling a function, if it is a module, can be left out."""
    if not isinstance(function, nn.Module):
        return True
    return not (is_hooked(function) or function._modules or function._parameters or function._buffers)


def depends_on_mode(function: object) -> bool:
    """Tell whether a module may compute something else when it trains than it does now."""
    code = getattr(getattr(function, "forward", function), "__code__", None)
    return code is not None and "training" in code.co_names


def is_hooked(module: nn.Module) -> bool:
    """Tell whether a call of a module does more than run its class's `forward`."""
    everywhere = nn.modules.module
    hooks = (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or everywhere._global_backward_hooks
        or everywhere._global_backward_pre_hooks
    )
    # A device_map's hook brings inputs to the module's device. Unless it offloads, it does no more.
    is_placed = "_hf_hook" in module.__dict__ and getattr(module._hf_hook, "offload", True) is False
    return bool(hooks) or ("forward" in module.__dict__ and not is_placed)


def _gates(function: Function) -> Iterator[Any]:
    yield from _NAMES
    # Both halves at the limit give limit * sigmoid(alpha * limit) * (limit + 1), and so on.
    corners = _call(function, torch.tensor([[_FAR, _FAR], [_FAR, 0], [1, 0]], dtype=torch.float64))
    if corners is not None and corners.numel() == 3:
        top, middle, at_one = corners.flatten()
        alpha, limit = at_one.logit().item(), (top / middle - 1).item()
        yield "clamped_silu", float(f"{alpha:.6g}"), float(f"{limit:.6g}")


def _samples() -> Tensor:
    sizes = torch.cat([torch.linspace(0, 12, 97), torch.logspace(4, 16, 31, base=2)]).double()
    return torch.cat([sizes, -sizes]).view(16, 16).T.contiguous()


def _call(function: Function, x: Tensor) -> Tensor | None:
    try:
        return function(x.clone())
    except Exception:  # it may need a GPU, or its own shape. Then the model goes on calling it
        return None


def _is_close(found: Tensor | None, expected: Tensor) -> bool:
    if not isinstance(found, Tensor) or found.shape != expected.shape:
        return False
    return torch.allclose(found.double(), expected, _TOLERANCE, _TOLERANCE)
