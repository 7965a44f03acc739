"""`torch.nn.functional.linear` on a library: for plain tensors, under autocast, and for DTensors."""

from typing import Any

import torch
from torch import Tensor

from subtile.torch import operators


def autocast(tensor: Any) -> Any:
    """Cast a tensor as autocast does for `torch.nn.functional.linear`."""
    if tensor is None or tensor.is_meta or not torch.is_autocast_enabled(tensor.device.type):
        return tensor
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if is_eligible else tensor


def linear(x: Tensor, w: Tensor, bias: Tensor | None, library: str) -> Tensor:
    if torch._C._is_any_autocast_enabled():
        x, w, bias = autocast(x), autocast(w), autocast(bias)
    if operators.is_unobserved(x, w, bias):
        return operators.run_linear(x, w, None, bias, None, None, "", library)
    if is_distributed(w):
        return _on_shards(x, w, bias, library)
    return operators.linear(x, w, None, bias, None, None, "", library)


def batched_linear(x: Tensor, w: Tensor, library: str) -> Tensor:
    """Multiply each of a batch by its own weight, as experts that all have the same number of tokens."""
    (batch, tokens, k), x, w = x.shape, autocast(x), autocast(w)
    offsets = torch.arange(1, batch + 1, dtype=torch.int32, device=x.device) * tokens
    y = operators.grouped_linear(
        x.reshape(batch * tokens, k), w, None, None, None, None, offsets, None, "", "", library
    )
    return y.view(batch, tokens, w.shape[1])


def check_kernel(w: Tensor, bias: Tensor | None, library: str, dtype: torch.dtype | None = None) -> None:
    """Raise unless the library has a kernel for such a layer. With no tokens, nothing runs."""
    w, bias = (x if x is None else torch.empty(x.shape, dtype=dtype or x.dtype) for x in (w, bias))
    operators.run_linear(w[:0], w, None, bias, None, None, "", library)


def is_distributed(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh") and hasattr(tensor, "placements")


def _on_shards(x: Any, w: Any, bias: Any, library: str) -> Tensor:
    """Multiply each rank's shards. The weight stays where it is, and x is brought to suit it."""
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    last, whole, summed = x.ndim - 1, Replicate(), Partial()
    rules = []  # for each axis of the mesh: the placements of x, w and the result, and of two gradients
    for of_x, of_w in zip(x.placements, w.placements, strict=True):
        if of_w == Shard(0):
            rules.append((whole, of_w, Shard(last), summed, of_w))
        elif of_w == Shard(1):
            rules.append((Shard(last), of_w, summed, Shard(last), of_w))
        elif type(of_x) is Shard and of_x.dim < last:
            rules.append((of_x, whole, of_x, of_x, summed))
        else:
            rules.append((whole,) * 5)
    of_x, of_w, of_y, of_dx, of_dw = zip(*rules, strict=True)
    local_x = x.redistribute(placements=of_x).to_local(grad_placements=of_dx)
    local_w = w.redistribute(placements=of_w).to_local(grad_placements=of_dw)
    is_fused = bias is not None and summed not in of_y and tuple(bias.placements) == of_w
    y = linear(local_x, local_w, bias.to_local(grad_placements=of_dw) if is_fused else None, library)
    shape = torch.Size((*x.shape[:-1], w.shape[0]))
    stride = torch._prims_common.make_contiguous_strides_for(shape)
    y = DTensor.from_local(y, w.device_mesh, of_y, shape=shape, stride=stride)
    return y if bias is None or is_fused else y + bias
