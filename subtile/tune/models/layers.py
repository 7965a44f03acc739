"""The weight GEMMs among a model's modules."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import nn
from transformers.pytorch_utils import Conv1D

_CHOICE_COUNTS = ("top_k", "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k")
_NO_GEMMS = (nn.Embedding, nn.modules.conv._ConvNd, nn.LayerNorm)
_TABLES = re.compile(r"embed|pos|token|query|latent|codebook|bias|norm|scale|conv|log")  # are not multiplied
_LEAST_SIDE = 32  # of a matrix that is worth a mention


class Layer(NamedTuple):
    name: str
    module: Any
    outputs: int
    inputs: int
    has_bias: bool
    batch: int = 1  # of weights with this shape
    choices: int = 0  # of routed experts: how many each token goes to


class Survey(NamedTuple):
    layers: list[Layer]
    unclear: list[str]  # matrices that may be multiplied, in a way that their module does not state


def survey(model: Any) -> Survey:
    found = Survey([], [])
    for name, module in model.named_modules():
        matrices = {key: x.shape for key, x in module.named_parameters(recurse=False) if x.ndim > 1}
        if not matrices or isinstance(module, _NO_GEMMS):
            continue
        if "Experts" in type(module).__name__ and all(len(shape) == 3 for shape in _weights(matrices)):
            found.layers.extend(_experts(model, name, module, matrices))
            continue
        for key, shape in matrices.items():
            if layers := list(_dense(name, module, key, shape)):
                found.layers.extend(layers)
            elif sorted(shape)[-2] >= _LEAST_SIDE and not _TABLES.search(f"{name}.{key}".lower()):
                found.unclear.append(f"{name}.{key}")
    return found


def _weights(matrices: dict[str, Any]) -> list[Any]:
    return [shape for key, shape in matrices.items() if not key.endswith("bias")]


def _dense(name: str, module: Any, key: str, shape: tuple[int, ...]) -> Iterator[Layer]:
    if len(shape) != 2:
        return
    (rows, columns), kind = shape, type(module).__name__
    has_bias = isinstance(getattr(module, key.replace("weight", "bias"), None), nn.Parameter)
    if key == "weight" and (isinstance(module, nn.Linear) or re.search("Router|Gate", kind)):
        groups = getattr(module, "n_groups", 1) if "Grouped" in kind else 1
        yield Layer(name, module, rows // groups, columns, has_bias, groups)
    elif isinstance(module, Conv1D):
        yield Layer(name, module, columns, rows, has_bias)
    elif key == "in_proj_weight":  # transformers pools with it, so Q has another input than K and V
        yield from (Layer(f"{name}.{key}", module, parts * rows // 3, columns, has_bias) for parts in (1, 2))
    elif re.search("projection(_weight)?$", key):  # a bare matrix, used as `x @ w`
        yield Layer(f"{name}.{key}", module, columns, rows, False)


def _experts(model: Any, name: str, module: Any, matrices: dict[str, Any]) -> Iterator[Layer]:
    """Give a layer for each stack of weights. Shared experts take every token, and are a plain batch."""
    owners = [model.get_submodule(name.rsplit(".", cut)[0]) for cut in range(name.count(".") + 1)] + [model]
    configs = [each.config.get_text_config() for each in owners if hasattr(each, "config")]
    holders = (*owners[:2], *owners[1].children(), *configs)
    counts = (getattr(each, key, None) for each in holders for key in _CHOICE_COUNTS)
    choices = 0 if "shared" in name.rpartition(".")[2] else next((x for x in counts if type(x) is int), 1)
    first, *_, last = _weights(matrices) * 2
    ends_are_inner = len(matrices) > 1 and (first[2], last[1]) != (configs[0].hidden_size,) * 2
    for key, shape in matrices.items():
        if len(shape) == 3:
            experts, outputs, inputs = shape
            if getattr(module, "is_transposed", ends_are_inner):
                outputs, inputs = inputs, outputs
            has_bias = f"{key}_bias" in matrices
            yield Layer(f"{name}.{key}", module, outputs, inputs, has_bias, experts, choices)
