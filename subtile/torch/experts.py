"""A block of experts: sort the tokens, two grouped GEMMs, and the weighted sum. The host reads nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.runtime.linear.derivatives import activated
from subtile.torch import operators
from subtile.torch.activations import activation_of, depends_on_mode, gate_of
from subtile.torch.checkpoints.stored import Settings, StoredLayer
from subtile.torch.functional import autocast
from subtile.torch.quantized import Quantized, Tensors, shell_of
from subtile.torch.small_operators import sort_tokens, weighted_sum
from subtile.torch.weights import PackedWeight

# From x, the bias, the offsets, the rows to gather, and the epilogue.
Grouped = Callable[[Tensor, Tensor | None, Tensor, Tensor | None, str], Tensor]


class Projection(NamedTuple):
    multiply: Grouped
    bias: Tensor | None

    @classmethod
    def plain(cls, w: Tensor, bias: Tensor | None, library: str) -> "Projection":
        def multiply(x: Tensor, bias: Tensor | None, *routing: Any) -> Tensor:
            return operators.grouped_linear(x, w, None, bias, None, None, *routing, "", library)

        return cls(multiply, bias)

    def check(self, shape: tuple[int, ...], dtype: torch.dtype, epilogue: str = "") -> None:
        """Raise unless the library has a kernel for a weight on the CPU. With no tokens, nothing runs."""
        bias = None if self.bias is None else torch.empty(shape[:2], dtype=self.bias.dtype)
        self.multiply(
            torch.empty(0, shape[2], dtype=dtype),
            bias,
            torch.zeros(shape[0], dtype=torch.int32),
            None,
            epilogue,
        )

    def fuses(self, shape: tuple[int, ...], dtype: torch.dtype, keywords: dict[str, Any]) -> str:
        """Give the epilogue for these keywords of `linear`, or none if no kernel has it."""
        if not any(keywords.values()):
            return ""
        try:
            self.check(shape, dtype, epilogue := operators.epilogue_name(**keywords))
        except SubtileError:
            return ""
        return epilogue


def mix(
    x: Tensor,
    choices: Tensor,
    factors: Tensor,
    experts: int,
    up: Projection,
    middle: str | Callable[[Tensor], Tensor],
    down: Projection,
    library: str,
    finish: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Tensor:
    """Give each token the sum of its chosen experts' results, times their factors. A stray choice adds 0.

    `middle` is the first GEMM's epilogue, or else a function of its result.
    `finish` is a function of the second one's, and of each row's expert.
    """
    tokens, k = x.reshape(-1, x.shape[-1]), choices.shape[-1]
    offsets, gather, places = sort_tokens(choices.reshape(-1, k), experts, library)
    rows = up.multiply(autocast(tokens), up.bias, offsets, gather, middle if isinstance(middle, str) else "")
    if not isinstance(middle, str):
        rows = middle(_defined(rows, offsets)).to(rows.dtype)
    rows = down.multiply(rows, down.bias, offsets, None, "")
    if finish:
        owners = torch.searchsorted(offsets, torch.arange(rows.shape[0], device=rows.device), right=True)
        rows = finish(_defined(rows, offsets), owners.clamp(max=experts - 1))
    return weighted_sum(rows, factors.reshape(-1, k), places, library).to(x.dtype).view(x.shape)


def _defined(rows: Tensor, offsets: Tensor) -> Tensor:
    """Clear the rows of stray choices, if what the memory held could reach a parameter's gradient."""
    if not torch.is_grad_enabled():
        return rows
    return rows.where(torch.arange(rows.shape[0], device=rows.device).unsqueeze(1) < offsets[-1], 0)


def first_weight(module: Any) -> str:
    return "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj"


def middle_of(module: Any) -> Callable[[Tensor], Tensor]:
    """Give what transformers' experts do between their GEMMs."""
    return module._apply_gate if first_weight(module) == "gate_up_proj" else module.act_fn


def keywords_of(module: Any, is_interleaved: bool = False) -> dict[str, Any]:
    """Say that as `linear` takes it. The value is None if it cannot."""
    if any(name != "post_expert_norm" for name, child in module.named_children() if child.state_dict()):
        return {"gate": None}  # it learns
    if any(depends_on_mode(getattr(module, name, None)) for name in ("act_fn", "_apply_gate")):
        return {"gate": None}
    if first_weight(module) == "up_proj":
        return {"activation": activation_of(module.act_fn)}
    if not hasattr(module, "_apply_gate"):  # gpt-oss's, as transformers holds them for its Triton kernels
        return {"gate": ("clamped_silu", module.alpha, module.limit)}
    return {"gate": gate_of(module._apply_gate, is_interleaved)}


