"""Which of a model's layers move to a library, and why the others stay."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.base.target_ids import processor_of
from subtile.runtime.library import Library
from subtile.runtime.problem import InvalidArgument
from subtile.torch.checkpoints import loaded
from subtile.torch.checkpoints.files import Checkpoint
from subtile.torch.finding import bypasses, is_layer
from subtile.torch.layers import Linear, Quantized, QuantizedLinear, Source, Tensors
from subtile.torch.operators import in_use, library_name
from subtile.torch.weights import SIXTEEN_BITS, PackedWeight, on_the_host

Model = TypeVar("Model", bound=nn.Module)
_SAMPLED_LAYERS = 8  # that are asked whether the model was loaded from the checkpoint
_DEVIATIONS = 6  # standard ones, of a correlation by chance


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def accelerate(
    model: Model,
    lib: Library | None = None,
    *,
    target: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    report: Callable[[str], object] | None = _to_stderr,
) -> Model:
    """Move the model's Linear layers to `lib` in place, and return the model.

    Without `lib`, kernels are made on demand for the model's GPU, or for `target` if it is on the CPU.
    Quantized weights come from the layers themselves, or from the folder `checkpoint`.
    `report` is told which layers moved, and why any did not.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgument(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if lib is None:
        lib = _on_demand(model, target)
    if not isinstance(lib, Library):
        raise InvalidArgument(f"lib must come from subtile.Library.open, not be a {type(lib).__name__}")
    if target is not None and processor_of(str(target)) != lib.target:
        raise InvalidArgument(f"target is {target}, but lib is for {lib.target}")
    outcomes: dict[tuple[bool, str], list[str]] = defaultdict(list)
    with on_the_host():
        mover = _Mover(model, lib, None if checkpoint is None else Checkpoint(Path(checkpoint)))
        for name, module in mover.layers.items():
            try:
                outcomes[True, mover.move(name, module)].append(name)
            except SubtileError as error:
                outcomes[False, str(error)].append(name)
    loaded.keep_compressed(model)
    loaded.state_gptq_version(model, [x.source.settings for x in model.modules() if isinstance(x, Quantized)])
    if report:
        report(_summary(outcomes, lib.target))
    return model


def _on_demand(model: nn.Module, target: str | None) -> Library:
    if gpus := [x.device for x in (*model.parameters(), *model.buffers()) if x.is_cuda]:
        with torch.cuda.device(gpus[0]):
            return in_use(Library.open(target=target, device="hip"))
    if target is None:
        raise InvalidArgument('the model is on no GPU: move it to one, or give a target such as "gfx942"')
    return in_use(Library.open(target=target))


class _Mover:
    def __init__(self, model: nn.Module, lib: Library, checkpoint: Checkpoint | None) -> None:
        self._library, self._target, self._checkpoint = library_name(lib), lib.target, checkpoint
        self._in_files = checkpoint.quantized if checkpoint else set()
        modules = dict(model.named_modules(remove_duplicate=False))
        if missing := sorted(self._in_files - modules.keys()):
            raise InvalidArgument(
                f"checkpoint has {len(missing)} layers that the model lacks: {missing[0]}, ..."
            )
        self.layers = {name: x for name, x in model.named_modules() if name in self._in_files or is_layer(x)}
        self._bypasses, self._dtype = bypasses(model), _activation_type(model)
        config = getattr(model, "config", None)
        self._saves_dense = config is not None and not getattr(config, "quantization_config", None)
        names = [name for name in self.layers if name in self._in_files]
        sample = names[:: len(names) // _SAMPLED_LAYERS + 1]
        # A quantizer of transformers leaves that attribute on each model that it loads, even dequantized.
        self._was_loaded = "is_quantized" in vars(model) or any(map(self._comes_from_files, sample))

    def move(self, name: str, module: nn.Module) -> str:
        """Say what the layer became, or raise the reason why it is unchanged."""
        parent, is_always = self._bypasses.get(module, (None, False))
        if is_always:
            raise Unsupported(f"its {parent} multiplies by its weight without calling it")
        outcome = self._move(name, module)
        return (
            f"{outcome}, but only where its {parent} calls it and does not take its weight"
            if parent
            else outcome
        )

    def _move(self, name: str, module: nn.Module) -> str:
        if hasattr(module, "_hf_hook"):
            raise Unsupported("a device_map has hooked it, to offload it or to spread the model over devices")
        if isinstance(module, Quantized):
            return self._replace(module, module.source)
        if next(module.children(), None) is not None:
            raise Unsupported(f"this {type(module).__name__} has modules of its own")
        own, settings = loaded.own_tensors(module), loaded.settings_of(module)
        if settings and not any(tensor.is_meta for tensor in own.values()):
            return self._replace(module, Source.of(own, settings)[0])
        if name not in self._in_files:
            return self._move_plain(module)
        if settings or loaded.is_repacked(module):
            return self._replace(module, *self._read(name))
        return self._move_dequantized(module, own, *self._read(name))

    def _move_plain(self, module: nn.Module) -> str:
        if type(module).__name__.endswith("Experts"):
            raise Unsupported("of experts, only gpt-oss's MXFP4 blocks move, and they need checkpoint=")
        if loaded.settings_of(module):
            raise Unsupported("its weights are not loaded")
        if loaded.is_repacked(module):
            raise Unsupported(f"a {type(module).__name__} may have repacked its weights; pass checkpoint=")
        _check_is_linear(module)
        if hasattr(module, "quantization_scheme"):
            raise Unsupported("compressed-tensors has not packed it, or has unpacked it for a forward pass")
        Linear.replace(module, self._library)
        return str(module.weight.dtype).removeprefix("torch.")

    def _move_dequantized(self, module: nn.Module, own: Tensors, source: Source, biases: Tensors) -> str:
        """Give a dense module the checkpoint's weights, unless its own have been edited since loading."""
        kind = source.kind
        if kind is QuantizedLinear:
            _check_is_linear(module)
        packed = self._pack(module, source)
        pairs = _with_dense(module, kind, packed)
        beside = {name: x.cpu() for name, x in own.items() if name not in (*kind.PACKED, *kind.BIASES)}
        if pairs and all(_is_same(*each) for each in pairs):
            return self._replace(module, source._replace(beside_dense=beside), None, packed)
        if not (pairs and self._was_loaded) and not any(_is_related(*each) for each in pairs):
            source = source._replace(beside_dense=beside if self._saves_dense else None)
            outcome = self._replace(module, source, biases, packed)
            return f"{outcome}, in place of weights that were not loaded"
        if kind is not QuantizedLinear or hasattr(module, "quantization_scheme"):
            raise Unsupported("its weights differ from the checkpoint's")
        return f"{self._move_plain(module)}, because its weights differ from the checkpoint's"

    def _comes_from_files(self, name: str) -> bool:
        with suppress(SubtileError):
            module, (source, _) = self.layers[name], self._read(name)
            if _dense_weights(module, source.kind):
                pairs = _with_dense(module, source.kind, self._pack(module, source))
                return any(_is_related(*each) for each in pairs)
        return False

    def _read(self, name: str) -> tuple[Source, Tensors]:
        assert self._checkpoint
        return Source.of(self._checkpoint.tensors(name), self._checkpoint.settings(name))

    def _pack(self, module: nn.Module, source: Source) -> dict[str, PackedWeight]:
        """Pack for the type of the module's dense weights, or else the model's, or else the scales'."""
        weights = *(each.like for each in module.children()), *_dense_weights(module, source.kind)
        types = [x.dtype for x in weights]
        types += self._dtype, *(x.dtype for x in source.tensors.values() if x.dtype in SIXTEEN_BITS)
        dtype = next((each for each in types if each), torch.bfloat16)
        return source.pack(module, dtype, self._library, self._target)

    def _replace(
        self,
        module: nn.Module,
        source: Source,
        biases: Tensors | None = None,
        packed: dict[str, PackedWeight] | None = None,
    ) -> str:
        """`biases` are the checkpoint's, if they are to take the place of the module's own."""
        packed = packed or self._pack(module, source)
        source.kind.replace(module, source, packed, biases)
        return next(iter(packed.values())).extra_repr()


def _check_is_linear(module: nn.Module) -> None:
    is_patched = "forward" in vars(module) and not hasattr(module, "quantization_scheme")
    if type(module) not in (nn.Linear, Linear) or is_patched:
        kind = type(module).__name__
        raise Unsupported(f"this {kind} may not compute what torch.nn.Linear does, or is never called")
    if type(module.weight) not in (nn.Parameter, torch.Tensor):
        raise Unsupported(f"its weight is a {type(module.weight).__name__}")


def _activation_type(model: nn.Module) -> torch.dtype | None:
    """Give the float type of most of the parameters that no quantized layer holds."""
    types = Counter[torch.dtype]()
    for module in model.modules():
        if not is_layer(module) or (type(module) in (nn.Linear, Linear) and not loaded.is_compressed(module)):
            for parameter in module.parameters(recurse=False):
                types[parameter.dtype] += parameter.numel()
    return next(
        (dtype for dtype, _ in types.most_common() if dtype.is_floating_point and dtype.itemsize > 1), None
    )


def _dense_weights(module: nn.Module, kind: type[Quantized]) -> list[Tensor]:
    """Give the module's own weights, or none if it has them quantized."""
    weights: list[Any] = [getattr(module, name, None) for name in kind.PACKED]
    is_dense = all(
        type(x) in (nn.Parameter, Tensor) and x.is_floating_point() and x.itemsize > 1 for x in weights
    )
    return weights if is_dense else []


def _with_dense(
    module: nn.Module, kind: type[Quantized], packed: dict[str, PackedWeight]
) -> list[tuple[Tensor, Tensor]]:
    """Pair each dense weight that has values with the checkpoint's."""
    pairs = zip(_dense_weights(module, kind), packed.values(), strict=False)
    return [(own.cpu(), kind.as_saved(each.dense())) for own, each in pairs if not own.is_meta]


def _is_same(own: Tensor, stored: Tensor) -> bool:
    """Tell whether two weights differ only as two ways of dequantizing would."""
    limits, own, stored = torch.finfo(own.dtype), own.float(), stored.float()
    if own.shape != stored.shape or not torch.allclose(own, stored, 2 * limits.eps, limits.eps * limits.tiny):
        return False
    return bool((own - stored).norm() <= 0.75 * limits.eps * stored.norm())


def _is_related(own: Tensor, stored: Tensor) -> bool:
    """Tell an edited weight from a newly initialised one, whose correlation with any other is mere chance."""
    if own.shape != stored.shape or not own.any():
        return True
    own, stored = own.flatten().float(), stored.flatten().float()
    pairs = (own, stored), (own - own.mean(), stored - stored.mean())
    return any(abs(x @ y) > _DEVIATIONS * x.norm() * y.norm() / len(own) ** 0.5 for x, y in pairs)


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
