"""What every module with packed weights has: its checkpoint's tensors, saving, loading, and a way back."""

import copy
from collections.abc import Mapping
from types import MethodType
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.torch.checkpoints.loaded import as_configured, is_repacked, stand_in_scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer
from subtile.torch.weights import PackedWeight, on_the_host

Tensors = dict[str, Tensor]
_PLACING = ("_hf_hook", "_old_forward", "forward")  # what a device_map puts on a module


class Source(NamedTuple):
    """A quantized module as its checkpoint has it, on the CPU, but for its biases."""

    kind: type["Quantized"]
    tensors: Tensors
    settings: Settings
    beside_dense: Tensors | None = None  # if the module is saved with dense weights, all else that it saves
    # For a weight that transformers makes of several layers, their names: a list of them for each expert.
    parts: Mapping[str, list[list[str]]] = {}

    def pack(
        self, module: nn.Module, dtype: torch.dtype, library: str, target: str
    ) -> dict[str, PackedWeight]:
        """Pack each of the module's weights, under the name that it would have if it were dense."""
        return {
            name: PackedWeight(
                self._stored(name, shape), dtype, library, target, self.kind.is_interleaved(module, name)
            )
            for name, shape in self.kind.shapes(module).items()
        }

    def _stored(self, weight: str, shape: tuple[int, ...]) -> Any:
        if weight not in self.parts:
            return self.kind.stored(weight, self.tensors, self.settings, shape)
        experts, by_layer = self.parts[weight], dict[str, Tensors]()
        for key, tensor in self.tensors.items():
            layer, _, name = key.rpartition(".")
            by_layer.setdefault(layer, {})[name] = tensor
        if len(experts) != (shape[0] if len(shape) == 3 else 1) or len(set(map(len, experts))) > 1:
            raise Unsupported(f"the checkpoint has not quantized every part of its {weight}")
        each = shape[-2] // len(experts[0]), shape[-1]
        layers = [[StoredLayer(by_layer[name], self.settings, each) for name in names] for names in experts]
        return layers if len(shape) == 3 else layers[0]

    def __reduce__(self) -> tuple[Any, ...]:
        tensors, beside = (
            each and {name: _AsBytes(x) if x.itemsize == 1 else x for name, x in each.items()}
            for each in (self.tensors, self.beside_dense)
        )
        return Source, (self.kind, tensors, self.settings, beside, self.parts)


class _AsBytes(NamedTuple):
    """A tensor on its way through `pickle`, from which PyTorch cannot read fp8 back."""

    tensor: Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.view, (self.tensor.view(torch.uint8), self.tensor.dtype)


class _Original(NamedTuple):
    """A module as it was. Another library's code may be bound to the real one, so a copy has none."""

    shell: Any

    def __reduce__(self) -> tuple[Any, ...]:
        is_portable = type(self.shell) is nn.Linear and "forward" not in vars(self.shell)
        return _Original, (self.shell if is_portable else None,)


def shell_of(module: nn.Module, device: str = "meta") -> Any:
    """Copy a module, with its own tensors on this device, and the same children."""
    shell = object.__new__(type(module))
    vars(shell).update(vars(module), _modules=copy.copy(module._modules))
    for table in ("_parameters", "_buffers"):
        vars(shell)[table] = {
            name: x if x is None else _like(x, x.to(device)) for name, x in vars(module)[table].items()
        }
    return shell


def _like(original: Tensor, values: Tensor) -> Tensor:
    is_parameter = isinstance(original, nn.Parameter)
    return nn.Parameter(values.detach(), original.requires_grad) if is_parameter else values


