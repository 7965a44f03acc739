"""Quantized weights as checkpoints store them.

A new method is one module, and a row in `METHODS`. The module has `scheme`, which reads a layer's settings,
`unpack`, which reads its tensors, and `TENSORS`, their names. It has `settings` if layers may differ.
`loaded` finds a layer's tensors in its module, and `files` finds them in a checkpoint's folder.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from subtile.base.errors import Unsupported
from subtile.torch.checkpoints import awq, compressed, fp8, gptq, mxfp4
from subtile.torch.checkpoints.scheme import LayerProblem, Scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer, Unpacked

METHODS = {"awq": awq, "compressed-tensors": compressed, "fp8": fp8, "gptq": gptq, "mxfp4": mxfp4}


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
        name = settings["quant_method"]
        if name.lower() not in METHODS:
            raise Unsupported(f"it is quantized by {name}, not by {', '.join(METHODS)}")
        yield METHODS[name.lower()]
    except (AttributeError, KeyError, TypeError, ValueError, re.error) as error:
        raise Unsupported(f"its quantization_config cannot be read: {error!r}") from error