class Experts(Quantized):
    """Quantized experts, which their model calls as it does transformers' own."""

    NAMES: ClassVar = {
        "gate_up_proj": ("packed_gate_up", "gate_up_proj_bias"),
        "up_proj": ("packed_up", "up_proj_bias"),
        "down_proj": ("packed_down", "down_proj_bias"),
    }
    _shapes: dict[str, tuple[int, ...]]
    _keywords: dict[str, Any]
    _epilogue: str
    _shell: Any  # the original module without its weights, if only it knows the activation

    @classmethod
    def shapes(cls, module: Any) -> dict[str, tuple[int, ...]]:
        if isinstance(module, Experts):
            return module._shapes
        first, down = first_weight(module), getattr(module, "down_proj", None)
        if not (isinstance(down, Tensor) and down.ndim == 3 and hasattr(module, first)):
            raise Unsupported(f"its checkpoint has experts, and a {type(module).__name__} is no such module")
        if getattr(module, "has_post_expert_norm", False):
            raise Unsupported("its experts' results have a norm")
        experts, hidden, inner = down.mT.shape if getattr(module, "is_transposed", False) else down.shape
        inner *= 1 if down.is_floating_point() else 2  # integers hold two of fp4
        return {
            first: (experts, inner * (1 + (first == "gate_up_proj")), hidden),
            "down_proj": (experts, hidden, inner),
        }

    @classmethod
    def stored(cls, weight: str, tensors: Tensors, settings: Settings, shape: tuple[int, ...]) -> Any:
        own = {name.removeprefix(weight): x for name, x in tensors.items() if name.startswith(weight)}
        if "" not in own:  # gpt-oss's blocks and scales
            return StoredLayer({name[1:]: x for name, x in own.items()}, settings, shape)
        own = {
            name[1:] if name.endswith("activation_scale") else f"weight{name}": x for name, x in own.items()
        }
        experts = ({name: x[expert] for name, x in own.items()} for expert in range(shape[0]))
        return [[StoredLayer(each, settings, shape[1:])] for each in experts]

    @classmethod
    def is_interleaved(cls, module: Any, weight: str) -> bool:
        if isinstance(module, Experts):
            return module._weights()[weight].is_interleaved
        alternates = not getattr(module, "is_concatenated", hasattr(module, "_apply_gate"))
        return weight == "gate_up_proj" and alternates and bool(keywords_of(module, True)["gate"])

    @classmethod
    def as_saved(cls, module: Any, weight: Tensor) -> Tensor:
        return weight.mT.contiguous() if getattr(module, "is_transposed", False) else weight

    @classmethod
    def attributes(
        cls, module: Any, packed: dict[str, PackedWeight], biases: dict[str, Any]
    ) -> dict[str, Any]:
        shapes, (first, *_) = cls.shapes(module), packed
        if any(each.quantizer and each.quantizer.is_per_tensor for each in packed.values()):
            raise Unsupported("each expert's tokens decide one scale of their own")
        if isinstance(module, Experts):
            keywords, shell = module._keywords, module._shell
        elif any(child.state_dict() for child in module.children()):
            raise Unsupported("its activation has parameters")
        else:
            keywords = keywords_of(module, packed[first].is_interleaved)
            shell = None if any(keywords.values()) else shell_of(module)
            vars(shell or nn.Module()).update(_parameters={}, _buffers={})
        up, down = (Projection(weight, biases[name]) for name, weight in packed.items())
        dtype = packed[first].like.dtype
        if not (epilogue := up.fuses(shapes[first], dtype, keywords)):
            up.check(shapes[first], dtype)
        down.check(shapes["down_proj"], dtype)
        return {"_shapes": shapes, "_keywords": keywords, "_epilogue": epilogue, "_shell": shell}

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        first = first_weight(self)
        packed, bias = getattr(self, self.NAMES[first][0]), autocast(getattr(self, self.NAMES[first][1]))
        if packed.is_interleaved and bias is not None:
            bias = bias.unflatten(1, (-1, 2)).mT.flatten(1)
        multiply = partial(packed.feed, self.packed_down) if self._epilogue else packed
        up, down = Projection(multiply, bias), Projection(self.packed_down, autocast(self.down_proj_bias))
        middle, experts = self._epilogue or self._middle, self._shapes[first][0]
        return mix(hidden_states, top_k_index, top_k_weights, experts, up, middle, down, packed.library)

    def _middle(self, rows: Tensor) -> Tensor:
        return activated(rows, **self._keywords) if self._shell is None else middle_of(self._shell)(rows)
