"""A quantized weight inside a model: its packed tensors, and the `weight` that other code expects to find."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from subtile.base.errors import SubtileError, Unsupported
from subtile.runtime.linear.tracking import is_transformed
from subtile.runtime.linear.weights import FORMATS
from subtile.runtime.problem import InvalidArgument
from subtile.torch import operators
from subtile.torch.checkpoints import pack
from subtile.torch.libraries import is_invariant
from subtile.torch.small_operators import quantize, quantized_experts

Inputs = tuple[Tensor, Tensor | None, Tensor | None]  # x, and any elements and scales of it
SIXTEEN_BITS = (torch.bfloat16, torch.float16)
ELEMENTS = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


@contextmanager
def on_the_host() -> Iterator[None]:
    """Set the caller's modes aside: the CPU packs, and autograd must be able to save the result."""
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
    ):
        yield


class PackedWeight(nn.Module):
    """A weight as kernels read it. Calling it multiplies.

    Its buffers follow the model's device. They are integers, so that `to` cannot change their type.
    """

    elements: Tensor
    scales: Tensor
    order: Tensor | None  # of x's last axis, if the weight's was sorted
    smoothing: Tensor | None  # multiplies x, before that
    input_scale: Tensor | None
    like: Tensor  # empty, and of the type that a dense weight would now have

    def __init__(
        self, layer: Any, dtype: torch.dtype, library: str, target: str, is_interleaved: bool = False
    ) -> None:
        """`layer` is as `checkpoints.pack` takes it."""
        super().__init__()
        if dtype not in ELEMENTS:
            raise Unsupported(f"the model is {dtype}, which goes with no quantized weight")
        packed = pack(layer, dtype, target, interleaved=is_interleaved)
        inputs, self.k = packed.quantizer, packed.k
        if inputs and inputs.is_per_tensor and is_invariant(library):
            raise Unsupported("all its tokens decide their one scale, so it cannot be batch invariant")
        self.name, self.quantizer, self.library, self.target = packed.name, inputs, library, target
        self.format = operators.format_name(packed.format)
        self.input_types = tuple(getattr(torch, name) for name in packed.format.wide_types)
        if inputs and not inputs.fake:
            self.input_types = SIXTEEN_BITS
        if dtype in SIXTEEN_BITS and dtype not in self.input_types:
            raise Unsupported(f"its scales are too far apart for all its weights to fit {dtype}")
        buffers = {
            "elements": packed.elements,
            "scales": packed.scales,
            "order": packed.order,
            "smoothing": None if packed.smoothing is None else packed.smoothing.view(torch.int32),
            "input_scale": None if packed.input_scale is None else packed.input_scale.view(torch.int32),
            "like": torch.empty(0, dtype=dtype),
        }
        for name, tensor in buffers.items():  # copies, since `take` overwrites them
            self.register_buffer(name, tensor if tensor is None else tensor.clone(), persistent=False)
        self.is_interleaved = is_interleaved
        rows, step = self.elements.shape[-2], FORMATS[packed.format.kind].row_step
        self.is_whole_blocks = bool(step) and rows % step == 0 and not packed.format.is_uniform
        # Layers with the same signature read the same input, and their arrays differ only in rows.
        of_x = [x if x is None else x.tolist() for x in (self.order, self.smoothing, self.input_scale)]
        described = repr(
            [self.format, library, self.quantizer, self.k, self.scales.numel() / max(rows, 1), of_x]
        )
        self.signature = sha256(described.encode()).hexdigest()

    def forward(self, x: Tensor | Inputs, bias: Tensor | None, *routing: Any) -> Tensor:
        """Compute a layer, or experts with their offsets, rows to gather and epilogue, in x's type.

        Where no kernel converts the weight to that type, as in an f32 model, it is dequantized first.
        """
        operator = operators.grouped_linear if routing else operators.linear
        x, quantized, scale_x = x if isinstance(x, tuple) else self.inputs(x)
        if x.dtype in self.input_types:
            tensors = self._buffers["elements"], self._buffers["scales"], bias, quantized, scale_x
            return operator(x, *tensors, *routing, self.format, self.library)
        w = operators.dequantize(self.elements, self.scales, self.format).to(x.dtype)
        return operator(x, w, None, bias, None, None, *routing, "", self.library)

    def feed(
        self, following: "PackedWeight", x: Tensor, bias: Tensor | None, *routing: Any
    ) -> Tensor | Inputs:
        """Compute experts whose result only `following` reads, and quantize it for that if possible."""
        wanted = following.quantizer
        is_plain = all(following._buffers[name] is None for name in ("order", "smoothing", "input_scale"))
        is_tracked = operators.needs_derivatives(x, bias) or is_transformed(torch)
        is_bf16 = (
            x.dtype == torch.bfloat16 and x.dtype in self.input_types and x.dtype in following.input_types
        )
        if not (wanted and is_plain and is_bf16) or wanted.fake or is_tracked:
            return self.forward(x, bias, *routing)
        x, *inputs = self.inputs(x)
        tensors = x, self.elements, self.scales, bias, *inputs
        elements, scales = quantized_experts(wanted, *tensors, *routing, self.format, self.library)
        return x[:1, :0].expand(elements.shape[0], 0), elements, scales  # the first gives only a type

    def inputs(self, x: Tensor) -> Inputs:
        """Give x in the weight's order, and the elements and scales that a kernel reads in its place."""
        if x.shape[-1] != self.k:
            raise InvalidArgument(f"x is {tuple(x.shape)}, and the layer's K is {self.k}")
        if (smoothing := self._buffers["smoothing"]) is not None:
            x = x * smoothing.view(torch.float32).to(x)
        if (order := self._buffers["order"]) is not None:
            x = x.index_select(-1, order.to(x.device))
        if not self.quantizer:
            return x, None, None
        if (static := self._buffers["input_scale"]) is not None:
            static = static.view(torch.float32).to(x.device)
        if x.dtype in self.input_types and not self.quantizer.fake:
            return x, *quantize(x, self.quantizer, static, self.library)
        rounded, _ = quantize(x, self.quantizer._replace(fake=True), static, self.library)
        is_tracked = operators.needs_derivatives(x) or is_transformed(torch)
        return rounded + (x - x.detach()) if is_tracked else rounded, None, None

    def no_tokens(self) -> Inputs:
        """Give inputs on the CPU with which to ask a library whether it has a kernel."""
        return self.inputs(torch.empty(0, self.k, dtype=self.like.dtype))

    def dense(self) -> Tensor:
        """Compute the weight that the model would have if it were not quantized."""
        values = operators.dequantize(self.elements, self.scales, self.format).to(self.like.dtype)
        if self.is_interleaved:
            values = values.unflatten(-2, (2, -1)).transpose(-3, -2).flatten(-3, -2)
        values = values if self.order is None else values.index_select(-1, self.order.argsort())
        return values if self.smoothing is None else values * self.smoothing.view(torch.float32).to(values)

    def take(self, other: "PackedWeight") -> None:
        """Become another weight, in the same memory, which a captured graph may be reading."""
        for name, new in other._buffers.items():
            old = self._buffers[name]
            if old is None or new is None or old.shape != new.shape or old.is_meta:
                self._buffers[name] = new if new is None or self.like.is_meta else new.to(self.like.device)
            else:
                old.copy_(new)
        self.format, self.input_types, self.signature = other.format, other.input_types, other.signature

    def extra_repr(self) -> str:
        dtype = str(self.like.dtype).removeprefix("torch.")
        if self.like.dtype not in self.input_types:
            return f"{self.name} weights, dequantized to {dtype} at each call"
        return f"{self.name} weights, {self.quantizer.element if self.quantizer else dtype} input"


