"""`torch.ops.subtile.linear` and `grouped_linear`, and `dequantize`.

An operator's result depends only on its tensors and on two texts that mean the same in every process:
`format` is a packed weight's `Format`, or empty for a plain one, and `library` says how to open that.
So a graph can be saved or cached, and one graph serves all the blocks of a model.
"""

import json
from collections.abc import Hashable
from functools import cache, partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from subtile.runtime.call import DeviceMemory
from subtile.runtime.library import Library
from subtile.runtime.linear import derivatives
from subtile.runtime.linear.derivatives import Formula, Operands, differentiable
from subtile.runtime.linear.tracking import is_transformed
from subtile.runtime.linear.weights import FORMATS, Format, Packed, Weight
from subtile.runtime.streams import stream_handle
from subtile.runtime.views import View, view

_CPU = -1  # as `Tensor.get_device` has it
_MOST_WEIGHTS = 1 << 14
_OPERATORS = torch.library.Library("subtile", "DEF")
_GIVEN: dict[str, Library] = {}  # by name
_ON_DEVICES: dict[tuple[str, int], Library] = {}
_RETIRED: list[Library] = []  # a captured graph may still launch their kernels
_WEIGHTS: dict[Hashable, Weight] = {}  # descriptions of addresses on a GPU, which keep no memory alive


def library_name(lib: Library) -> str:
    """Name a library for the operators. In this process they then use `lib` itself, and open no other."""
    name = json.dumps(lib._opened_with)
    if _GIVEN.get(name) is not lib:
        _GIVEN[name] = lib
        _RETIRED.extend(each for key, each in _ON_DEVICES.items() if key[0] == name and key[1] != _CPU)
        for key in [key for key in _ON_DEVICES if key[0] == name]:
            del _ON_DEVICES[key]
    return name


def in_use(lib: Library) -> Library:
    """Give the library of the same name that the operators already use, so that it keeps serving."""
    return _GIVEN.get(json.dumps(lib._opened_with), lib)


def is_invariant(library: str) -> bool:
    return "batch_invariant" in json.loads(library)


def format_name(format: Format) -> str:
    return json.dumps(format)


@cache
def _format(name: str) -> Format:
    format = Format(*json.loads(name))
    return format._replace(wide_types=tuple(format.wide_types))


def _library(name: str, device: int) -> Library:
    """Give the library on the emulator, or on a GPU, which must be current."""
    if (name, device) not in _ON_DEVICES:
        if name not in _GIVEN:
            _GIVEN[name] = Library.open(**json.loads(name))
        _ON_DEVICES[name, device] = _GIVEN[name]._reopened("emulator" if device == _CPU else "hip")
    return _ON_DEVICES[name, device]


def _weight(lib: Library, format: str, w: Tensor, scale: Tensor | None) -> Weight:
    """Describe packed tensors to the library, without copying them."""
    tensors = [w] if scale is None else [w, scale]
    key = format, *((x.data_ptr(), x.device, x.dtype, x.shape, x.stride()) for x in tensors)
    if weight := _WEIGHTS.get(key):
        return weight
    packed = Packed(
        _format(format), *(view("weight", each, stream_handle(None, tensors)) for each in tensors)
    )
    kind = FORMATS[packed.format.kind]
    if packed.w.on_host:
        return kind(packed)
    if len(_WEIGHTS) >= _MOST_WEIGHTS:
        _WEIGHTS.clear()
    _WEIGHTS[key] = weight = kind(packed.map(_without_owner), lib._device)
    return weight


def _without_owner(array: View) -> View:
    memory = array.memory
    return array._replace(memory=memory._replace(owner=None)) if isinstance(memory, DeviceMemory) else array


def _run(*arguments: Any) -> Tensor:
    *tensors, format, library = arguments
    given = Operands(*tensors)
    x, device = given.x, given.x.get_device()
    if x.is_cuda and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return _run(*arguments)
    lib, keywords = _library(library, device), {}
    w = _weight(lib, format, given.w, given.scale) if format else given.w
    if given.quantized_x is not None:  # the result has the type of x as it was
        out = x.new_empty(_shape(given), dtype=x.dtype)
        x = given.quantized_x
        keywords = {"scale_x": given.scale_x, "out": out if given.offsets is None else out.zero_()}
    if given.offsets is None:
        return lib.linear(x, w, given.bias, **keywords)
    routing = {"gather": given.gather, "scatter": given.scatter, "row_scale": given.row_scale}
    return lib.grouped_linear(x, w, given.offsets, given.bias, **routing, **keywords)


def _shape(given: Operands) -> tuple[int, ...]:
    return (*(given.x.shape[:-1] if given.gather is None else given.gather.shape), given.w.shape[-2])


def _fake(*arguments: Any) -> Tensor:
    given = Operands(*arguments[:-2])
    return given.x.new_empty(_shape(given))


def _flops(x: tuple[int, ...], *arguments: Any, out_shape: tuple[int, ...]) -> int:
    return 2 * prod(out_shape) * x[-1]


def _below_autograd(operator: Any, *arguments: Any) -> Tensor:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def _with_derivatives(operator: Any, *arguments: Any) -> Tensor:
    if not ((torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)) or is_transformed(torch)):
        return _below_autograd(operator, *arguments)
    *tensors, format, library = arguments
    formula = Formula(
        lambda given: _below_autograd(operator, *given[: len(tensors)], format, library),
        lambda w, scale: dequantize(w, scale, format) if format else w,
    )
    return differentiable(formula, Operands(*tensors))


def _define(name: str, *further: str) -> Any:
    """Define an operator whose tensors are the first fields of `Operands`."""
    common = "Tensor x, Tensor weight, Tensor? scale, Tensor? bias, Tensor? quantized_x, Tensor? scale_x"
    _OPERATORS.define(f"{name}({', '.join([common, *further])}, str format, str library) -> Tensor")
    packet = getattr(torch.ops.subtile, name)
    torch.library.register_kernel(packet.default, None, _run, lib=_OPERATORS)
    torch.library.register_fake(packet.default, _fake, lib=_OPERATORS)
    register_flop_formula(packet)(_flops)
    # `register_autograd` gives zeros in forward mode, and fails under `torch.func`.
    for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
        _OPERATORS.impl(name, partial(_with_derivatives, packet.default), key)
    return packet.default


linear = _define("linear")
grouped_linear = _define(
    "grouped_linear", "Tensor offsets", "Tensor? gather", "Tensor? scatter", "Tensor? row_scale"
)

# As an operator, it is one node to Dynamo, and PyTorch's own operators to the compiler behind that.
_OPERATORS.define("dequantize(Tensor weight, Tensor? scale, str format) -> Tensor")
_OPERATORS.impl(
    "dequantize",
    lambda w, scale, format: derivatives.dequantize(_format(format), w, scale),
    "CompositeImplicitAutograd",
)
dequantize = torch.ops.subtile.dequantize.default
