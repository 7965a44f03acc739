"""A quantized layer as a checkpoint has it, and as `prepare_weight` takes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.runtime.call import Array
from subtile.runtime.linear.weights.int4 import GROUPS
from subtile.torch.activations import Quantizer


class Packed(NamedTuple):
    tensors: Mapping[str, Tensor]  # on the CPU, by their names within the layer
    settings: Mapping[str, Any]  # in the words of a `quantization_config`
    features: int
    k: int

    def tensor(self, name: str, dtype: torch.dtype | None, *shape: int | None) -> Tensor:
        """A size of None may be any, and no type is any float."""
        if name not in self.tensors:
            raise Unsupported(f"it has no {name}")
        found = self.tensors[name]
        fits = len(shape) == found.ndim and all(
            x in (None, y) for x, y in zip(shape, found.shape, strict=True)
        )
        if not fits or not (found.dtype == dtype if dtype else found.is_floating_point()):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise Unsupported(
                f"its {name} is {found.dtype} of {tuple(found.shape)}, not {dtype or 'floats'} of ({wanted})"
            )
        return found


class Unpacked(NamedTuple):
    format: str
    w: Any
    scale: Tensor
    zero: Array | None = None
    quantizer: Quantizer | None = None
    order: Tensor | None = None  # of x's last axis, if w's was sorted


def nibbles(words: Tensor) -> Array:
    """The eight codes of each int32 along the last axis, lowest first."""
    pairs = words.contiguous().numpy().view(np.uint8)
    return np.stack([pairs & 0xF, pairs >> 4], axis=-1).reshape(*words.shape[:-1], 8 * words.shape[-1])


def four_bits(
    name: str, codes: Array, scale: Tensor, zeros: Array, group: int, group_of: Tensor | None = None
) -> Unpacked:
    """From unsigned codes of (N, K), and scales and zero points of (N, groups).

    `group_of` is each K's group, where they were quantized out of order.
    """
    k, order = codes.shape[1], None
    size = next((size for size in GROUPS[::-1] if group % size == k % size == 0), None)
    if size is None:
        raise Unsupported(f"its groups of {group}, along a K of {k}, are not multiples of {GROUPS[0]}")
    if scale.shape != (len(codes), -(-k // group)) or zeros.shape != scale.shape:
        raise Unsupported(f"its scales, {tuple(scale.shape)}, or zero points do not fit groups of {group}")
    in_order = torch.arange(k) // group
    if group_of is not None and not torch.equal(group_of.long(), in_order):
        groups, order = group_of.long().sort(stable=True)
        if not torch.equal(groups, in_order):
            raise Unsupported(f"its g_idx does not put {group} elements in each group")
        codes = codes[:, order.numpy()]
    spread = in_order[::size]
    zero = zeros[:, spread.numpy()].view(ml_dtypes.uint4)
    return Unpacked(f"{name} int4", codes.view(ml_dtypes.uint4), scale[:, spread], zero, order=order)


def group_size(stated: int | None, k: int, groups: int) -> int:
    return stated if stated and stated > 0 else k // max(groups, 1)


def mxfp4(name: str, pairs: Tensor, scales: Tensor) -> Unpacked:
    return Unpacked(name, pairs.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu))
