"""Which of a model's layers move to a library, and why the others stay."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.runtime.library import Library
from subtile.runtime.problem import InvalidArgument
from subtile.torch.checkpoints import unpack
from subtile.torch.checkpoints.files import Checkpoint
from subtile.torch.checkpoints.loaded import own_tensors, settings_of
from subtile.torch.checkpoints.packed import Packed
from subtile.torch.layers import Experts, Frozen, Linear, QuantizedLinear
from subtile.torch.operators import Target

Model = TypeVar("Model", bound=nn.Module)


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def accelerate(
    model: Model,
    lib: Library,
    *,
    checkpoint: str | PathLike[str] | None = None,
    report: Callable[[str], object] | None = _to_stderr,
) -> Model:
    """Move the model's Linear layers to `lib` in place, and return the model.

    Quantized weights come from the layers themselves, or from the folder `checkpoint`.
    `report` is told which layers moved, and why any did not.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgument(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(lib, Library):
        raise InvalidArgument(f"lib must come from subtile.Library.open, not be a {type(lib).__name__}")
    mover = _Mover(model, lib, None if checkpoint is None else Checkpoint(Path(checkpoint)))
    outcomes: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for name, module in mover.layers:
        try:
            outcomes[True, mover.move(name, module)].append(name)
        except SubtileError as error:
            outcomes[False, str(error)].append(name)
    if report:
        report(_summary(outcomes, lib.target))
    return model


class _Mover:
    def __init__(self, model: nn.Module, lib: Library, checkpoint: Checkpoint | None) -> None:
        self._lib, self._plain, self._checkpoint = lib, Target(lib), checkpoint
        self._in_files = checkpoint.quantized if checkpoint else set()
        modules = dict(model.named_modules())
        if missing := sorted(self._in_files - modules.keys()):
            raise InvalidArgument(
                f"checkpoint has {len(missing)} layers that the model lacks: {missing[0]}, ..."
            )
        self.layers = [(name, x) for name, x in modules.items() if name in self._in_files or _is_a_layer(x)]
        quantized = {
            x for _, x in self.layers if type(x) is not nn.Linear or hasattr(x, "quantization_scheme")
        }
        types = Counter[torch.dtype]()
        for parameter in (p for x in modules.values() if x not in quantized for p in x.parameters(False)):
            types[parameter.dtype] += parameter.numel()
        self._dtype = next((dtype for dtype, _ in types.most_common() if dtype.is_floating_point), None)

    def move(self, name: str, module: nn.Module) -> str:
        """Says what the layer became, or raises the reason why it is unchanged."""
        if isinstance(module, Frozen):
            raise Unsupported("it has been moved before, and stays with that library")
        if hasattr(module, "_hf_hook") or next(module.children(), None) is not None:
            raise Unsupported("it has modules of its own, or its weights are offloaded")
        if self._checkpoint and name in self._in_files:
            tensors, settings = self._checkpoint.tensors(name), self._checkpoint.settings(name)
        elif own := settings_of(module):
            tensors, settings = own_tensors(module), own
        else:
            return self._move_plain(module)
        if any(tensor.is_meta for tensor in tensors.values()):
            raise Unsupported("its weights are not loaded")
        tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
        if "gate_up_proj_blocks" in tensors:
            Experts.replace(module, Packed(tensors, settings, 0, 0), self._lib, self._dtype)
        elif sizes := _sizes(module):
            layer = Packed(tensors, settings, *sizes)
            QuantizedLinear.replace(module, layer, unpack(layer), self._lib, self._dtype)
        else:
            raise Unsupported(f"a {type(module).__name__} is no Linear")
        return module.extra_repr()

    def _move_plain(self, module: nn.Module) -> str:
        kind = type(module).__name__
        if kind.endswith("Experts"):
            raise Unsupported("of experts, only gpt-oss's MXFP4 blocks move, and they need checkpoint=")
        if type(module) not in (nn.Linear, Linear) or "forward" in vars(module):
            raise Unsupported(f"this {kind} may not compute what torch.nn.Linear does, or is never called")
        assert isinstance(module, nn.Linear)
        if type(module.weight) not in (nn.Parameter, torch.Tensor):
            raise Unsupported(f"its weight is a {type(module.weight).__name__}")
        Linear.replace(module, self._plain)
        return str(module.weight.dtype).removeprefix("torch.")


def _sizes(module: nn.Module) -> tuple[int, int] | None:
    sizes = getattr(module, "out_features", None), getattr(module, "in_features", None)
    return (sizes[0], sizes[1]) if isinstance(sizes[0], int) and isinstance(sizes[1], int) else None


def _is_a_layer(module: nn.Module) -> bool:
    """Anything that a user would expect to move, so that each gets a reason if it does not."""
    kind = type(module).__name__
    return bool(_sizes(module)) or hasattr(module, "qweight") or kind.endswith("Experts") or kind == "Conv1D"


def _summary(outcomes: dict[tuple[bool, str], list[str]], target: str) -> str:
    moved = sum(len(names) for (has_moved, _), names in outcomes.items() if has_moved)
    lines = [f"subtile moved {moved} of {sum(map(len, outcomes.values()))} layers to {target}"]
    for (has_moved, text), names in sorted(outcomes.items(), key=lambda item: not item[0][0]):
        lines.append(f"  moved, as {text}:" if has_moved else f"  left, because {text}:")
        alike = defaultdict(list)
        for name in names:
            alike[re.sub(r"\b\d+\b", "*", name)].append(name or "the model itself")
        lines += (
            f"    {x[0]}" if len(x) == 1 else f"    {pattern} ({len(x)})" for pattern, x in alike.items()
        )
    return "\n".join(lines)
