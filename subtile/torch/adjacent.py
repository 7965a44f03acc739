"""Tensors that lie end to end in memory, so that one kernel can read them as one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

_ORDINARY = Tensor, torch.nn.Parameter


def is_ordinary(tensor: Tensor) -> bool:
    return type(tensor) in _ORDINARY


def are_adjacent(parts: Sequence[Tensor]) -> bool:
    return parts[-1].is_contiguous() and all(
        x.is_contiguous() and x.data_ptr() + x.nbytes == y.data_ptr() and x.dtype == y.dtype
        for x, y in pairwise(parts)
    )


def can_move(tensor: Tensor) -> bool:
    """Tell whether a tensor's memory is its own, and no part of a flat buffer or of another process."""
    if not is_ordinary(tensor) or tensor.is_meta or not tensor.is_contiguous():
        return False
    return tensor.untyped_storage().nbytes() == tensor.nbytes and not (tensor.is_cpu and tensor.is_shared())


def make_adjacent(parts: Sequence[Tensor]) -> None:
    """Move the values of tensors into one allocation, as `Module.to` moves them to a device.

    Each gets a storage of its own there. Code that saves models takes a shared storage for tied weights.
    """
    if not are_adjacent(parts):
        whole, start = torch.cat([part.detach().flatten() for part in parts]).untyped_storage(), 0
        for part in parts:
            with torch.inference_mode(part.is_inference()):
                part.data = part.new_empty(0).set_(whole[start : start + part.nbytes], 0, part.shape)
            start += part.nbytes


def spanning(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """View adjacent tensors as their concatenation. It is valid only while they live."""
    first, shape = parts[0], list(parts[0].shape)
    shape[axis], size = sum(part.shape[axis] for part in parts), sum(part.nbytes for part in parts)
    memory = torch._C._construct_storage_from_data_pointer(first.data_ptr(), first.device, size)
    return first.new_empty(0, dtype=first.dtype).set_(memory, 0, shape)
