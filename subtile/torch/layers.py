"""The modules that `accelerate` leaves in a model. Each takes an existing module's place by its class."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from subtile.base.errors import Unsupported
from subtile.runtime.library import Library
from subtile.torch import operators
from subtile.torch.activations import FNUZ_FACTOR, Quantizer
from subtile.torch.checkpoints.packed import Packed, Unpacked, mxfp4
from subtile.torch.operators import Target

_SIXTEEN_BITS = (torch.bfloat16, torch.float16)


class Linear(nn.Linear):
    """It keeps its parameters, so they may still be tied, trained, loaded and moved."""

    _target: Target

    @classmethod
    def replace(cls, module: nn.Linear, target: Target) -> None:
        w, bias = (
            x if x is None else torch.empty(x.shape, dtype=x.dtype) for x in (module.weight, module.bias)
        )
        assert w is not None
        target.library().linear(w[:0], w, bias)  # no tokens: it only asks whether there is a kernel
        module.__class__ = cls
        vars(module)["_target"] = target

    def forward(self, input: Tensor) -> Tensor:
        x, w, bias = input, self.weight, self.bias
        if torch.is_autocast_enabled(x.device.type):
            dtype = torch.get_autocast_dtype(x.device.type)
            x, w = x.to(dtype), w.to(dtype)
        y: Tensor = operators.linear(x, w, bias, None, self._target.number, self.out_features)
        return y


class Frozen(nn.Module):
    """Its weights are prepared. The checkpoint's own tensors wait on the CPU, only for `state_dict`."""

    format: str
    _stored: Mapping[str, Tensor]

    @classmethod
    def _replace(
        cls, module: nn.Module, stored: Mapping[str, Tensor], buffers: Mapping[str, Any], **own: Any
    ) -> None:
        tensors = (*module.parameters(recurse=False), *module.buffers(recurse=False))
        device = next((x.device for x in tensors if not x.is_meta), torch.device("cpu"))
        hooks = {name: x for name, x in vars(module).items() if name in vars(nn.Module()) and "hook" in name}
        training = module.training
        module.__class__ = cls
        vars(module).clear()
        nn.Module.__init__(module)
        vars(module).update(hooks, training=training, _stored=stored, **own)
        for name, tensor in buffers.items():
            module.register_buffer(name, tensor if tensor is None else tensor.to(device), persistent=False)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: tensor for name, tensor in self._stored.items()})

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *rest: Any) -> None:
        if any(key.startswith(prefix) for key in state):
            rest[-1].append(f"{prefix[:-1]} is prepared for subtile; load its weights before accelerate")

    def extra_repr(self) -> str:
        return self.format


class QuantizedLinear(Frozen):
    """For inference: no gradient passes through it."""

    in_features: int
    out_features: int
    bias: Tensor | None
    order: Tensor | None
    _target: Target
    _dtype: torch.dtype
    _quantizer: Quantizer | None

    @classmethod
    def replace(
        cls, module: nn.Module, layer: Packed, weight: Unpacked, lib: Library, dtype: torch.dtype | None
    ) -> None:
        """`dtype` is that of the model's activations, if known."""
        if weight.w.dtype == torch.float8_e4m3fn and weight.quantizer and lib.target == "gfx942":
            weight = _as_fnuz(weight)
        dtype = next(each for each in (dtype, weight.scale.dtype, torch.bfloat16) if each in _SIXTEEN_BITS)
        scale = weight.scale if weight.zero is None else weight.scale.to(dtype)
        target = Target(lib, weight.w, scale, weight.zero)
        bias = layer.tensor("bias", None, layer.features) if "bias" in layer.tensors else None
        x = torch.empty(0, layer.k, dtype=dtype)
        x, scale_x = weight.quantizer(x) if weight.quantizer else (x, None)
        target.library().linear(x, target.weight, bias, scale_x=scale_x)
        cls._replace(
            module,
            layer.tensors,
            {"bias": bias, "order": weight.order},
            format=f"{weight.format} weights, {str(x.dtype).removeprefix('torch.')} input",
            in_features=layer.k,
            out_features=layer.features,
            _target=target,
            _dtype=dtype,
            _quantizer=weight.quantizer,
        )

    def forward(self, input: Tensor) -> Tensor:
        x = input.detach() if self.order is None else input.detach().index_select(-1, self.order)
        x, scale_x = self._quantizer(x) if self._quantizer else (x.to(self._dtype), None)
        y: Tensor = operators.linear(x, None, self.bias, scale_x, self._target.number, self.out_features)
        return y.to(input.dtype)


