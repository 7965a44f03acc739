"""Several layers with the same input as one launch. Each keeps its own tensors, beside the others'."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from subtile.base.errors import SubtileError, Unsupported
from subtile.runtime.linear.derivatives import ACTIVATIONS, Operands, activated
from subtile.runtime.linear.tracking import is_transformed
from subtile.torch import operators
from subtile.torch.activations import is_hooked
from subtile.torch.adjacent import are_adjacent, can_move, is_ordinary, make_adjacent
from subtile.torch.functional import autocast, is_distributed
from subtile.torch.layers import Linear, QuantizedLinear

Layers = Sequence[Any]  # each a `Linear` or a `QuantizedLinear`
_EPILOGUES = {name: operators.epilogue_name(gate=name) for name in ACTIVATIONS}


def is_moved(module: Any) -> bool:
    """Tell whether a module's `forward` is one of our layers' own."""
    forward = getattr(type(module), "forward", None)
    return (forward is Linear.forward and bool(module._library)) or forward is QuantizedLinear.forward


def check(layers: Layers, pinned: set[int]) -> None:
    """Raise the reason why these layers cannot share a launch."""
    parts = [tensor for layer in layers for tensor in layer.tensors() if tensor is not None]
    if any(map(is_distributed, parts)) or any(map(_is_sharded, layers)):
        raise Unsupported("their weights are sharded")
    if any("forward" in vars(layer) and is_hooked(layer) for layer in layers):
        raise Unsupported("each has a wrapper of its own")
    if len({layer.signature for layer in layers}) > 1:
        raise Unsupported("their types, formats or input scales differ")
    if not all(layer.is_whole_blocks for layer in layers):
        raise Unsupported("their rows are not whole blocks of scales")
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


def _like_joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return torch.empty(shape, dtype=parts[0].dtype)


def lay_out(layers: Layers) -> None:
    """Put the layers' tensors side by side. One that lacks the others' bias gets zeros."""
    if not all(is_moved(layer) and not _is_sharded(layer) for layer in layers):
        return
    ws, scales, biases = map(list, zip(*(layer.tensors() for layer in layers), strict=True))
    if (like := next((bias for bias in biases if bias is not None), None)) is not None and is_ordinary(like):
        for at, layer in enumerate(layers):
            if biases[at] is None:
                biases[at] = layer.zero_bias = like.new_zeros(len(ws[at]))
    for parts in (ws, scales, biases):
        if (
            all(x is not None and can_move(x) for x in parts)
            and len({(x.device, x.dtype) for x in parts}) == 1
        ):
            make_adjacent(parts)


def joinable(layers: Layers, x: object) -> Layers:
    """Give as many of the first layers as can now be left uncalled, and computed together for x."""
    found: list[Any] = []
    if isinstance(x, Tensor) and not is_transformed(torch):
        for layer in layers:
            if not is_moved(layer) or is_hooked(layer) or layer.signature != layers[0].signature:
                break
            found.append(layer)
    return found


def together(layers: Layers, x: Tensor, may_be_strided: bool) -> Sequence[Tensor] | None:
    """Give each layer's result, or None if one launch cannot."""
    if (call := _Call.of(layers, x)) is None or (y := call.launch()) is None:
        return None
    sizes = [layer.tensors()[0].shape[0] for layer in layers]
    if may_be_strided or (not torch.compiler.is_compiling() and y.numel() == y.shape[-1]):
        return call.differentiated(y.unsafe_split_with_sizes(sizes, -1))
    return call.differentiated(torch.split_with_sizes_copy(y, sizes, -1))


def gated(layers: Layers, x: Tensor, gate: str) -> Tensor | None:
    """Give `gate(first) * second`. A backward pass needs both halves, so then PyTorch multiplies them."""
    if (call := _Call.of(layers, x)) is None:
        return None
    if not call.needs_derivatives:
        return call.launch(_EPILOGUES[gate])
    if len(layers) == 1 or (halves := together(layers, x, True)) is None:
        return None
    return activated(halves[0], gate) * halves[1]


class _Call:
    def __init__(self, layers: Layers, x: Tensor, ws: Any, scales: Any, biases: Any) -> None:
        self._first, self._x, self._tensors = layers[0], x, (ws, scales, biases)
        self.needs_derivatives = operators.needs_derivatives(x, *ws, *biases)
        self._inputs: tuple[Any, ...] = ()

    @staticmethod
    def of(layers: Layers, x: Tensor) -> "_Call | None":
        ws, scales, biases = zip(*(layer.tensors() for layer in layers), strict=True)
        if any(bias is not None for bias in biases):
            biases = tuple(
                x.zero_bias if bias is None else bias for x, bias in zip(layers, biases, strict=True)
            )
            if any(bias is None or bias.device != ws[0].device for bias in biases):
                return None
        x = autocast(x)
        if x.device != ws[0].device or is_distributed(ws[0]) or not layers[0].takes(x):
            return None
        return _Call(
            layers, x, list(ws), *([] if each[0] is None else list(each) for each in (scales, biases))
        )

    def launch(self, epilogue: str = "") -> Tensor | None:
        is_compiling, (ws, _, biases) = torch.compiler.is_compiling(), self._tensors
        if self.needs_derivatives if is_compiling else not self._are_adjacent():
            return None
        self._inputs = x, *quantized = self._first.inputs(self._x)
        arguments = x, *self._tensors, *quantized, epilogue, *self._first.texts
        if operators.is_unobserved(x, *ws, *biases):
            return operators.run_joined(*arguments)
        with torch.no_grad():
            return operators.joined_linear(*arguments)

    def differentiated(self, results: Sequence[Tensor]) -> Sequence[Tensor]:
        """Give each layer's result the derivatives that it would have had alone."""
        if not self.needs_derivatives:
            return results
        (ws, scales, biases), none, (format, library) = (
            self._tensors,
            [None] * len(results),
            self._first.texts,
        )
        layers = zip(results, ws, scales or none, biases or none, strict=True)
        return [
            operators.with_derivatives(
                partial(_given, y), Operands(self._inputs[0], *tensors), library, format
            )
            for y, *tensors in layers
        ]

    def _are_adjacent(self) -> bool:
        return all(all(map(is_ordinary, parts)) and are_adjacent(parts) for parts in self._tensors if parts)


def _given(y: Tensor, operands: Operands) -> Tensor:
    return y


def _is_sharded(layer: Any) -> bool:
    """Tell whether FSDP owns a layer's parameters, which it may have gathered for the moment."""
    return getattr(layer, "_is_fsdp_managed_module", False)
