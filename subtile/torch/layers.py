"""The Linear layers that `accelerate` leaves in a model. Each takes an existing module's place by its class.

Besides `forward`, both have what `joining` needs to compute several of them in one launch.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from subtile.base.errors import Unsupported
from subtile.torch import functional
from subtile.torch.functional import autocast
from subtile.torch.quantized import Quantized
from subtile.torch.weights import DequantizedView, PackedWeight


class Linear(nn.Linear):
    """A plain layer. It keeps its parameters, so they may still be tied, trained, loaded and moved."""

    _library = ""  # none, in a subclass's instance that has not moved
    zero_bias: Tensor | None = None  # stands in for a bias, beside layers that have one
    is_whole_blocks = True

    def forward(self, input: Tensor) -> Tensor:
        if not self._library:
            return super().forward(input)
        w, _, bias = self.tensors()
        return functional.linear(input, w, bias, self._library)

    @property
    def signature(self) -> str:
        return self._library

    @property
    def texts(self) -> tuple[str, str]:
        return "", self._library

    def tensors(self) -> tuple[Tensor, None, Tensor | None]:
        """Skip `Module.__getattr__`, which takes a tenth of a call, unless something overrides the two."""
        if type(self) is Linear and "weight" in (own := self._parameters) and "bias" in own:
            return own["weight"], None, own["bias"]
        return self.weight, None, self.bias

    def takes(self, x: Tensor, w: Tensor) -> bool:
        return x.dtype == w.dtype and x.device == w.device

    def inputs(self, x: Tensor) -> tuple[Tensor, None, None]:
        return x, None, None

    def no_tokens(self) -> tuple[Tensor, None, None]:
        return torch.empty(0, self.weight.shape[1], dtype=self.weight.dtype), None, None


class QuantizedLinear(Quantized, nn.Linear):
    """A Linear layer to its model and to PEFT. Its input and its bias have gradients."""

    NAMES: ClassVar = {"weight": ("packed", "bias")}
    packed: PackedWeight
    zero_bias: Tensor | None = None

    @classmethod
    def shapes(cls, module: Any) -> dict[str, tuple[int, ...]]:
        shape = getattr(module, "out_features", None), getattr(module, "in_features", None)
        if not (isinstance(shape[0], int) and isinstance(shape[1], int)):
            raise Unsupported(f"a {type(module).__name__} is no Linear")
        return {"weight": (shape[0], shape[1])}

    @classmethod
    def attributes(
        cls, module: Any, packed: dict[str, PackedWeight], biases: dict[str, Any]
    ) -> dict[str, Any]:
        weight, bias = packed["weight"], biases["weight"]
        weight(
            weight.like.view(0, weight.k), None if bias is None else torch.empty(bias.shape, dtype=bias.dtype)
        )
        return {}

    @property
    def weight(self) -> Tensor:
        if torch.compiler.is_compiling():
            return self.packed.dense()
        return DequantizedView(self.packed.dense, (self.out_features, self.in_features), self.packed.like)

    def forward(self, input: Tensor) -> Tensor:
        own = self._parameters
        bias = own["bias"] if "bias" in own else self.bias  # noqa: SIM401
        if torch._C._is_any_autocast_enabled():
            input, bias = autocast(input), autocast(bias)
        return self._modules["packed"].forward(input, bias)

    @property
    def _packed(self) -> PackedWeight:
        return self._modules["packed"]  # sooner than by `Module.__getattr__`

    @property
    def signature(self) -> str:
        return self._packed.signature

    @property
    def is_whole_blocks(self) -> bool:
        return self.packed.is_whole_blocks

    @property
    def texts(self) -> tuple[str, str]:
        return self._packed.format, self._packed.library

    def tensors(self) -> tuple[Tensor, Tensor, Tensor | None]:
        buffers, own = self._packed._buffers, self._parameters
        return buffers["elements"], buffers["scales"], own["bias"] if "bias" in own else self.bias  # noqa: SIM401

    def takes(self, x: Tensor, w: Tensor) -> bool:
        return x.dtype in self._packed.input_types and x.device == w.device

    def inputs(self, x: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        return self._packed.inputs(x)

    def no_tokens(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        return self.packed.no_tokens()
