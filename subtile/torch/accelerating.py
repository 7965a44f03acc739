"""`accelerate`, and `restore`, which undoes it."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.base.target_ids import processor_of
from subtile.runtime.library import Library
from subtile.runtime.problem import InvalidArgument
from subtile.torch.adjacent import is_ordinary
from subtile.torch.checkpoints import loaded
from subtile.torch.checkpoints.files import Checkpoint
from subtile.torch.libraries import in_use
from subtile.torch.moving import Mover
from subtile.torch.quantized import Quantized
from subtile.torch.report import Report
from subtile.torch.rewriting import plan
from subtile.torch.rewriting.classes import original_class, set_class
from subtile.torch.weights import on_the_host

Model = TypeVar("Model", bound=nn.Module)
Choice = str | Iterable[str] | Callable[[str, nn.Module], bool] | None
_NOT_CHOSEN = "it was not chosen"


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def accelerate(
    model: Model,
    lib: Library | None = None,
    *,
    target: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    layers: Choice = None,
    strict: bool = False,
    fuse: bool = True,
    report: Callable[[str], object] | None = _to_stderr,
) -> Model:
    """Move the model's weight GEMMs to `lib` in place, and return the model.

    Without `lib`, kernels are made on demand for the model's GPU, or for `target` if it is on the CPU.
    Quantized weights come from the layers themselves, or from the folder `checkpoint`.
    `layers` chooses among them: by patterns for parts of their names, or by a test of name and module.
    With `strict`, a chosen layer that cannot move raises `Unsupported`, and the model is unchanged.
    With `fuse`, layers that get the same input share a launch, and their weights are moved side by side.
    `report` is told what moved, and why anything did not.
    """
    _check_model(model)
    lib = _library(model, lib, target)
    with on_the_host():
        mover = Mover(model, lib, None if checkpoint is None else Checkpoint(Path(checkpoint), model))
        chosen, outcome, pending = _chosen(mover.layers, layers), Report(lib.target), []
        for name in mover.layers:
            weights = mover.weights(name)
            try:
                if name not in chosen:
                    raise Unsupported(_NOT_CHOSEN)
                move = mover.prepare(name)
            except SubtileError as error:
                outcome.left(name, weights, str(error))
            else:
                outcome.moved(name, weights, move.outcome)
                pending.append(move.apply) if strict else move.apply()
        if strict and (reasons := outcome.reasons(but=_NOT_CHOSEN)):
            raise Unsupported(f"not every layer can move to {lib.target}, so none has:\n{reasons}")
        while pending:
            pending.pop(0)()
        _fuse(model, outcome) if fuse else _unfuse(model)
    loaded.keep_compressed(model)
    loaded.state_gptq_version(model, [x.source.settings for x in model.modules() if isinstance(x, Quantized)])
    if report:
        report(str(outcome))
    return model


def restore(model: Model) -> Model:
    """Give every layer that `accelerate` moved back to PyTorch, with its present weights."""
    _check_model(model)
    with on_the_host():
        quantized = [x for x in model.modules() if isinstance(x, Quantized)]
        for module in quantized:
            module.check_restorable()
        for module in quantized:
            module.restore()
    for module in model.modules():
        if experts := vars(module).pop("_subtile_experts", None):
            experts.restore(module)
        for name in ("_subtile", "_library", "zero_bias"):
            vars(module).pop(name, None)
        set_class(module, original_class(module))
    loaded.resume_unpacking(model)
    return model


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InvalidArgument(f"model must be a torch.nn.Module, not {type(model).__name__}")


def _library(model: nn.Module, lib: object, target: str | None) -> Library:
    if lib is None:
        if gpus := [x.device for x in (*model.parameters(), *model.buffers()) if x.is_cuda]:
            with torch.cuda.device(gpus[0]):
                return in_use(Library.open(target=target, device="hip"))
        if target is None:
            raise InvalidArgument('the model is on no GPU: move it to one, or give a target such as "gfx942"')
        return in_use(Library.open(target=target))
    if not isinstance(lib, Library):
        raise InvalidArgument(f"lib must come from subtile.Library.open, not be a {type(lib).__name__}")
    if target is not None and processor_of(str(target)) != lib.target:
        raise InvalidArgument(f"target is {target}, but lib is for {lib.target}")
    return lib


def _chosen(layers: dict[str, nn.Module], choice: Choice) -> set[str]:
    if choice is None or (callable(choice) and not isinstance(choice, nn.Module)):
        return {name for name, module in layers.items() if choice is None or choice(name, module)}
    found = set()
    for pattern in choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]:
        if not isinstance(pattern, str):
            raise InvalidArgument(f"layers must be patterns or a function, not {type(pattern).__name__}")
        # A pattern stands for whole parts of a name: "mlp" takes model.layers.0.mlp.up_proj.
        if not (names := {name for name in layers if fnmatchcase(f".{name}.", f"*.{pattern}.*")}):
            raise InvalidArgument(
                f"layers has {pattern!r}, which matches no layer, such as {next(iter(layers), '')!r}"
            )
        found |= names
    return found


def _fuse(model: nn.Module, outcome: Report) -> None:
    addresses = Counter(x.data_ptr() for x in (*model.parameters(), *model.buffers()) if is_ordinary(x))
    pinned = {address for address, count in addresses.items() if count > 1}
    for name, module in model.named_modules():
        for layers, text in plan.fuse(module, pinned):
            outcome.fusion(name, layers, text)


def _unfuse(model: nn.Module) -> None:
    for module in model.modules():
        if "_subtile" in vars(module):
            plan.update_plan(module, gates={}, runs=())