def _of_values(method: str) -> Any:
    return lambda self, *arguments, **keywords: getattr(self._compute(), method)(*arguments, **keywords)


class DequantizedView(Tensor):
    """A quantized layer's `weight`. It takes no memory until it is read, and it refuses to be changed.

    Models read its type, and PEFT its device and values. A plain copy would lose a merged adapter silently.
    """

    _compute: Callable[[], Tensor]

    @staticmethod
    def __new__(cls: Any, compute: Callable[[], Tensor], shape: Any, like: Tensor) -> "DequantizedView":
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=like.dtype, device=like.device)
        self._compute = compute
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        given = (
            dict(zip((each.name for each in operator._schema.arguments), arguments, strict=False)) | keywords
        )
        for each in operator._schema.arguments:
            if each.alias_info and each.alias_info.is_write:
                tree_map_only(cls, cls._refuse_change, given.get(each.name))

        def compute() -> Any:
            plain, plain_keywords = tree_map_only(cls, lambda each: each._compute(), (arguments, keywords))
            return operator(*plain, **plain_keywords)

        if not operator.is_view:
            return compute()
        return tree_map_only(Tensor, lambda each: cls(lambda: each, each.shape, each), compute())

    def _refuse_change(self, *new: object) -> None:
        raise SubtileError(
            "a quantized weight cannot be changed; to edit it or merge an adapter, load the model dequantized"
        )

    data = property(lambda self: self, _refuse_change)
    # These read memory without going through an operator.
    numpy, tolist, __dlpack__, __repr__, __reduce_ex__, __deepcopy__ = map(
        _of_values, ("numpy", "tolist", "__dlpack__", "__repr__", "__reduce_ex__", "__deepcopy__")
    )
