"""The modules that `accelerate` leaves in a model. Each takes an existing module's place by its class."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.torch import operators
from subtile.torch.checkpoints.loaded import as_configured, stand_in_scheme
from subtile.torch.checkpoints.stored import Settings, StoredLayer
from subtile.torch.weights import DequantizedView, PackedWeight, on_the_host

Tensors = dict[str, Tensor]


def _autocast(tensor: Any) -> Any:
    """Cast a tensor as autocast does for `torch.nn.functional.linear`."""
    if tensor is None or tensor.is_meta or not torch.is_autocast_enabled(tensor.device.type):
        return tensor
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if is_eligible else tensor


class Linear(nn.Linear):
    """A plain layer. It keeps its parameters, so they may still be tied, trained, loaded and moved."""

    _library: str

    @classmethod
    def replace(cls, module: nn.Linear, library: str) -> None:
        w, bias = (
            x if x is None else torch.empty(x.shape, dtype=x.dtype) for x in (module.weight, module.bias)
        )
        assert w is not None
        operators.linear(w[:0], w, None, bias, None, None, "", library)  # no tokens: is there a kernel?
        module.__class__ = cls
        vars(module)["_library"] = library

    def forward(self, input: Tensor) -> Tensor:
        x, w, bias = _autocast(input), _autocast(self.weight), _autocast(self.bias)
        return operators.linear(x, w, None, bias, None, None, "", self._library)


class Source(NamedTuple):
    """A quantized module as its checkpoint has it, on the CPU, but for its biases."""

    kind: type["Quantized"]
    tensors: Tensors
    settings: Settings
    beside_dense: Tensors | None = None  # if the module is saved with dense weights, all else that it saves

    @classmethod
    def of(cls, tensors: Tensors, settings: Settings) -> tuple["Source", Tensors]:
        """Sort a module's tensors into its source and its biases."""
        kind = Experts if "gate_up_proj_blocks" in tensors else QuantizedLinear
        weights = {name: x.cpu() for name, x in tensors.items() if name not in kind.BIASES}
        return cls(kind, weights, settings), {name: x for name, x in tensors.items() if name in kind.BIASES}

    def pack(
        self, module: nn.Module, dtype: torch.dtype, library: str, target: str
    ) -> dict[str, PackedWeight]:
        """Pack each of the module's weights, under the name that it would have if it were dense."""
        packed = {}
        for name, shape in self.kind.shapes(module).items():
            layer = StoredLayer(self.kind.tensors_of(name, self.tensors), self.settings, shape)
            packed[name] = PackedWeight(layer, dtype, library, target)
        return packed

    def __reduce__(self) -> tuple[Any, ...]:
        tensors, beside = (
            each and {name: _AsBytes(x) if x.itemsize == 1 else x for name, x in each.items()}
            for each in (self.tensors, self.beside_dense)
        )
        return Source, (self.kind, tensors, self.settings, beside)


class _AsBytes(NamedTuple):
    """A tensor on its way through `pickle`, from which PyTorch cannot read fp8 back."""

    tensor: Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.view, (self.tensor.view(torch.uint8), self.tensor.dtype)


class Quantized(nn.Module):
    """A module with packed weights.

    `state_dict` gives the checkpoint's tensors, or dense weights if the module had such. So a saved model has
    the tensors that its config promises.
    """

    PACKED: ClassVar[Mapping[str, str]]  # the name of each `PackedWeight`, by that of the dense weight
    BIASES: ClassVar[tuple[str, ...]]  # one for each
    source: Source

    @classmethod
    def shapes(cls, module: Any) -> dict[str, tuple[int, ...]]:
        """Give the shape of each weight, with K last. Raise if the module is not of this kind."""
        raise NotImplementedError

    @classmethod
    def tensors_of(cls, weight: str, stored: Tensors) -> Tensors:
        return stored

    @classmethod
    def as_saved(cls, weight: Tensor) -> Tensor:
        """Arrange a dense weight as the original module had it."""
        return weight

    @classmethod
    def replace(
        cls, module: nn.Module, source: Source, packed: dict[str, PackedWeight], new_biases: Tensors | None
    ) -> None:
        """Turn the module into one of this class. Without `new_biases`, it keeps its own."""
        tensors = (*module.parameters(), *module.buffers())
        device = next((x.device for x in tensors if not x.is_meta), torch.device("cpu"))
        biases: dict[str, Any] = {name: getattr(module, name, None) for name in cls.BIASES}
        for name, weight, shape in zip(cls.BIASES, packed.values(), cls.shapes(module).values(), strict=True):
            if new_biases is not None:
                new, is_trained = new_biases.get(name), getattr(biases[name], "requires_grad", False)
                biases[name] = (
                    new if new is None else nn.Parameter(new.to(device, weight.like.dtype), is_trained)
                )
            cls._check(weight, shape, None if biases[name] is None else biases[name].cpu())
        of_modules = vars(nn.Module())
        kept = {
            name: value
            for name, value in vars(module).items()
            if isinstance(value, bool | int | float | str) or (name in of_modules and "hook" in name)
        } | stand_in_scheme(module)
        module.__class__ = cls
        vars(module).clear()
        vars(module).update(of_modules | kept, source=source)
        for name, weight in packed.items():
            module.add_module(cls.PACKED[name], weight.to(device))
        for name, bias in biases.items():
            is_parameter = bias is None or isinstance(bias, nn.Parameter)
            (module.register_parameter if is_parameter else module.register_buffer)(name, bias)

    @classmethod
    def _check(cls, weight: PackedWeight, shape: tuple[int, ...], bias: Tensor | None) -> None:
        """Raise unless the library has a kernel. With no tokens, nothing runs."""
        weight(weight.like.view(0, shape[-1]), bias)

    def _saved(self) -> Tensors:
        if self.source.beside_dense is None:
            return as_configured(self, self.source.tensors)
        dense = {name: self.as_saved(self._modules[child].dense()) for name, child in self.PACKED.items()}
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
                self._modules[self.PACKED[name]].take(new)
        self.source, saved = source, {} if is_packed else self._saved()
        if not all(torch.equal(given[name].to(x.dtype), x) for name, x in saved.items() if name in given):
            raise Unsupported("the layer is quantized, and these are other weights; load before accelerate")


