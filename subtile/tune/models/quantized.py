"""Which of a model's layers its checkpoint holds quantized, by the rules of the library that loads it."""

import re
from collections.abc import Callable
from typing import Any

from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.pytorch_utils import Conv1D
from transformers.quantizers.base import HfQuantizer
from transformers.quantizers.quantizers_utils import should_convert_module

from subtile.tune.models.layers import Layer

_SKIP_LISTS = ("modules_to_not_convert", "ignored_layers", "llm_int8_skip_modules", "exclude", "ignore")


def quantized_layers(model: Any, config: dict[str, Any]) -> Callable[[Layer], bool]:
    """Make the test of a layer. With an empty `config`, it passes all that quantizers usually convert."""
    method = str(config.get("quant_method")).lower()
    listed = next((config[key] for key in _SKIP_LISTS if config.get(key) is not None), None)
    skipped = listed and [*listed, *_renamed(model, listed)]
    if method == "compressed-tensors":
        return lambda layer: _is_converted(method, config, layer) and not _matches(layer, skipped or ())
    kept = list(model._keep_in_fp32_modules or ())
    skipped = HfQuantizer.get_modules_to_not_convert(model, skipped, kept, method in ("awq", "gptq"))

    def is_quantized(layer: Layer) -> bool:
        name = layer.name.rpartition(".")[0] if layer.choices else layer.name
        if method == "gptq" and layer.module is model.get_output_embeddings():
            return bool(config.get("lm_head"))
        return _is_converted(method, config, layer) and bool(should_convert_module(name, skipped))

    return is_quantized


def checkpoint_name(layer: Layer) -> str:
    """Name a layer as a config's patterns do. Checkpoints have a Linear for each expert."""
    owner, _, leaf = layer.name.rpartition(".")
    return f"{owner}.0.{leaf.removeprefix('gate_')}" if layer.choices else layer.name


def _is_converted(method: str, config: dict[str, Any], layer: Layer) -> bool:
    kind = type(layer.module)
    if method == "mxfp4":
        return bool(layer.choices)
    if method == "fp8":
        return bool(layer.choices) or kind is nn.Linear or "GroupedLinear" in kind.__name__
    if method != "gptq":
        return bool(layer.choices) or issubclass(kind, nn.Linear)
    name = checkpoint_name(layer)
    chosen = [each for group in config.get("modules_in_block_to_quantize") or [[""]] for each in group]
    return (
        (bool(layer.choices) or issubclass(kind, nn.Linear | Conv1D))
        and bool(re.search(r"\.\d+\.", name) and not re.search("vis(ion|ual)|audio", name))  # the text blocks
        and name.endswith(tuple(chosen))
    )


def _matches(layer: Layer, targets: Any) -> bool:
    """Match as compressed-tensors does: by a name, a pattern or a class."""
    name = checkpoint_name(layer)
    classes = ["Linear"] if layer.choices else [each.__name__ for each in type(layer.module).__mro__]
    return any(re.match(x[3:], name) if x.startswith("re:") else x in (name, *classes) for x in targets)


def _renamed(model: Any, names: list[str]) -> list[str]:
    """Give a checkpoint's names as they are in the model, since transformers moves some as it loads."""
    renamed = [f"{name}." for name in names]
    for renaming in get_model_conversion_mapping(model):
        renamed = [renaming.rename_source_key(name)[0] for name in renamed]
    return [name.removesuffix(".") for name in renamed]
