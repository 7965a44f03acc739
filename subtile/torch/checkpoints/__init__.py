"""Quantized weights as checkpoints store them.

A new method is one module, and a row in `METHODS`. The module has `scheme`, which reads a layer's settings,
`unpack`, which reads its tensors, and `TENSORS`, their names. It has `settings` if layers may differ.
`loaded` finds a layer's tensors in its module, and `files` finds them in a checkpoint's folder.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch

from subtile.base.errors import Unsupported
from subtile.runtime.library import Library
from subtile.torch.checkpoints import awq, compressed, fp8, gptq, modelopt, mxfp4, quark
from subtile.torch.checkpoints.packing import PackedLayer, even_rows_first, joined, packed
from subtile.torch.checkpoints.scheme import LayerProblem, Scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked

METHODS = {
    "awq": awq,
    "compressed-tensors": compressed,
    "fp8": fp8,
    "gptq": gptq,
    "modelopt": modelopt,
    "mxfp4": mxfp4,
    "quark": quark,
}


def layer_problem(config: Settings | None, name: str, k: int, dtype: str, target: str) -> LayerProblem:
    """Say what `accelerate` asks of a library for a layer, or raise `Unsupported` with why it leaves it.

    `config` is the model's `quantization_config`, or None if that does not apply to the layer.
    """
    if config is None or (settings := layer_settings(config, name)) is None:
        return LayerProblem(dtype, dtype, dtype)
    return scheme_of(settings).problem(k, dtype, target)


def layer_settings(config: Settings, name: str) -> Settings | None:
    """Narrow a `quantization_config` to one layer, or give None if no rule of it quantizes that layer."""
    with _method(config) as method:
        return method.settings(config, name) if hasattr(method, "settings") else config


def scheme_of(settings: Settings) -> Scheme:
    with _method(settings) as method:
        return method.scheme(settings)


def pack(
    layers: Any, dtype: torch.dtype, target: str, lib: Library | None = None, *, interleaved: bool = False
) -> PackedLayer:
    """Pack a `StoredLayer`, a list of them whose rows make one weight, or such a list for each expert.

    `lib` packs 4-bit codes that are on its GPU. With `interleaved`, the even rows go first.
    """
    nested: Any = [layers] if isinstance(layers, StoredLayer) else layers
    as_experts = not isinstance(nested[0], StoredLayer)
    experts: list[list[StoredLayer]] = nested if as_experts else [nested]
    scheme, k = scheme_of(experts[0][0].settings), experts[0][0].shape[-1]
    if any((scheme_of(x.settings), x.shape[-1]) != (scheme, k) for parts in experts for x in parts):
        raise Unsupported("its parts are quantized in different ways")
    settled = scheme.on(target, k)
    matrices = [
        joined([unpack(x._replace(lib=lib)) for x in parts], scheme, as_experts=False) for parts in experts
    ]
    whole = joined(matrices, scheme, as_experts=as_experts)
    return packed(even_rows_first(whole, scheme) if interleaved else whole, settled, k, dtype, target)


def unpack(layer: StoredLayer) -> Unpacked:
    with _method(layer.settings) as method:
        unknown = layer.tensors.keys() - method.TENSORS
    if unknown:
        raise Unsupported(f"it has {', '.join(sorted(unknown))}, whose meaning is not known")
    return method.unpack(layer, scheme_of(layer.settings))


@contextmanager
def _method(settings: Settings) -> Iterator[ModuleType]:
    """Find the method's module, and refuse settings that it cannot read."""
    try:
        name = settings.get("quant_method") or settings["producer"]["name"]  # as ModelOpt had it
        if name.lower() not in METHODS:
            raise Unsupported(f"it is quantized by {name}, not by {', '.join(METHODS)}")
        yield METHODS[name.lower()]
    except (AttributeError, KeyError, TypeError, ValueError, re.error) as error:
        raise Unsupported(f"its quantization_config cannot be read: {error!r}") from error
