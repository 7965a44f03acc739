"""A quantized layer as a checkpoint stores it, and as rows of elements with their scales."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.contract.formats import pack_u4
from subtile.runtime.library import Library
from subtile.runtime.linear.nibble_order import NibbleOrder
from subtile.runtime.mx import unpack_bits
from subtile.runtime.views import view
from subtile.target import ELEMENTS, MX_BLOCK, NV
from subtile.torch.checkpoints.scheme import Scheme, kernel_group

Settings = Mapping[str, Any]  # of one layer, in the words of a `quantization_config`


class StoredLayer(NamedTuple):
    tensors: Mapping[str, Tensor]  # by their names within the layer
    settings: Settings
    shape: tuple[int, ...]  # of the weight: (N, K), or (E, N, K)
    lib: Library | None = None  # which packs 4-bit codes that are on its GPU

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

    def one_scale(self, *names: str) -> Tensor:
        if (found := self.scales(*names)).numel() != 1:
            raise Unsupported(f"its {names[0]} has {found.numel()} values, not one")
        return found.reshape(1)

    def _named(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise Unsupported(f"it has no {name}")
        return self.tensors[name]


class Unpacked(NamedTuple):
    w: Tensor  # its rows are as kernels read them
    scale: Tensor
    zero: Tensor | None = None  # of unsigned codes, on the host
    global_scale: Tensor | None = None  # of each row of NVFP4
    order: Tensor | None = None  # of x's last axis, if w's was sorted
    input_scale: Tensor | None = None  # of a static quantizer
    smoothing: Tensor | None = None  # multiplies x's last axis


class Nibbles(NamedTuple):
    """A matrix whose items each pack some 4-bit codes along its last axis, lowest first."""

    items: Tensor
    is_transposed: bool = False  # that axis is the features
    places: Tensor | None = None  # of each code along it, if they are out of order
    is_signed: bool = False


def awq_places(count: int) -> Tensor:
    """Find each of some codes within words that have the even ones first."""
    codes = torch.arange(count)
    return codes // 8 * 8 + codes % 2 * 4 + codes % 8 // 2


def codes_of(items: Tensor, bits: int) -> Tensor:
    """Split the bit stream along a tensor's last axis into bytes, on the host."""
    return torch.from_numpy(unpack_bits(items.cpu().contiguous().view(torch.uint8).numpy(), bits))


def grouped(
    layer: StoredLayer,
    codes: Tensor | Nibbles,
    scale: Tensor,
    zeros: Tensor,
    scheme: Scheme,
    group_of: Tensor | None = None,
) -> Unpacked:
    """Arrange unsigned codes, and scales and zero points of (N, groups), in a kernel's groups.

    `group_of` is each K's group, where they were quantized out of order.
    """
    (features, k), order = layer.shape, None
    group = scheme.group or k
    in_order = torch.arange(k) // group
    if scale.shape != (features, -(-k // group)) or zeros.shape != scale.shape:
        raise Unsupported(f"its scales, {tuple(scale.shape)}, or zero points do not fit groups of {group}")
    if group_of is not None and not torch.equal(group_of.long().cpu(), in_order):
        groups, order = group_of.long().cpu().sort(stable=True)
        if not torch.equal(groups, in_order):
            raise Unsupported(f"its g_idx does not put {group} elements in each group")
    if isinstance(codes, Nibbles):
        w = _packed_nibbles(layer, codes, torch.arange(k) if order is None else order)
    else:
        w = codes if order is None else codes[:, order]
        w = torch.from_numpy(pack_u4(w.cpu().numpy())).to(w.device) if scheme.element == "u4" else w
    spread, device = in_order[:: kernel_group(scheme.group, k)], w.device
    return Unpacked(
        w, scale.cpu()[:, spread], zeros.cpu()[:, spread], order=order if order is None else order.to(device)
    )


def _packed_nibbles(layer: StoredLayer, codes: Nibbles, along_k: Tensor) -> Tensor:
    indices, items = [torch.arange(layer.shape[0]), along_k], codes.items.contiguous()
    if codes.places is not None:
        indices[not codes.is_transposed] = codes.places[indices[not codes.is_transposed]]
    order = NibbleOrder(indices[0].numpy(), indices[1].numpy(), codes.is_transposed, codes.is_signed)
    if layer.lib and order.suits_gpu(view("w", items, 0)):
        with suppress(Unsupported):  # a built library may lack the kernel
            return layer.lib._pack_int4(items, order).view(torch.uint8)
    return torch.from_numpy(order.pack(items.cpu().numpy())).to(items.device)


def eight_bits(w: Tensor, scale: Tensor, group: int) -> Unpacked:
    """Give a weight that has no blocks one scale for each row, so that all such layers share kernels."""
    if group and scale.shape != (blocks := tuple(-(-size // group) for size in w.shape)):
        raise Unsupported(f"its scales are {tuple(scale.shape)}, and its blocks {blocks}")
    return Unpacked(w, scale if group else _for_each_row(scale, len(w)))


def microscaled(layer: StoredLayer, element: str, elements: str, scales: str) -> Unpacked:
    """Read MX tensors of these names. Six bits become fp8, which holds them exactly."""
    (features, k), bits = layer.shape, ELEMENTS[element].bits
    w = layer.tensor(elements, torch.float8_e4m3fn if bits == 8 else torch.uint8, features, k * bits // 8)
    if bits == 6:
        table = np.arange(64, dtype=np.uint8).view(ELEMENTS[element].numpy).astype(np.float32)
        as_fp8 = torch.from_numpy(table).to(torch.float8_e4m3fn).view(torch.uint8).numpy()
        w = torch.from_numpy(as_fp8[codes_of(w, bits).numpy()]).to(w.device)
    return with_mx_scales(w, layer.tensor(scales, torch.uint8, features, k // MX_BLOCK), bits)


def with_mx_scales(w: Tensor, scales: Tensor, bits: int) -> Unpacked:
    dtype = torch.float4_e2m1fn_x2 if bits == 4 else torch.float8_e4m3fn
    return Unpacked(w.view(dtype), scales.view(torch.float8_e8m0fnu))


def nvfp4(layer: StoredLayer, elements: str, scales: str, global_scale: Tensor) -> Unpacked:
    """Read NVFP4 tensors of these names. A scale of several groups of 16 is repeated."""
    features, k = layer.shape
    pairs = layer.tensor(elements, torch.uint8, features, k // 2).view(torch.float4_e2m1fn_x2)
    repeats = max((layer.settings.get("group_size") or 0) // NV.block, 1)
    given = layer.tensor(scales, None, features, k // NV.block // repeats)  # Quark's layers widen them
    if not torch.equal((scale := given.to(torch.float8_e4m3fn)).float(), given.float()):
        raise Unsupported(f"its {scales} has values that are no fp8")
    scale = scale.view(torch.uint8).repeat_interleave(repeats, 1).view(scale.dtype)
    return Unpacked(pairs, scale, global_scale=_for_each_row(global_scale, features))


def _for_each_row(scale: Tensor, rows: int) -> Tensor:
    if scale.numel() != 1 and scale.shape not in ((rows,), (rows, 1)):
        raise Unsupported(f"its scales, {tuple(scale.shape)}, are not one for each row")
    return scale.flatten().expand(rows)
