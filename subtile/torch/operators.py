"""The operators in `torch.ops.subtile`, and a function for each that skips PyTorch's dispatcher if it may.

An operator's result depends only on its tensors and on texts that mean the same in every process: `format` is
a packed weight's `Format`, or empty for a plain one, `epilogue` has the keywords of an activation or a gate,
and `library` says how to open that. So a graph can be saved or cached, and one serves every block.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad, profiler
from torch.compiler import is_compiling
from torch.utils.flop_counter import register_flop_formula

from subtile.base.errors import Unsupported
from subtile.runtime.linear import derivatives
from subtile.runtime.linear.derivatives import Formula, Operands, activated, differentiable, or_pytorch
from subtile.runtime.linear.runner import GROUPED, PACKED
from subtile.runtime.linear.tracking import is_transformed
from subtile.runtime.linear.weights import FORMATS, Format
from subtile.torch.adjacent import are_adjacent, spanning
from subtile.torch.libraries import on_device

_OPERATORS = torch.library.Library("subtile", "DEF")
_GROUPED = (*GROUPED, "scale")
_ORDINARY = frozenset([Tensor, torch.nn.Parameter, type(None)])
_PLAIN = None, None, None  # options
_C = torch._C
Tensors = Sequence[Tensor]


def format_name(format: Format) -> str:
    return json.dumps(format)


def epilogue_name(**keywords: Any) -> str:
    return json.dumps(keywords)


@cache
def _format(name: str) -> Format:
    fields: list[Any] = [tuple(x) if isinstance(x, list) else x for x in json.loads(name)]
    return Format(*fields)


@cache
def _options(epilogue: str) -> tuple[Any, Any, None]:
    """Give the activation, the gate and the solution, as a `LinearRunner` takes them."""
    given = {key: tuple(x) if isinstance(x, list) else x for key, x in json.loads(epilogue or "{}").items()}
    return given.get("activation"), given.get("gate"), None


def joined_axis(format: str) -> int:
    return FORMATS[_format(format).kind].joined_axis


def is_unobserved(x: Tensor, w: Tensor | None = None, bias: Tensor | None = None) -> bool:
    """Tell whether nothing in PyTorch needs to know of a call on these tensors."""
    return not (
        is_compiling()
        or not (type(x) in _ORDINARY and type(w) in _ORDINARY and type(bias) in _ORDINARY)
        or (_C.is_grad_enabled() and _C._any_requires_grad(x, w, bias))
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
        or _C._is_tracing()
        or x.is_meta
    )


def needs_derivatives(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _launch(
    names: tuple[str, ...], values: tuple[Any, ...], format: str, epilogue: str, library: str, *further: Any
) -> Tensor:
    """Do as `Library.linear` on x's device."""
    device = values[0].get_device()
    if values[0].is_cuda and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return _launch(names, values, format, epilogue, library, *further)
    dispatcher, options = on_device(library, device)._dispatcher, _options(epilogue) + further
    return dispatcher.linear.run(
        dispatcher.load, names, values, options, None, _format(format) if format else None
    )


