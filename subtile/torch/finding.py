"""Which of a model's modules are layers, and which of those their parents never call."""

import dis
import re
from contextlib import suppress
from functools import cache
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from torch import nn

from subtile.base.errors import Unsupported
from subtile.torch.experts import Experts
from subtile.torch.rewriting.classes import methods, original_class

_NO_VALUES = {"dtype", "device", "shape", "Tensor"}  # after `weight`; the last as in an isinstance


def is_layer(module: nn.Module) -> bool:
    """Tell whether a user would expect the module to move. A wrapper, such as PEFT's, is only its layers."""
    kind = type(module).__name__
    has_sizes = all(isinstance(getattr(module, name, None), int) for name in ("in_features", "out_features"))
    is_candidate = (
        has_sizes or hasattr(module, "qweight") or is_experts(module) or kind == "MultiheadAttention"
    )
    has_matrix = any(x.ndim > 1 for x in module.parameters(recurse=False))
    return is_candidate and (has_matrix or not any(is_layer(x) for x in module.modules() if x is not module))


def is_experts(module: nn.Module) -> bool:
    return type(module).__name__.endswith("Experts") or hasattr(module, "is_concatenated")


def count_weights(module: Any) -> int:
    """Count the values in a layer's matrices, however it has packed them."""
    if isinstance(getattr(module, "in_features", None), int) and isinstance(
        getattr(module, "out_features", None), int
    ):
        return module.in_features * module.out_features
    if is_experts(module):
        with suppress(Unsupported):
            return sum(map(prod, Experts.shapes(module).values()))
    tensors = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
    matrices = [(name, x) for name, x in tensors if x.ndim > 1 and not re.search("bias|scale|zero", name)]
    return sum(x.numel() * (8 if name == "qweight" else 1) for name, x in matrices)


class Bypass(NamedTuple):
    """A module that uses its layer's weight itself."""

    parent: nn.Module
    is_always: bool  # it never calls the layer


def bypasses(model: nn.Module) -> dict[nn.Module, Bypass]:
    return {
        child: Bypass(parent, _read_weights(original_class(parent))[name])
        for parent in model.modules()
        for name, child in parent.named_children()
        if isinstance(child, nn.Linear) and name in _read_weights(original_class(parent))
    }


@cache
def _read_weights(kind: Any) -> dict[str, bool]:
    """Name the attributes whose `weight` a class's methods use, each with whether they use no more of it."""
    if issubclass(kind, nn.TransformerEncoderLayer):  # it calls them only while it trains
        return {"linear1": True, "linear2": True}
    read, used = set[str](), set[str]()
    for _, code in methods(kind):
        names = [
            x.argval if x.opname in ("LOAD_ATTR", "LOAD_METHOD") else None for x in dis.get_instructions(code)
        ]
        for at, (name, member) in enumerate(pairwise(names)):
            if name and member not in ("weight", "bias"):
                used.add(name)
            elif name and member == "weight" and not _NO_VALUES.intersection(names[at + 2 : at + 4]):
                read.add(name)
    return {name: name not in used for name in read}
