"""Which of a model's modules are layers, and which of those their parents never call."""

import dis
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any

from torch import nn


def is_layer(module: nn.Module) -> bool:
    """Tell whether a user would expect the module to move. A wrapper, such as PEFT's, is only its layers."""
    kind = type(module).__name__
    has_sizes = all(isinstance(getattr(module, name, None), int) for name in ("in_features", "out_features"))
    is_candidate = has_sizes or hasattr(module, "qweight") or kind.endswith("Experts") or kind == "Conv1D"
    return is_candidate and not any(is_layer(each) for each in module.modules() if each is not module)


def bypassed(model: nn.Module) -> dict[nn.Module, str]:
    """Find the layers whose parents multiply by their weights themselves, each with its parent's class."""
    return {
        child: type(parent).__name__
        for parent in model.modules()
        for name, child in parent.named_children()
        if isinstance(child, nn.Linear) and name in _only_read(type(parent))
    }


@cache
def _only_read(kind: Any) -> set[str]:
    """Name the attributes of which a class's methods use nothing but `weight` and `bias`."""
    if issubclass(kind, nn.TransformerEncoderLayer):  # it calls them only while it trains
        return {"linear1", "linear2"}
    read, used = set[str](), set[str]()
    for code in _methods(kind):
        for first, second in pairwise(dis.get_instructions(code)):
            if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                is_read = second.opname == "LOAD_ATTR" and second.argval in ("weight", "bias")
                (read if is_read else used).add(first.argval)
    return read - used


def _methods(kind: type[nn.Module]) -> Iterator[CodeType]:
    """Give the code of `forward`, and of each method that it may reach."""
    names, seen = ["forward"], set()
    while names:
        if (name := names.pop()) not in seen:
            seen.add(name)
            functions = (inspect.unwrap(vars(base)[name]) for base in kind.__mro__ if name in vars(base))
            codes = [each.__code__ for each in functions if inspect.isfunction(each)]
            for code in codes:
                codes += (each for each in code.co_consts if isinstance(each, CodeType))
                names += code.co_names
                yield code
