"""Several layers with the same input as one launch. Each keeps its own tensors, beside the others'."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from subtile.base.errors import SubtileError, Unsupported
from subtile.runtime.linear.derivatives import ACTIVATIONS, Operands, activated
from subtile.runtime.linear.tracking import is_transformed
from subtile.torch import operators
from subtile.torch.activations import is_hooked
from subtile.torch.adjacent import are_adjacent, can_move, is_ordinary, make_adjacent
from subtile.torch.functional import autocast, is_distributed
from subtile.torch.layers import Linear, QuantizedLinear

Layers = Sequence[Any]  # each a `Linear` or a `QuantizedLinear`
Rows = list[tuple[Any, Any, Any]]  # each layer's weight, scales and bias
_EPILOGUES = {name: operators.epilogue_name(gate=name) for name in ACTIVATIONS}
_MOST_SPANS = 1 << 14
_SPANS: dict[object, tuple[Any, ...]] = {}  # by all that they depend on. They own no memory


def is_moved(module: Any) -> bool:
    """Tell whether a module's `forward` is one of our layers' own."""
    forward = getattr(type(module), "forward", None)
    return (forward is Linear.forward and module._library != "") or forward is QuantizedLinear.forward


def check(layers: Layers, pinned: set[int]) -> None:
    """Raise the reason why these layers cannot share a launch."""
    rows = [layer.tensors() for layer in layers]
    parts = [tensor for row in rows for tensor in row if tensor is not None]
    if any(map(is_distributed, parts)) or any(map(_is_sharded, layers)):
        raise Unsupported("their weights are sharded")
    if any("forward" in vars(layer) and is_hooked(layer) for layer in layers):
        raise Unsupported("each has a wrapper of its own")
    if not _are_alike(layers, rows):
        raise Unsupported("their types, formats or input scales differ")
    if len(layers) > 1 and not all(layer.is_whole_blocks for layer in layers):
        raise Unsupported("their rows are not whole blocks of scales, or one scale serves all")
    if len(layers) > 1 and not all(x.is_meta or (can_move(x) and x.data_ptr() not in pinned) for x in parts):
        raise Unsupported("their weights share memory with other tensors")


def has_gate_kernel(layers: Layers, gate: str) -> bool:
    """Ask the library, with no tokens. A gate takes halves of the same size."""
    ws, scales, biases = zip(*(layer.tensors() for layer in layers), strict=True)
    format, library = layers[0].texts
    w, scale = _like_joined(ws, 0), _like_joined(scales, operators.joined_axis(format)) if format else None
    bias = next((torch.empty(len(w), dtype=x.dtype) for x in biases if x is not None), None)
    try:
        x, quantized_x, scale_x = layers[0].no_tokens()
        operators.run_linear(x, w, scale, bias, quantized_x, scale_x, format, library, _EPILOGUES[gate])
    except SubtileError:
        return False
    return len(set(map(len, ws))) == 1


def lay_out(layers: Layers) -> None:
    """Put the layers' tensors side by side. One that lacks the others' bias gets zeros."""
    if not all(is_moved(layer) and not _is_sharded(layer) for layer in layers):
        return
    ws, scales, biases = map(list, zip(*(layer.tensors() for layer in layers), strict=True))
    like = next((bias for bias in biases if bias is not None and is_ordinary(bias)), None)
    for at, layer in enumerate(layers):
        if biases[at] is None and like is not None:
            old = layer.zero_bias  # which a captured graph may be reading
            if old is None or (old.device, old.dtype, len(old)) != (like.device, like.dtype, len(ws[at])):
                layer.zero_bias = like.new_zeros(len(ws[at]))
            biases[at] = layer.zero_bias
    for parts in (ws, scales, biases):
        if (
            all(x is not None and can_move(x) for x in parts)
            and len({(x.device, x.dtype) for x in parts}) == 1
        ):
            make_adjacent(parts)


def can_skip(layer: Any) -> bool:
    """Tell whether a layer's result may now be computed without calling it."""
    return is_moved(layer) and not is_hooked(layer)