def _result(x: Tensor, rows: Sequence[int], features: int, epilogue: str) -> Tensor:
    return x.new_empty((*rows, features // (2 if _options(epilogue)[1] else 1)), dtype=x.dtype)


def run_linear(
    x: Tensor,
    w: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    quantized_x: Tensor | None,
    scale_x: Tensor | None,
    format: str,
    library: str,
    epilogue: str = "",
) -> Tensor:
    """Launch a layer's kernel. If that reads `quantized_x`, x gives the result its type."""
    if quantized_x is None and x.is_cuda and (device := x.get_device()) == torch.cuda.current_device():
        dispatcher = on_device(library, device)._dispatcher
        options, packed = _options(epilogue) if epilogue else _PLAIN, _format(format) if format else None
        return dispatcher.linear.run_layer(dispatcher.load, x, w, scale, bias, options, packed)
    if quantized_x is None:
        return _launch(PACKED, (x, None, None, bias, None, w, scale), format, epilogue, library)
    out = _result(x, x.shape[:-1], w.shape[-2], epilogue)
    return _launch(PACKED, (quantized_x, None, out, bias, scale_x, w, scale), format, epilogue, library)


def _fake_linear(x: Tensor, w: Tensor, *others: Any) -> Tensor:
    return _result(x, x.shape[:-1], w.shape[-2], "")


def _run_backward(x: Tensor, w: Tensor, scale: None, bias: Tensor | None, *others: Any) -> Tensor:
    return or_pytorch(lambda x, w, bias: run_linear(x, w, scale, bias, *others), x, w, bias)


def fake_grouped(*arguments: Any) -> Tensor:
    given, epilogue = Operands(*arguments[:-3]), arguments[-3]
    return _result(
        given.x, (given.x if given.gather is None else given.gather).shape[:1], given.w.shape[1], epilogue
    )


def run_grouped(*arguments: Any, quantization: Any = None) -> Any:
    """Launch the experts' kernel. Rows after the last offset are left as they were allocated.

    With `quantization`, the result is elements and scales if the kernel can make them.
    """
    x, w, scale, bias, quantized_x, scale_x, offsets, gather, epilogue, format, library = arguments
    x, out = x if quantized_x is None else quantized_x, None if quantization else fake_grouped(*arguments)
    values = x, None, out, bias, scale_x, offsets, gather, None, None, w, scale
    return _launch(
        _GROUPED, values, format, epilogue, library, *[("quantize", quantization)] * bool(quantization)
    )


def spans(columns: Sequence[Tensors], format: str) -> tuple[Any, Any, Any]:
    """View the adjacent tensors of several layers as those of one."""
    ws, scales, biases = columns
    with torch._C._DisableTorchDispatch():
        scale = spanning(scales, joined_axis(format)) if scales else None
        return spanning(ws), scale, spanning(biases) if biases else None


def _run_joined(x: Tensor, ws: Tensors, scales: Tensors, biases: Tensors, *others: Any) -> Tensor:
    """Launch one kernel for layers with the same input, unless their tensors lie apart."""
    quantized_x, scale_x, epilogue, format, library = others
    if all(are_adjacent(parts) for parts in (ws, scales, biases) if parts):
        with suppress(Unsupported):
            joined = spans((ws, scales, biases), format)
            return run_linear(x, *joined, quantized_x, scale_x, format, library, epilogue)
    return _one_by_one(run_linear, x, ws, scales, biases, *others)


def _one_by_one(run: Any, x: Tensor, ws: Tensors, scales: Tensors, biases: Tensors, *others: Any) -> Tensor:
    quantized_x, scale_x, epilogue, format, library = others
    layers = zip(ws, scales or [None] * len(ws), biases or [None] * len(ws), strict=True)
    y = torch.cat([run(x, *layer, quantized_x, scale_x, format, library) for layer in layers], -1)
    return activated(y, *_options(epilogue)[:2])


def _fake_joined(x: Tensor, ws: Tensors, *others: Any) -> Tensor:
    return _result(x, x.shape[:-1], sum(w.shape[0] for w in ws), others[-3])


def _joined_with_derivatives(
    x: Tensor, ws: Tensors, scales: Tensors, biases: Tensors, *others: Any
) -> Tensor:
    if needs_derivatives(x, *ws, *biases) or is_transformed(torch):
        return _one_by_one(torch.ops.subtile.linear.default, x, ws, scales, biases, *others)
    return _below_autograd(torch.ops.subtile.joined_linear.default, x, ws, scales, biases, *others)


def _below_autograd(operator: Any, *arguments: Any) -> Tensor:
    with _C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def _with_derivatives(operator: Any, *arguments: Any) -> Tensor:
    if not ((torch.is_grad_enabled() and _C._any_requires_grad(*arguments)) or is_transformed(torch)):
        return _below_autograd(operator, *arguments)
    texts = [each for each in arguments if isinstance(each, str)]
    tensors = arguments[: -len(texts)]

    def run(given: Operands) -> Tensor:
        return _below_autograd(operator, *given[: len(tensors)], *texts)

    return with_derivatives(run, Operands(*tensors), *reversed(texts))


def with_derivatives(
    run: Callable[[Operands], Tensor], given: Operands, library: str, format: str, epilogue: str = ""
) -> Tensor:
    """Give the result of `run` the derivatives of a layer, whose backward pass is on the same library."""
    formula = Formula(
        run,
        lambda w, scale: dequantize(w, scale, format) if format else w,
        lambda x, w, bias: _backward_linear(x, w, None, bias, None, None, "", library),
        *_options(epilogue)[:2],
    )
    return differentiable(formula, given)


def flops(x: Any, w: Any, *arguments: Any, out_shape: tuple[int, ...]) -> int:
    rows = sum(each[-2] for each in w) if isinstance(w, list) else w[-2]
    return 2 * prod(out_shape[:-1]) * rows * x[-1]


def define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _OPERATORS.define(name + schema)
    operator = getattr(torch.ops.subtile, name).default
    torch.library.register_kernel(operator, None, run, lib=_OPERATORS)
    torch.library.register_fake(operator, fake, lib=_OPERATORS)
    return operator


def _define_gemm(name: str, arguments: str, run: Any, fake: Any, differentiated: Any = None) -> Any:
    """Define an operator whose tensors are the first fields of `Operands`, unless it is `differentiated`."""
    operator = define(name, f"(Tensor x, {arguments}, str format, str library) -> Tensor", run, fake)
    register_flop_formula(operator.overloadpacket)(flops)
    # `register_autograd` gives zeros in forward mode, and fails under `torch.func`.
    for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
        _OPERATORS.impl(name, differentiated or partial(_with_derivatives, operator), key)
    return operator


_INPUTS = "Tensor? quantized_x, Tensor? scale_x"
_LAYER = f"Tensor weight, Tensor? scale, Tensor? bias, {_INPUTS}"
EXPERTS = f"{_LAYER}, Tensor offsets, Tensor? gather, str epilogue"
_linear = _define_gemm("linear", _LAYER, run_linear, _fake_linear)
_backward_linear = _define_gemm("backward_linear", _LAYER, _run_backward, _fake_linear)
_grouped_linear = _define_gemm("grouped_linear", EXPERTS, run_grouped, fake_grouped)
joined_linear = _define_gemm(
    "joined_linear",
    f"Tensor[] weights, Tensor[] scales, Tensor[] biases, {_INPUTS}, str epilogue",
    _run_joined,
    _fake_joined,
    _joined_with_derivatives,
)


# As an operator, it is one node to Dynamo, and PyTorch's own operators to the compiler behind that.
_OPERATORS.define("dequantize(Tensor weight, Tensor? scale, str format) -> Tensor")
_OPERATORS.impl(
    "dequantize",
    lambda w, scale, format: derivatives.dequantize(_format(format), w, scale),
    "CompositeImplicitAutograd",
)
dequantize = torch.ops.subtile.dequantize.default


def linear(x: Tensor, w: Tensor, scale: Tensor | None, bias: Tensor | None, *others: Any) -> Tensor:
    return (run_linear if is_unobserved(x, w, bias) else _linear)(x, w, scale, bias, *others)


def grouped_linear(x: Tensor, w: Tensor, scale: Tensor | None, bias: Tensor | None, *others: Any) -> Tensor:
    return (run_grouped if is_unobserved(x, w, bias) else _grouped_linear)(x, w, scale, bias, *others)
