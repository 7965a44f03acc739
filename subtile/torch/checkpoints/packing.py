"""From a checkpoint's layers to the tensors that kernels read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.derivatives import as_integers
from subtile.runtime.linear.weights import Format, pack_weight
from subtile.runtime.linear.weights.int4 import grouped_scales
from subtile.runtime.views import view
from subtile.target import ELEMENTS, GROUPS
from subtile.torch.checkpoints.scheme import FNUZ_FACTOR, Quantizer, Scheme, kernel_group
from subtile.torch.checkpoints.stored import Unpacked

SIXTEEN_BITS = (torch.bfloat16, torch.float16)
_OF_ROWS = ("w", "scale", "zero", "global_scale")


class PackedLayer(NamedTuple):
    """A layer computes `linear(quantizer((x * smoothing)[..., order], input_scale), weight)`."""

    name: str
    k: int
    format: Format
    elements: Tensor  # integers, on the device of the checkpoint's
    scales: Tensor
    quantizer: Quantizer | None
    order: Tensor | None
    input_scale: Tensor | None  # f32
    smoothing: Tensor | None  # f32


def joined(parts: Sequence[Unpacked], scheme: Scheme, *, as_experts: bool) -> Unpacked:
    """Put layers' rows end to end, or stack them. Of their inputs' static scales, the largest serves."""
    if len(parts) == 1 and not as_experts:
        return parts[0]
    has_blocks = scheme.group and not ELEMENTS[scheme.element].scaling
    if has_blocks and not as_experts and any(len(each.w) % BLOCK_SIDE for each in parts[:-1]):
        raise Unsupported(f"the rows of its parts are not whole blocks of {BLOCK_SIDE}")
    is_rigid = scheme.quantizer and ELEMENTS[scheme.quantizer.element].is_integer  # a float has room below
    for name in ("order", "smoothing", *["input_scale"] * bool(is_rigid)):
        first, *others = (getattr(each, name) for each in parts)
        if not all(x is first or (x is not None and first is not None and x.equal(first)) for x in others):
            raise Unsupported(f"its parts differ in their {name}, so they cannot share an input")
    fields: dict[str, Any] = {}
    for name in (*_OF_ROWS, "input_scale"):
        if (tensors := [getattr(each, name) for each in parts])[0] is not None:
            dtype = tensors[0].dtype  # narrow floats are joined as bytes
            if any(x.dtype != dtype for x in tensors):
                raise Unsupported(f"its parts differ in the type of their {name}")
            join = torch.stack if as_experts else torch.cat
            whole = join([x.view(torch.uint8) if x.itemsize == 1 else x for x in tensors]).view(dtype)
            fields[name] = whole.amax().reshape(1) if name == "input_scale" else whole
    return parts[0]._replace(**fields)


def even_rows_first(layer: Unpacked, scheme: Scheme) -> Unpacked:
    if scheme.group and not ELEMENTS[scheme.element].scaling:
        raise Unsupported("its gate's rows are interleaved within blocks")
    axis, rows = layer.w.ndim - 2, torch.arange(layer.w.shape[-2])
    order, fields = torch.cat([rows[::2], rows[1::2]]), dict[str, Any]()
    for name in _OF_ROWS:
        if (x := getattr(layer, name)) is not None:
            plain = x.view(torch.uint8) if x.itemsize == 1 else x
            fields[name] = plain.index_select(axis, order.to(x.device)).view(x.dtype)
    return layer._replace(**fields)


def packed(layer: Unpacked, scheme: Scheme, k: int, dtype: torch.dtype, target: str) -> PackedLayer:
    """Pack for a scheme that is settled for the target. Scales pass through the host."""
    w, scale, inputs, input_scale = layer.w, layer.scale.cpu(), scheme.quantizer, layer.input_scale
    if scheme.element == "fp8_fnuz":
        w, scale = (w.float() / FNUZ_FACTOR).to(torch.float8_e4m3fnuz), scale * FNUZ_FACTOR
    if input_scale is not None and inputs and inputs.element == "fp8_fnuz":
        input_scale = input_scale * FNUZ_FACTOR
    if ELEMENTS[scheme.element].scaling == GROUPS:
        scales, zeros = (
            view("scale", x, 0).host("packing") for x in (_in_sixteen_bits(scale, dtype), layer.zero)
        )
        format, words = grouped_scales(
            scheme.element, scales, zeros, k, kernel_group(scheme.group, k), target
        )
    else:
        # Only MX's packing reads the elements, to find the blocks that are all zero.
        shaped = (
            w.cpu() if ELEMENTS[scheme.element].is_mx else torch.empty(w.shape, dtype=w.dtype, device="cpu")
        )
        factors = None if layer.global_scale is None else layer.global_scale.cpu()
        # With no target, 8-bit weights that are never widened all get one format, and can share launches.
        is_widened = ELEMENTS[scheme.element].scaling or not inputs or inputs.fake
        arrays = Arrays(0, w=shaped, scale=scale, global_scale=factors)
        format, _, found = pack_weight(arrays, target if is_widened else "")
        assert found
        words = found
    tensors = w.view(torch.int8).contiguous(), as_integers(words.memory).to(w.device)
    return PackedLayer(
        scheme.name,
        k,
        format,
        *tensors,
        inputs,
        layer.order,
        input_scale if inputs else None,
        layer.smoothing,
    )


def _in_sixteen_bits(scale: Tensor, dtype: torch.dtype) -> Tensor:
    """Give integers' scales the model's type. An f32 model needs them exact."""
    if dtype in SIXTEEN_BITS:
        return scale.to(dtype)
    for each in SIXTEEN_BITS:
        if torch.equal(scale.to(each).float(), scale.float()):
            return scale.to(each)
    raise Unsupported("its scales need more than 16 bits; load the model in bfloat16 or float16")
