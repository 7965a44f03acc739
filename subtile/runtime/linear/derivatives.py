"""A layer's derivatives, for `Library.linear` and the operators of `subtile.torch`. It imports PyTorch.

Values always come from a kernel. Derivatives are those of `Formula.reference`, the same layer in PyTorch's
operators, so they exist to any order and under every transform. Rounding an input counts as the identity.
In a backward pass, its products are kernels too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subtile.base.errors import Unsupported
from subtile.runtime.linear.tracking import Run, is_transformed, note_written, refuse_tracing
from subtile.runtime.linear.weights import FORMATS, Format, Weight

Multiply = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # as `functional.linear`

ACTIVATIONS: dict[str | None, Callable[..., Tensor]] = {
    None: lambda y: y,
    "relu": torch.relu,
    "gelu": partial(functional.gelu, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "relu2": lambda y: torch.relu(y).square(),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "clamp": torch.clamp,
}


def activated(y: Tensor, activation: Any = None, gate: Any = None) -> Tensor:
    """Do in PyTorch what a kernel's epilogue does for these arguments of `linear`."""
    option = gate or activation
    name, *numbers = option if isinstance(option, tuple | list) else [option]
    first, second = y.chunk(2, -1) if gate else (y, y)
    if gate and name == "clamped_silu":
        alpha, limit = numbers
        first = first.clamp(max=limit)
        return first * torch.sigmoid(alpha * first) * (second.clamp(-limit, limit) + 1)
    if name not in ACTIVATIONS:
        raise Unsupported(f"the derivative of {name} is not known")
    y = ACTIVATIONS[name](first, *numbers)
    return y * second if gate else y


