"""`torch.ops.subtile.linear` and `grouped_linear`.

A graph holds only tensors and numbers, so an operator finds its library and prepared weight by a number.
"""

from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch import Tensor

from subtile.base.errors import SubtileError
from subtile.runtime.library import Library

_TARGETS: "WeakValueDictionary[int, Target]" = WeakValueDictionary()
_SIBLINGS: WeakKeyDictionary[Library, dict[int, Library]] = WeakKeyDictionary()  # by GPU, with -1 for the CPU
_numbers = count()


class Target:
    """A library, and perhaps a prepared weight. Its number is valid while it lives."""

    def __init__(self, lib: Library, *weight: Any) -> None:
        """`weight` has the arguments of `prepare_weight`. It goes to a GPU when it is first used there."""
        self.lib, self.number, self._siblings = lib, next(_numbers), _SIBLINGS.setdefault(lib, {})
        self.weight = self.library().prepare_weight(*weight) if weight else None
        _TARGETS[self.number] = self

    def library(self, device: int = -1) -> Library:
        """On the emulator for the CPU. For a GPU, that must be current."""
        if device not in self._siblings:
            self._siblings[device] = self.lib._reopened("emulator" if device < 0 else "hip")
        return self._siblings[device]

    def run(
        self, function: Any, x: Tensor, weight: Tensor | None, *arguments: Any, **keywords: Any
    ) -> Tensor:
        device, w = x.get_device(), self.weight if weight is None else weight
        if x.is_cuda and device != torch.cuda.current_device():
            with torch.cuda.device(device):
                return self.run(function, x, weight, *arguments, **keywords)
        result: Tensor = function(self.library(device), x, w, *arguments, **keywords)
        return result

    def __deepcopy__(self, memo: object) -> "Target":
        return self

    def __reduce__(self) -> Any:
        raise SubtileError("an accelerated model cannot be pickled; save its state_dict")


def _target(number: int) -> Target:
    try:
        return _TARGETS[number]
    except KeyError:
        raise SubtileError(
            "this graph calls a layer that is gone; keep the accelerated model alive"
        ) from None


def _result_type(x: Tensor) -> torch.dtype:
    return x.dtype if x.itemsize > 1 else torch.bfloat16


@torch.library.custom_op("subtile::linear", mutates_args=())
def linear(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, scale_x: Tensor | None, target: int, features: int
) -> Tensor:
    """Without a `weight`, it takes the target's."""
    return _target(target).run(Library.linear, x, weight, bias, scale_x=scale_x)


@linear.register_fake
def _(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, scale_x: Tensor | None, target: int, features: int
) -> Tensor:
    return x.new_empty((*x.shape[:-1], features), dtype=_result_type(x))


@torch.library.custom_op("subtile::grouped_linear", mutates_args=())
def grouped_linear(
    x: Tensor,
    offsets: Tensor,
    bias: Tensor | None,
    gather: Tensor | None,
    scatter: Tensor | None,
    row_scale: Tensor | None,
    target: int,
    features: int,
) -> Tensor:
    routing = {"gather": gather, "scatter": scatter, "row_scale": row_scale}
    return _target(target).run(Library.grouped_linear, x, None, offsets, bias, **routing)


@grouped_linear.register_fake
def _(
    x: Tensor,
    offsets: Tensor,
    bias: Tensor | None,
    gather: Tensor | None,
    scatter: Tensor | None,
    row_scale: Tensor | None,
    target: int,
    features: int,
) -> Tensor:
    return x.new_empty(((x if gather is None else gather).shape[0], features), dtype=_result_type(x))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])


def _gradients(ctx: Any, of_y: Tensor) -> tuple[Tensor | None, ...]:
    """By PyTorch's own GEMMs."""
    (x, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
    rows = of_y.reshape(-1, of_y.shape[-1])
    return (
        of_y @ weight if needed[0] else None,
        rows.T @ x.reshape(-1, x.shape[-1]) if needed[1] else None,
        rows.sum(0) if needed[2] else None,
        *[None] * 3,
    )


linear.register_autograd(_gradients, setup_context=_save)
