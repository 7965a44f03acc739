"""Which of a model's modules are layers, and which of those their parents never call."""

import dis
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

from torch import nn

_NO_VALUES = {"dtype", "device", "shape", "Tensor"}  # after `weight`; the last as in an isinstance


def is_layer(module: nn.Module) -> bool:
    """Tell whether a user would expect the module to move. A wrapper, such as PEFT's, is only its layers."""
    kind = type(module).__name__
    has_sizes = all(isinstance(getattr(module, name, None), int) for name in ("in_features", "out_features"))
    is_candidate = has_sizes or hasattr(module, "qweight") or kind.endswith("Experts") or kind == "Conv1D"
    return is_candidate and not any(is_layer(each) for each in module.modules() if each is not module)


class Bypass(NamedTuple):
    """A module that uses its layer's weight itself."""

    parent: str  # its class
    is_always: bool  # it never calls the layer


def bypasses(model: nn.Module) -> dict[nn.Module, Bypass]:
    return {
        child: Bypass(type(parent).__name__, _read_weights(parent.__class__)[name])
        for parent in model.modules()
        for name, child in parent.named_children()
        if isinstance(child, nn.Linear) and name in _read_weights(parent.__class__)
    }


@cache
def _read_weights(kind: Any) -> dict[str, bool]:
    """Name the attributes whose `weight` a class's methods use, each with whether they use no more of it."""
    if issubclass(kind, nn.TransformerEncoderLayer):  # it calls them only while it trains
        return {"linear1": True, "linear2": True}
    read, used = set[str](), set[str]()
    for code in _methods(kind):
        names = [
            x.argval if x.opname in ("LOAD_ATTR", "LOAD_METHOD") else None for x in dis.get_instructions(code)
        ]
        for at, (name, member) in enumerate(pairwise(names)):
            if name and member not in ("weight", "bias"):
                used.add(name)
            elif name and member == "weight" and not _NO_VALUES.intersection(names[at + 2 : at + 4]):
                read.add(name)
    return {name: name not in used for name in read}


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