class Quantized(nn.Module):
    """A module with packed weights.

    `state_dict` gives the checkpoint's tensors, or dense weights if the module had such. So a saved model has
    the tensors that its config promises.
    """

    # By the name of each dense weight that such a module may have: its `PackedWeight`'s, and its bias's.
    NAMES: ClassVar[Mapping[str, tuple[str, str]]]
    source: Source
    _unmoved: _Original

    @classmethod
    def shapes(cls, module: Any) -> dict[str, tuple[int, ...]]:
        """Give the shape of each weight, with K last. Raise if the module is not of this kind."""
        raise NotImplementedError

    @classmethod
    def stored(cls, weight: str, tensors: Tensors, settings: Settings, shape: tuple[int, ...]) -> Any:
        """Give a weight's tensors as `checkpoints.pack` takes them."""
        return StoredLayer(tensors, settings, shape)

    @classmethod
    def is_interleaved(cls, module: Any, weight: str) -> bool:
        """Tell whether a weight's even rows are to be packed before its odd ones."""
        return False

    @classmethod
    def as_saved(cls, module: Any, weight: Tensor) -> Tensor:
        """Arrange a dense weight as the original module had it."""
        return weight

    @classmethod
    def attributes(
        cls, module: Any, packed: dict[str, PackedWeight], biases: dict[str, Any]
    ) -> dict[str, Any]:
        """Give what else the new module needs. Raise unless the library has its kernels."""
        raise NotImplementedError

    @classmethod
    def split_biases(cls, tensors: Tensors) -> tuple[Tensors, Tensors]:
        """Part a module's tensors into the rest, which go to the CPU, and its biases."""
        names = [bias for _, bias in cls.NAMES.values()]
        rest = {name: x.cpu() for name, x in tensors.items() if name not in names}
        return rest, {name: x for name, x in tensors.items() if name in names}

    @classmethod
    def replacement(
        cls, module: nn.Module, source: Source, packed: dict[str, PackedWeight], new_biases: Tensors | None
    ) -> "Quantized":
        """Make the module that is to take this one's place. Without `new_biases`, it has the same biases."""
        tensors = (*module.parameters(), *module.buffers())
        device = next((x.device for x in tensors if not x.is_meta), torch.device("cpu"))
        biases: dict[str, Any] = {name: getattr(module, cls.NAMES[name][1], None) for name in packed}
        if new_biases is not None:
            for name, weight in packed.items():
                new, is_trained = (
                    new_biases.get(cls.NAMES[name][1]),
                    getattr(biases[name], "requires_grad", False),
                )
                biases[name] = (
                    new if new is None else nn.Parameter(new.to(device, weight.like.dtype), is_trained)
                )
        self, blank, own = object.__new__(cls), vars(nn.Module()), vars(module)
        kept = {
            name: value
            for name, value in own.items()
            if isinstance(value, bool | int | float | str)
            or (name in blank and "hook" in name)
            or (name in _PLACING and "_hf_hook" in own)
        }
        original = own.get("_unmoved") or _Original(
            shell_of(module, "cpu" if is_repacked(module) else "meta")
        )
        self.__dict__.update(blank | kept | stand_in_scheme(module), source=source, _unmoved=original)
        self.__dict__.update(cls.attributes(module, packed, biases), _device=device)
        for name, weight in packed.items():
            child, bias = cls.NAMES[name]
            self.add_module(child, weight)
            is_parameter = biases[name] is None or isinstance(biases[name], nn.Parameter)
            (self.register_parameter if is_parameter else self.register_buffer)(bias, biases[name])
        return self

    def take_place_of(self, module: nn.Module) -> None:
        """Turn the module into this one, so that all who hold it get the change."""
        device = self.__dict__.pop("_device")
        _become(module, self)
        for weight in module.children():
            weight.to(device)
        if "_old_forward" in vars(module):
            vars(module)["_old_forward"] = MethodType(type(module).forward, module)

    def check_restorable(self) -> None:
        if self._unmoved.shell is None:
            raise Unsupported("a copy of a quantized layer cannot be restored: load the model again")

    def restore(self) -> None:
        """Become the module that this one replaced, with the present weights and biases."""
        shell = self._unmoved.shell
        like, module = next(self.children()).like, shell_of(shell, "cpu" if is_repacked(shell) else "meta")
        dense = {name: self.as_saved(self, weight.dense()) for name, weight in self._weights().items()}
        present = (self.source.beside_dense or {}) | ({} if is_repacked(shell) else self.source.tensors)
        for table in (module._parameters, module._buffers):
            for name, old in table.items():
                if name in self._parameters or name in self._buffers:
                    table[name] = getattr(self, name)
                elif old is not None:
                    is_dense = name in dense and old.is_floating_point() and old.itemsize > 1
                    table[name] = _like(
                        old, (dense[name] if is_dense else present.get(name, old)).to(like.device)
                    )
        module.training = self.training
        _become(self, module)

    def _weights(self) -> dict[str, Any]:
        return {
            name: self._modules[child] for name, (child, _) in self.NAMES.items() if child in self._modules
        }

    def _saved(self) -> Tensors:
        if self.source.beside_dense is None:
            return as_configured(self, self.source.tensors)
        dense = {name: self.as_saved(self, weight.dense()) for name, weight in self._weights().items()}
        return {name: x if x.is_meta else x.cpu() for name, x in dense.items()} | self.source.beside_dense

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: tensor for name, tensor in self._saved().items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *rest: Any) -> None:
        (missing, _, errors), saved = rest[-3:], self._saved()
        given = {name: state[prefix + name] for name in saved if prefix + name in state}
        missing += [prefix + name for name in saved if name not in given]
        others = {key: x for key, x in state.items() if key.removeprefix(prefix) not in given}
        super()._load_from_state_dict(others, prefix, *rest)
        try:
            if given:
                self._load(given, is_packed=saved is self.source.tensors)
        except SubtileError as error:
            errors.append(f"{prefix}{next(iter(given))} cannot be loaded, because {error}")

    def _load(self, given: Tensors, is_packed: bool) -> None:
        """Pack the weights again. Dense ones cannot be quantized here, so they must be the layer's own."""
        source, old = self.source, next(self.children())
        with on_the_host():
            given = {name: x.detach().to("cpu", copy=True) for name, x in given.items()}
            source = source._replace(tensors=source.tensors | given) if is_packed else source
            for name, new in source.pack(self, old.like.dtype, old.library, old.target).items():
                self._weights()[name].take(new)
        self.source, saved = source, {} if is_packed else self._saved()
        if not all(torch.equal(given[name].to(x.dtype), x) for name, x in saved.items() if name in given):
            raise Unsupported("the layer is quantized, and these are other weights; load before accelerate")


def _become(module: nn.Module, other: nn.Module) -> None:
    module.__class__ = type(other)
    vars(module).clear()
    vars(module).update(vars(other))