def or_pytorch(multiply: Multiply, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    """Make a product of a backward pass, for which a library that was built for inference has no kernel."""
    try:
        return multiply(x, w, bias)
    except Unsupported:
        return functional.linear(x, w, bias)


class Operands(NamedTuple):
    """The tensors of one call. Only `x` is always there."""

    x: Any
    w: Any = None
    scale: Any = None
    bias: Any = None
    quantized_x: Any = None  # what the kernel reads in x's place
    scale_x: Any = None
    offsets: Any = None
    gather: Any = None
    scatter: Any = None
    row_scale: Any = None
    residual: Any = None


@dataclass(frozen=True)
class Formula:
    run: Callable[[Operands], Tensor]  # on a kernel
    matrix: Callable[[Any, Any], Tensor]  # the weight's values, from `w` and `scale`
    multiply: Multiply = functional.linear  # in a backward pass
    activation: Any = None
    gate: Any = None

    def reference(self, given: Operands, multiply: Multiply = functional.linear) -> Tensor:
        x, w = given.x, self.matrix(given.w, given.scale).to(given.x)
        bias, residual = (each if each is None else each.to(x) for each in (given.bias, given.residual))
        if given.offsets is None:
            y = activated(multiply(x, w, bias), self.activation, self.gate)
            return (y if residual is None else y + residual).to(x.dtype)
        shape = (*(x.shape[:-1] if given.gather is None else given.gather.shape), -1)
        ends, x = [0, *(each.item() for each in given.offsets)], x.reshape(-1, x.shape[-1])
        rows = torch.arange(prod(shape[:-1]), device=x.device)
        sources, places = (
            (rows if each is None else each.to(rows)).narrow(0, 0, ends[-1])
            for each in (given.gather, given.scatter)
        )
        parts = x[sources].split([end - start for start, end in pairwise(ends)])
        biases = [None] * len(w) if bias is None else bias
        y = activated(torch.cat(list(map(multiply, parts, w, biases))), self.activation, self.gate)
        if residual is not None:
            y = y + residual.reshape(len(rows), -1)[places]
        if given.row_scale is not None:
            y = y * given.row_scale.to(x.device).reshape(-1, 1).narrow(0, 0, ends[-1])
        return y.new_zeros(len(rows), y.shape[1]).index_copy(0, places, y).to(x.dtype).view(shape)


def differentiable(formula: Formula, given: Operands) -> Tensor:
    """Run the layer, and give its result the derivatives that PyTorch is now tracking."""
    if is_transformed(torch):
        value = _Value.apply(formula, *(x.detach() if isinstance(x, Tensor) else x for x in given))
        return _WithDerivativesOf.apply(value, formula.reference(Operands(*map(_as_tensor, given))))
    with torch.no_grad():
        value = formula.run(given)
    return _Backward.apply(formula, [value], *map(_as_tensor, given))


def library_call(
    run: Run, arrays: dict[str, Any], linear: Multiply, activation: Any, gate: Any, is_standard: bool
) -> Any:
    """Make a call of `Library.linear` or `grouped_linear`, whose arrays `run` takes in their order here.

    `is_standard` is false if the epilogue has an operation that `Formula` lacks.
    """
    refuse_tracing(torch)
    x, w, out = arrays["x"], arrays["w"], arrays["out"]
    sources = w.sources if isinstance(w, Weight) else {"w": w}
    inputs = {
        name: each for name, each in (arrays | {"w": None} | sources).items() if name in Operands._fields
    }

    def kernel(given: Operands) -> Tensor:
        tensors = {name: getattr(given, name, out) for name in arrays}
        result = run(tuple((tensors | {"w": w} if isinstance(w, Weight) else tensors).values()))
        if torch._C._len_torch_dispatch_stack():  # a product without data, for FlopCounterMode to count
            rows, (features, k) = prod(result.shape[:-1]), w.shape[-2:]
            torch.empty(rows, k, device="meta") @ torch.empty(k, features, device="meta")
        return result

    if out is not None:
        result = kernel(Operands(**inputs))
        note_written([out], inputs.values())
        return result
    is_quantized = x.itemsize == 1 or (isinstance(w, Weight) and w.sources and w.format.kind != "plain")
    if is_quantized or not is_standard:
        cause = "a quantized x or w that requires gradients" if is_quantized else "this kernel's epilogue"
        tensors = [each for each in inputs.values() if isinstance(each, Tensor)]
        return refuse_derivatives(kernel(Operands(**inputs)), tensors, cause)
    if isinstance(activation, tuple | list):
        activation = [each.item() if isinstance(each, Tensor | np.ndarray) else each for each in activation]
    formula = Formula(kernel, partial(_matrix, w), partial(or_pytorch, linear), activation, gate)
    return differentiable(formula, Operands(**inputs))


def dequantize(format: Format, w: Tensor, scale: Tensor | None) -> Tensor:
    """Give the values of packed arrays, which are integers of their items' width, in f32."""
    return FORMATS[format.kind].dequantize(format, w, scale)


def as_integers(array: Any) -> Tensor:
    """View a NumPy array as a tensor of integers, whose type `Module.to` leaves alone."""
    return torch.from_numpy(np.ascontiguousarray(array).view(f"i{array.itemsize}"))


def refuse_derivatives(result: Tensor, inputs: list[Tensor], cause: str) -> Tensor:
    """Make a backward pass through `result` an error, where it would otherwise miss these inputs."""
    return _Refusal.apply(result, f"there is no derivative through {cause}", *inputs)


def _matrix(weight: Any, w: Tensor | None, scale: Tensor | None) -> Tensor:
    """Give a call's weight. A prepared one passes its gradient to the tensor that it was made from."""
    if not isinstance(weight, Weight):
        return w
    format, *arrays = weight.on_host()
    values = dequantize(format, *(each and as_integers(each.memory) for each in arrays))
    return values if w is None else values.to(w) + (w - w.detach())


def _as_tensor(value: Any) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray):
        return as_integers(value.copy()).view(getattr(torch, value.dtype.name))
    return torch.from_dlpack(value) if hasattr(value, "__dlpack__") else torch.tensor(value, device="cpu")


