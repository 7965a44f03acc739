"""Plain experts, as an implementation in transformers' `ExpertsInterface`. This imports transformers.

A module keeps its class and its parameters. Its own copy of the config names the implementation.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from subtile.base.errors import Unsupported
from subtile.torch.activations import is_hooked
from subtile.torch.experts import Projection, first_weight, keywords_of, middle_of, mix
from subtile.torch.functional import autocast

_NAME = "subtile"


class Moved(NamedTuple):
    library: str
    epilogue: str
    activation: Any  # the module's, when the epilogue was chosen
    config: Any  # that it had

    def restore(self, module: Any) -> None:
        module.config = self.config


def prepare(module: Any, library: str) -> Callable[[], None]:
    """Give the function that moves these experts, or raise the reason why they stay."""
    forwards = (vars(kind).get("forward") for kind in type(module).__mro__)
    closures = (inspect.getclosurevars(each).nonlocals for each in forwards if inspect.isfunction(each))
    if not any(each.get("experts_interface") is ALL_EXPERTS_FUNCTIONS for each in closures):
        raise Unsupported(f"a {type(module).__name__} does not use transformers' interface for experts")
    epilogue, first = "", first_weight(module)
    for name in (first, "down_proj"):
        w, bias = _tensors(module, name)
        shape, projection = (
            tuple(w.shape),
            Projection.plain(torch.empty(w.shape, dtype=w.dtype), bias, library),
        )
        if not (name == first and (epilogue := projection.fuses(shape, w.dtype, keywords_of(module)))):
            projection.check(shape, w.dtype)

    def move() -> None:
        config = getattr(module, "_subtile_experts", module).config
        module._subtile_experts = Moved(library, epilogue, getattr(module, "act_fn", None), config)
        module.config = copy.copy(config)
        module.config._experts_implementation_internal = _NAME

    return move


def _tensors(module: Any, name: str) -> tuple[Tensor, Tensor | None]:
    w, bias = autocast(getattr(module, name)), getattr(module, f"{name}_bias") if module.has_bias else None
    return w.mT if module.is_transposed else w, autocast(bias)


def _forward(self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    if (moved := getattr(self, "_subtile_experts", None)) is None:
        raise Unsupported("these experts have no library yet: call subtile.torch.accelerate on the model")
    (w, bias), activation = _tensors(self, first_weight(self)), getattr(self, "act_fn", None)
    up, down = (
        Projection.plain(w, bias, moved.library),
        Projection.plain(*_tensors(self, "down_proj"), moved.library),
    )
    # A backward pass would have to compute again what a fused activation never stores.
    is_fused = (
        moved.epilogue and activation is moved.activation and not (self.training and torch.is_grad_enabled())
    )
    is_fused = is_fused and not (isinstance(activation, torch.nn.Module) and is_hooked(activation))
    finish = self._apply_post_expert_norm if getattr(self, "has_post_expert_norm", False) else None
    middle = moved.epilogue if is_fused else middle_of(self)
    return mix(hidden_states, top_k_index, top_k_weights, len(w), up, middle, down, moved.library, finish)


ALL_EXPERTS_FUNCTIONS.register(_NAME, _forward)
