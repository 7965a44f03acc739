"""What rewritten methods call. Each function does what the original code did, unless the plan applies."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from subtile.torch import functional, joining
from subtile.torch.activations import is_pure


class FusedGate(NamedTuple):
    layers: tuple[str, ...]
    function: Any  # the activation that was recognised
    name: str


class Plan(NamedTuple):
    """What one module uses of its class's rewriting."""

    products: Mapping[str, str] = {}  # the library for each weight, by its path
    gates: Mapping[str, FusedGate] = {}  # by the key of a `Gate`
    runs: tuple[tuple[str, ...], ...] = ()  # the layers whose weights lie side by side

    def lay_out(self, module: nn.Module) -> None:
        for run in self.runs:
            joining.lay_out([module._modules.get(name) for name in run])


def linear(module: Any, path: str, x: Any, w: Any, bias: Any = None) -> Any:
    if (library := _library(module, path, x, w)) and (bias is None or bias.shape == w.shape[:1]):
        return functional.linear(x, w, bias, library)
    return nn.functional.linear(x, w, bias)


def matmul(module: Any, path: str, x: Any, w: Any, method: str = "") -> Any:
    if library := _library(module, path, x, w):
        return functional.linear(x, w.T, None, library)
    return getattr(x, method)(w) if method else x @ w


def addmm(module: Any, path: str, bias: Any, x: Any, w: Any) -> Any:
    if (library := _library(module, path, x, w)) and bias.shape == w.shape[1:]:
        return functional.linear(x, w.T, bias, library)
    return torch.addmm(bias, x, w)


def bmm(module: Any, path: str, x: Any, w: Any) -> Any:
    if (
        (library := _library(module, path, x, w, 3))
        and x.shape[:-2] == w.shape[:1]
        and not functional.is_distributed(w)
    ):
        return functional.batched_linear(x, w.mT, library)
    return torch.bmm(x, w)


def _library(module: Any, path: str, x: Any, w: Any, axes: int = 2) -> str | None:
    is_layer = isinstance(x, Tensor) and isinstance(w, Tensor) and w.ndim == axes
    return _plan(module).products.get(path) if is_layer else None


def gated(module: Any, key: str, function: Any, x: Any) -> Tensor | None:
    """Compute a gate and its product in one launch, or give None."""
    gate = _plan(module).gates.get(key)
    if gate is None or function is not gate.function or not is_pure(function):
        return None
    layers = [module._modules.get(name) for name in gate.layers]
    is_ready = isinstance(x, Tensor) and all(map(joining.can_skip, layers))
    return joining.gated(layers, x, gate.name) if is_ready else None


def shared(
    module: Any, kept: dict[str, Any], name: str, x: Any, later: tuple[str | None, ...], is_strided: bool
) -> Any:
    """Call a layer. The `later` ones are about to get the same input, so their results are `kept`."""
    if name in kept:
        given, version, y = kept.pop(name)
        if given is x and version == _version(x):
            return y
    names, layers = _neighbours(module, name, later) if isinstance(x, Tensor) else ((), [])
    if len(layers) < 2 or (results := joining.together(layers, x, is_strided)) is None:
        return getattr(module, name)(x)
    version = _version(x)
    for at in range(1, len(layers)):
        kept[names[at]] = x, version, results[at]
    return results[0]


def _neighbours(module: Any, name: str, later: tuple[str | None, ...]) -> tuple[tuple[str, ...], list[Any]]:
    """Give the names from this one on in memory, and as many of those layers as can be computed now."""
    for run in _plan(module).runs:
        if name in run:
            names, layers = run[run.index(name) :], []
            for each in names:
                if not (
                    (each == name or each in later) and joining.can_skip(layer := module._modules.get(each))
                ):
                    break
                layers.append(layer)
            return names, layers
    return (), []


def _plan(module: Any) -> Plan:
    return getattr(module, "_subtile", _NO_PLAN)  # a method may be called on another class's instance


def _version(x: Tensor) -> int:
    return 0 if torch.compiler.is_compiling() or x.is_inference() else x._version


_NO_PLAN = Plan()