class Experts(Frozen):
    """gpt-oss's experts, in MXFP4: two launches, and nothing read by the host."""

    gate_up_proj_bias: Tensor
    down_proj_bias: Tensor
    alpha: float
    limit: float
    _targets: list[Target]
    _dtype: torch.dtype

    @classmethod
    def replace(cls, module: nn.Module, layer: Packed, lib: Library, dtype: torch.dtype | None) -> None:
        if not all(hasattr(module, name) for name in ("alpha", "limit", "num_experts", "intermediate_size")):
            raise Unsupported("its checkpoint has gpt-oss's experts, but it is not such a module")
        dtype = dtype if dtype in _SIXTEEN_BITS else torch.bfloat16
        sizes: Any = module
        experts, inner, hidden = sizes.num_experts, sizes.intermediate_size, sizes.hidden_size
        targets, biases = [], {}
        for name, rows, k in (("gate_up_proj", 2 * inner, hidden), ("down_proj", hidden, inner)):
            blocks = layer.tensor(f"{name}_blocks", torch.uint8, experts, rows, k // 32, 16)
            weight = mxfp4(
                "", blocks.flatten(-2), layer.tensor(f"{name}_scales", torch.uint8, *blocks.shape[:3])
            )
            bias = biases[f"{name}_bias"] = layer.tensor(f"{name}_bias", None, experts, rows)
            targets.append(target := Target(lib, weight.w, weight.scale))
            x, offsets = torch.empty(0, k, dtype=dtype), torch.zeros(experts, dtype=torch.int32)
            target.library().grouped_linear(x, target.weight, offsets, bias, row_scale=torch.empty(0))
        own = {"alpha": module.alpha, "limit": module.limit, "num_experts": experts}
        described = f"gpt-oss MXFP4 experts, {str(dtype).removeprefix('torch.')} input"
        cls._replace(module, layer.tensors, biases, format=described, _targets=targets, _dtype=dtype, **own)

    def forward(self, hidden_states: Tensor, router_indices: Tensor, routing_weights: Tensor) -> Tensor:
        """The router's arrays are (tokens, choices). An expert out of range adds nothing."""
        (experts, inner), hidden = self.gate_up_proj_bias.shape, self.down_proj_bias.shape[1]
        (tokens, choices), (first, second) = router_indices.shape, (each.number for each in self._targets)
        is_ours = (router_indices >= 0) & (router_indices < experts)
        chosen, places = router_indices.where(is_ours, experts).flatten().sort()
        offsets = torch.searchsorted(chosen, torch.arange(experts, device=chosen.device), right=True).int()
        x, sources = hidden_states.detach().reshape(tokens, hidden).to(self._dtype), (places // choices).int()
        both = operators.grouped_linear(x, offsets, self.gate_up_proj_bias, sources, None, None, first, inner)
        gate, up = both[:, ::2].clamp(max=self.limit), both[:, 1::2].clamp(-self.limit, self.limit)
        x, factors = (
            (up + 1) * gate * torch.sigmoid(gate * self.alpha),
            routing_weights.detach().flatten()[places],
        )
        y: Tensor = operators.grouped_linear(
            x, offsets, self.down_proj_bias, None, places.int(), factors.float(), second, hidden
        )
        y = y.view(tokens, choices, hidden).where(is_ours.unsqueeze(-1), 0).sum(1)
        return y.to(hidden_states.dtype).view(hidden_states.shape)


def _as_fnuz(weight: Unpacked) -> Unpacked:
    """The same values, in the only fp8 that gfx942 multiplies."""
    assert weight.quantizer
    w = (weight.w.float() / FNUZ_FACTOR).to(torch.float8_e4m3fnuz)
    quantizer = weight.quantizer._replace(dtype=w.dtype)
    return weight._replace(w=w, scale=weight.scale * FNUZ_FACTOR, quantizer=quantizer)