class QuantizedLinear(Quantized, nn.Linear):
    """A Linear layer to its model and to PEFT. Its input and its bias have gradients."""

    PACKED: ClassVar = {"weight": "packed"}
    BIASES = ("bias",)
    packed: PackedWeight

    @classmethod
    def shapes(cls, module: Any) -> dict[str, tuple[int, ...]]:
        shape = getattr(module, "out_features", None), getattr(module, "in_features", None)
        if not (isinstance(shape[0], int) and isinstance(shape[1], int)):
            raise Unsupported(f"a {type(module).__name__} is no Linear")
        return {"weight": (shape[0], shape[1])}

    @property
    def weight(self) -> Tensor:
        if torch.compiler.is_compiling():
            return self.packed.dense()
        return DequantizedView(self.packed.dense, (self.out_features, self.in_features), self.packed.like)

    def forward(self, input: Tensor) -> Tensor:
        return self.packed(_autocast(input), _autocast(self.bias))


class Experts(Quantized):
    """gpt-oss's experts, in MXFP4: two launches, and nothing read by the host."""

    PACKED: ClassVar = {"gate_up_proj": "packed_gate_up", "down_proj": "packed_down"}
    BIASES = ("gate_up_proj_bias", "down_proj_bias")

    @classmethod
    def shapes(cls, module: Any) -> dict[str, tuple[int, ...]]:
        if not all(hasattr(module, name) for name in ("alpha", "limit", "num_experts", "intermediate_size")):
            raise Unsupported("its checkpoint has gpt-oss's experts, but it is not such a module")
        experts, inner, hidden = module.num_experts, module.intermediate_size, module.hidden_size
        return {"gate_up_proj": (experts, 2 * inner, hidden), "down_proj": (experts, hidden, inner)}

    @classmethod
    def tensors_of(cls, weight: str, stored: Tensors) -> Tensors:
        return {name.removeprefix(f"{weight}_"): x for name, x in stored.items() if name.startswith(weight)}

    @classmethod
    def as_saved(cls, weight: Tensor) -> Tensor:
        return weight.mT.contiguous()

    @classmethod
    def _check(cls, weight: PackedWeight, shape: tuple[int, ...], bias: Tensor | None) -> None:
        offsets = torch.zeros(shape[0], dtype=torch.int32)
        weight(weight.like.view(0, shape[-1]), bias, offsets, None, None, torch.empty(0, dtype=torch.float32))

    def forward(self, hidden_states: Tensor, router_indices: Tensor, routing_weights: Tensor) -> Tensor:
        """Mix each token's experts. The router's arrays are (tokens, choices); a stray index adds 0."""
        experts, hidden, (tokens, choices) = self.num_experts, self.hidden_size, router_indices.shape
        is_ours = (router_indices >= 0) & (router_indices < experts)
        chosen, places = router_indices.where(is_ours, experts).flatten().sort()
        offsets = torch.searchsorted(chosen, torch.arange(experts, device=chosen.device), right=True).int()
        x, sources = _autocast(hidden_states).reshape(tokens, hidden), (places // choices).int()
        both = self.packed_gate_up(x, _autocast(self.gate_up_proj_bias), offsets, sources, None, None)
        gate, up = both[:, ::2].clamp(max=self.limit), both[:, 1::2].clamp(-self.limit, self.limit)
        x, factors = (up + 1) * gate * torch.sigmoid(gate * self.alpha), routing_weights.flatten()[places]
        y = self.packed_down(x, _autocast(self.down_proj_bias), offsets, None, places.int(), factors.float())
        y = y.view(tokens, choices, hidden).where(is_ours.unsqueeze(-1), 0).sum(1)
        return y.to(hidden_states.dtype).view(hidden_states.shape)