class _Backward(torch.autograd.Function):
    """Reverse mode, which saves and computes no more than PyTorch's own linear does if nothing is fused."""

    @staticmethod
    def forward(ctx: Any, formula: Formula, value: list[Tensor], *tensors: Tensor | None) -> Tensor:
        given, needed = Operands(*tensors), Operands(*ctx.needs_input_grad[2:])
        ctx.formula = formula
        ctx.is_fused = given.offsets is not None or formula.gate or formula.activation
        saved = given._replace(quantized_x=None, scale_x=None)
        if not ctx.is_fused:
            saved = Operands(given.x if needed.w else None, *given[1:3] if needed.x else ())
        ctx.save_for_backward(*saved)
        ctx.devices = [each if each is None else each.device for each in given]
        return value.pop()

    @staticmethod
    def backward(ctx: Any, of_y: Tensor) -> tuple[Tensor | None, ...]:
        given, needed = Operands(*ctx.saved_tensors), Operands(*ctx.needs_input_grad[2:])
        if ctx.is_fused:
            found = _through_reference(ctx.formula, given, needed, of_y)
        else:
            formula, rows = ctx.formula, of_y.reshape(prod(of_y.shape[:-1]), of_y.shape[-1]).contiguous()
            w = formula.matrix(given.w, given.scale).to(of_y) if needed.x else None
            x = given.x.reshape(len(rows), given.x.shape[-1]) if needed.w else None
            found = Operands(
                x=None if w is None else formula.multiply(rows.view(of_y.shape), w.T, None),
                w=None if x is None else formula.multiply(rows.T, x.T, None),
                bias=rows.sum(0) if needed.bias else None,
                residual=of_y if needed.residual else None,
            )
        return None, None, *(x if x is None else x.to(to) for x, to in zip(found, ctx.devices, strict=True))


def _through_reference(formula: Formula, given: Operands, needed: Operands, of_y: Tensor) -> Operands:
    names = [name for name, is_needed in needed._asdict().items() if is_needed]
    with torch.enable_grad():
        # Views keep the gradients apart where one tensor is two operands, or is computed from another.
        variables = {name: getattr(given, name).view_as(getattr(given, name)) for name in names}
        y = formula.reference(given._replace(**variables), formula.multiply)
    found = torch.autograd.grad(y, list(variables.values()), of_y, create_graph=torch.is_grad_enabled())
    return Operands(None)._replace(**dict(zip(names, found, strict=True)))


class _Value(torch.autograd.Function):
    """The kernel's result, from the plain tensors under those of `torch.func`."""

    @staticmethod
    def forward(formula: Formula, *tensors: Any) -> Tensor:
        return formula.run(Operands(*tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], formula: Formula, *tensors: Any) -> tuple[Tensor, int]:
        """Take a batch of inputs as more tokens, and any other batch one member at a time."""
        pairs = list(zip(tensors, axes[1:], strict=True))
        batched = {name for name, axis in zip(Operands._fields, axes[1:], strict=True) if axis is not None}
        present = {name for name, x in zip(Operands._fields, tensors, strict=True) if x is not None}
        if batched == present - {"w", "scale", "bias"} and "offsets" not in present:
            return _Value.apply(formula, *(x if axis is None else x.movedim(axis, 0) for x, axis in pairs)), 0
        members = (
            [x if axis is None else x.select(axis, at) for x, axis in pairs] for at in range(info.batch_size)
        )
        return torch.stack([_Value.apply(formula, *each) for each in members]), 0


class _WithDerivativesOf(torch.autograd.Function):
    """The values of one tensor, with the derivatives of another."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, reference: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient

    @staticmethod
    def jvp(ctx: Any, of_value: Tensor, of_reference: Tensor) -> Tensor:
        return of_reference


class _Refusal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Tensor, message: str, *inputs: Tensor) -> Tensor:
        ctx.message = message
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *derivatives: Tensor) -> None:
        raise Unsupported(ctx.message)

    jvp = backward
