"""A quantized layer as a checkpoint stores it, and as `prepare_weight` takes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.runtime.call import Array
from subtile.torch.checkpoints.scheme import kernel_group

Settings = Mapping[str, Any]  # of one layer, in the words of a `quantization_config`


class StoredLayer(NamedTuple):
    tensors: Mapping[str, Tensor]  # on the CPU, by their names within the layer
    settings: Settings
    shape: tuple[int, ...]  # of the weight: (N, K), or (E, N, K)

    def tensor(self, name: str, dtype: torch.dtype | None, *shape: int | None) -> Tensor:
        """Give a tensor of this type and shape. A size of None is any, and no type is any float."""
        found = self._named(name)
        fits = len(shape) == found.ndim and all(
            x in (None, y) for x, y in zip(shape, found.shape, strict=True)
        )
        if not fits or not (found.dtype == dtype if dtype else found.is_floating_point()):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise Unsupported(
                f"its {name} is {found.dtype} of {tuple(found.shape)}, not {dtype or 'floats'} of ({wanted})"
            )
        return found

    def scales(self, *names: str) -> Tensor:
        """Give the scales under the first of these names that the layer has, as f32. Bytes are E8M0."""
        name = next((name for name in names if name in self.tensors), names[0])
        found = self._named(name)
        if found.dtype != torch.uint8 and not found.is_floating_point():
            raise Unsupported(f"its {name} is {found.dtype}, not floats or E8M0 bytes")
        return (found.view(torch.float8_e8m0fnu) if found.dtype == torch.uint8 else found).float()

    def _named(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise Unsupported(f"it has no {name}")
        return self.tensors[name]


class Unpacked(NamedTuple):
    w: Any
    scale: Tensor
    zero: Array | None = None
    order: Tensor | None = None  # of x's last axis, if w's was sorted
    input_scale: Tensor | None = None  # of a static quantizer


def nibbles(words: Tensor) -> Array:
    """Split each int32 along the last axis into its eight codes, lowest first."""
    pairs = words.contiguous().numpy().view(np.uint8)
    return np.stack([pairs & 0xF, pairs >> 4], axis=-1).reshape(*words.shape[:-1], 8 * words.shape[-1])


def four_bits(
    codes: Array, scale: Tensor, zeros: Array, group: int, group_of: Tensor | None = None
) -> Unpacked:
    """Arrange unsigned codes of (N, K), and scales and zero points of (N, groups), in a kernel's groups.

    A `group` of 0 is a whole row. `group_of` is each K's group, where they were quantized out of order.
    """
    k, order = codes.shape[1], None
    group = group or k
    size, in_order = kernel_group(group, k), torch.arange(k) // group
    if scale.shape != (len(codes), -(-k // group)) or zeros.shape != scale.shape:
        raise Unsupported(f"its scales, {tuple(scale.shape)}, or zero points do not fit groups of {group}")
    if group_of is not None and not torch.equal(group_of.long(), in_order):
        groups, order = group_of.long().sort(stable=True)
        if not torch.equal(groups, in_order):
            raise Unsupported(f"its g_idx does not put {group} elements in each group")
        codes = codes[:, order.numpy()]
    spread = in_order[::size]
    zero = zeros[:, spread.numpy()].view(ml_dtypes.uint4)
    return Unpacked(codes.view(ml_dtypes.uint4), scale[:, spread], zero, order)


def eight_bits(w: Tensor, scale: Tensor, group: int, input_scale: Tensor | None) -> Unpacked:
    """Give a weight that has no blocks one scale for each row, so that all such layers share kernels."""
    if input_scale is not None and input_scale.numel() != 1:
        raise Unsupported(f"its input has {input_scale.numel()} scales, not one")
    if not group:
        if scale.numel() != 1 and scale.shape not in ((len(w),), (len(w), 1)):
            raise Unsupported(f"its scales, {tuple(scale.shape)}, are not one for each row")
        scale = scale.flatten().expand(len(w))
    return Unpacked(w, scale, input_scale=None if input_scale is None else input_scale.reshape(1))


def microscaled(pairs: Tensor, scales: Tensor) -> Unpacked:
    return Unpacked(pairs.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu))