def together(layers: Layers, x: Tensor, may_be_strided: bool) -> Sequence[Tensor] | None:
    """Give each layer's result, or None if one launch cannot."""
    rows = [layer.tensors() for layer in layers]
    is_tracked = _needs_derivatives(x, rows)
    if (is_tracked and is_compiling()) or (found := _launch(layers, rows, x, "")) is None:
        return None
    (x, y), sizes = found, [w.shape[0] for w, _, _ in rows]
    if may_be_strided or (not is_compiling() and y.numel() == y.shape[-1]):
        results = y.unsafe_split_with_sizes(sizes, -1)
    else:
        results = torch.split_with_sizes_copy(y, sizes, -1)
    if not is_tracked:
        return results
    # Each gets the derivatives that it would have had alone.
    format, library = layers[0].texts
    pairs = zip(results, rows, strict=True)
    return [
        operators.with_derivatives(partial(_given, y), Operands(x, *row), library, format) for y, row in pairs
    ]


def gated(layers: Layers, x: Tensor, gate: str) -> Tensor | None:
    """Give `gate(first) * second`. A backward pass needs both halves, so then PyTorch multiplies them."""
    rows = [layer.tensors() for layer in layers]
    if not _needs_derivatives(x, rows):
        found = _launch(layers, rows, x, _EPILOGUES[gate])
        return None if found is None else found[1]
    halves = together(layers, x, True) if len(layers) > 1 else None
    return None if halves is None else activated(halves[0], gate) * halves[1]


def _launch(layers: Layers, rows: Rows, x: Tensor, epilogue: str) -> tuple[Tensor, Tensor] | None:
    """Give x as the layers take it, and their results side by side, without derivatives."""
    first, x = layers[0], autocast(x) if torch._C._is_any_autocast_enabled() else x
    if not first.takes(x, rows[0][0]) or is_transformed(torch):
        return None
    spans = () if is_compiling() else _spans(layers, rows)
    if spans and operators.is_unobserved(x):
        (x, quantized_x, scale_x), (w, scale, bias), (format, library) = first.inputs(x), spans, first.texts
        try:
            return x, operators.run_linear(x, w, scale, bias, quantized_x, scale_x, format, library, epilogue)
        except Unsupported:  # a built library may lack the gate for a type that the model got later
            return None
    if not (spans or is_compiling()) or not (columns := _columns(layers, rows)):
        return None
    x, *inputs = first.inputs(x)
    with torch.no_grad():
        return x, operators.joined_linear(x, *columns, *inputs, epilogue, *first.texts)


def _spans(layers: Layers, rows: Rows) -> tuple[Any, ...]:
    """View the weights as one, and so the scales and the biases. Give nothing if they lie apart."""
    key: list[object] = []
    for layer, (w, scale, bias) in zip(layers, rows, strict=True):
        if not is_ordinary(w):
            return ()
        bias = layer.zero_bias if bias is None else bias
        key += layer.signature, w.data_ptr(), w.shape, w.dtype, w.is_contiguous()
        key += scale is not None and scale.data_ptr(), bias is not None and (bias.data_ptr(), bias.dtype)
    if (spans := _SPANS.get(known := tuple(key))) is None:
        if len(_SPANS) >= _MOST_SPANS:
            _SPANS.clear()
        columns = _columns(layers, rows)
        is_joined = columns and not rows[0][0].is_meta and all(are_adjacent(each) for each in columns if each)
        spans = _SPANS[known] = operators.spans(columns, layers[0].texts[0]) if is_joined else ()
    return spans


def _columns(layers: Layers, rows: Rows) -> tuple[list[Tensor], ...]:
    """List the weights, the scales and the biases, or nothing if the layers are no longer alike."""
    ws, scales, biases = zip(*rows, strict=True)
    if any(bias is not None for bias in biases):
        biases = tuple(x.zero_bias if bias is None else bias for x, bias in zip(layers, biases, strict=True))
        if any(bias is None or bias.device != ws[0].device for bias in biases):
            return ()
    if is_distributed(ws[0]) or not _are_alike(layers, rows):
        return ()
    return tuple([] if each[0] is None else list(each) for each in (ws, scales, biases))


def _are_alike(layers: Layers, rows: Rows) -> bool:
    kinds = [(x.signature, w.dtype, w.shape[1]) for x, (w, _, _) in zip(layers, rows, strict=True)]
    return all(kind == kinds[0] for kind in kinds)


def _needs_derivatives(x: Tensor, rows: Rows) -> bool:
    return torch.is_grad_enabled() and operators.needs_derivatives(x, *(each for row in rows for each in row))


def _like_joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return torch.empty(shape, dtype=parts[0].dtype)


def _given(y: Tensor, operands: Operands) -> Tensor:
    return y


def _is_sharded(layer: Any) -> bool:
    """Tell whether FSDP owns a layer's parameters, which it may have gathered for the moment."""
    return getattr(layer, "_is_fsdp_managed_module", False)
