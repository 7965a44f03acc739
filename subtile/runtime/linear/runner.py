"""Take a call of `linear` or `grouped_linear` from its arguments to its launches.

A call's checks, kernel and arguments depend on its arrays' types, shapes and strides, and on their addresses
only through alignment and overlap. So the plan of a call on GPU arrays is cached under those, and the next
call like it costs a look-up and a launch.
"""

import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from subtile.base.errors import Unsupported
from subtile.contract.operations.quantize import SCALES_OF_D
from subtile.index import Entry
from subtile.runtime.call import Device, Launch, Scratch, launches
from subtile.runtime.catalog import Choose
from subtile.runtime.hip import HipDevice, PackedCall
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.linear.request import LinearRequest
from subtile.runtime.linear.results import Allocate, allocator
from subtile.runtime.linear.routing import Routing
from subtile.runtime.linear.transposed import TransposedWeight
from subtile.runtime.linear.weights import FORMATS, Format, Packed, Product, Weight, read_weight
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.request import Prepared
from subtile.runtime.selection import Selector
from subtile.runtime.streams import stream_handle, torch_stream_on
from subtile.runtime.views import View, describe_dlpack, is_on_gpu

# The names of a call's arrays. A prepared w comes last, since the addresses of its own arrays follow it.
LINEAR = ("x", "residual", "out", "bias", "scale_x", "w")
GROUPED = (*LINEAR[:-1], "offsets", "gather", "scatter", "row_scale", "w")
PACKED = (*LINEAR, "scale")
_RESIDUAL, _OUT = LINEAR.index("residual"), LINEAR.index("out")
MOST_PLANS = 4096  # so that a server with ever new sizes does not grow without end
_NUMBERS = (float, int)

Load = Callable[[Choose[Product], str | None, int], tuple[Product, Entry, bytes]]


class _CachedPlan(NamedTuple):
    call: PackedCall
    allocate: Allocate | None  # None if the caller gives `out`
    clashes: list[tuple[int, int, int]]  # an input, and the range of (out - input) in which they may overlap
    may_be_in_place: bool  # `residual` has the strides of `out`
    allocate_scales: Allocate | None  # if the kernel quantizes


class LinearRunner:
    def __init__(self, device: Device, selector: Selector) -> None:
        self._device, self._compute_units = device, selector.compute_units
        self._is_invariant = selector.batch_invariant
        self._gpu = device if isinstance(device, HipDevice) else None
        self._plans: dict[Hashable, _CachedPlan] = {}

    def run(
        self,
        load: Load,
        names: tuple[str, ...],
        values: tuple[Any, ...],
        options: tuple[Any, ...],
        stream: Any,
        format: Format | None = None,
    ) -> Any:
        """Run a call.

        `options` are the activation, the gate, the solution's name and (name, number) pairs.
        With a `Quantization` among those as `quantize`, the result is a pair if the kernel quantizes it.
        With `format`, the arrays `w` and `scale` are a weight that is packed already.
        """
        key = plan = None
        if self._gpu:
            try:
                key, addresses, handle, _owners = describe(self._gpu, values, [format, options], stream)
                plan = self._plans.get(key)
            except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
                key = None  # the checks explain what is wrong, if anything is
        if plan is None or (plan.clashes and _may_overlap(plan, addresses)):
            arrays = Arrays(stream_handle(stream, values), **dict(zip(names, values, strict=True)))
            return self._check_and_run(load, names, arrays, options, key, format)
        result = values[_OUT]
        if plan.allocate:
            result, addresses[_OUT] = plan.allocate(values[0], handle)
            if plan.allocate_scales:
                scales, address = plan.allocate_scales(values[0], handle)
                result, addresses = (result, scales), [*addresses, address]
        plan.call.run(addresses, handle)
        return result

    def run_layer(
        self,
        load: Load,
        x: Any,
        w: Any,
        scale: Any,
        bias: Any,
        options: tuple[Any, ...],
        format: Format | None,
    ) -> Any:
        """Do as `run` for what most of a model's calls are: PyTorch's GPU tensors, on its current stream."""
        addresses = [x.data_ptr(), 0, 0, 0, 0, w.data_ptr(), 0]  # in the order of PACKED
        of_bias = of_scale = None
        if bias is not None:
            addresses[3] = address = bias.data_ptr()
            of_bias = bias.dtype, bias.shape, bias.stride(), bias.get_device(), address & 3
        if scale is not None:
            addresses[6] = address = scale.data_ptr()
            of_scale = scale.dtype, scale.shape, scale.stride(), scale.get_device(), address & 3
        of_x = x.dtype, x.shape, x.stride(), (device := x.get_device()), addresses[0] & 3
        of_w = w.dtype, w.shape, w.stride(), w.get_device(), addresses[5] & 3
        key = of_x, of_w, of_scale, of_bias, options, format
        stream = torch_stream_on(device)
        if (plan := self._plans.get(key)) is None or plan.allocate is None:
            arrays = Arrays(stream, x=x, w=w, scale=scale, bias=bias)
            return self._check_and_run(load, PACKED, arrays, options, key, format)
        result, addresses[_OUT] = plan.allocate(x, stream)
        plan.call.run(addresses, stream)
        return result

    def _check_and_run(
        self,
        load: Load,
        names: tuple[str, ...],
        arrays: Arrays,
        options: tuple[Any, ...],
        key: tuple[Hashable, ...] | None,
        format: Format | None,
    ) -> Any:
        w = arrays.given.get("w")
        if isinstance(w, Prepared):
            raise InvalidArgument("w comes from prepare, which is for gemm; use prepare_weight")
        if format:
            w = FORMATS[format.kind](Packed(format, arrays["w"], arrays["scale"]))
        elif not isinstance(w, Weight):
            if TransposedWeight.takes(arrays):
                # One row of x has no layout, so it could get another kernel than many rows do.
                transposed = TransposedWeight(arrays, not (self._is_invariant or "offsets" in names))
                with suppress(Unsupported):  # a kernel for rows can still take a copy
                    return self._run_with(transposed, load, names, arrays, options, key)
            w = read_weight(arrays)
        return self._run_with(w, load, names, arrays, options, key, for_operator=format is not None)

    def _run_with(
        self,
        weight: Weight,
        load: Load,
        names: tuple[str, ...],
        arrays: Arrays,
        options: tuple[Any, ...],
        key: tuple[Hashable, ...] | None,
        for_operator: bool = False,
    ) -> Any:
        activation, gate, name, *numbers = options
        routing = Routing(weight, arrays) if "offsets" in names else None
        if weight.experts is not None and not routing:
            raise InvalidArgument(f"w is {weight.shape}, but linear takes one matrix, (N, K)")
        epilogue = {"activation": activation, "gate": gate, **dict(numbers)}
        request = LinearRequest(weight, arrays, epilogue, routing.gathered_rows if routing else None)
        keys = routing.keys if routing else {}
        product, entry, code_object = load(
            lambda selector: request.choose(selector, name, **keys), name, arrays.stream
        )
        if tiling := entry.info.tiling("a"):
            product = weight.tiled(product, tiling, arrays)
        x, allocators = arrays.given["x"], []
        if "out" not in arrays:
            # An operator's quantized rows go only to its next kernel, which reads none but its experts'.
            is_zeroed = bool(routing) and not (for_operator and request.quantization)
            allocators = [allocator(x, *each, self._device, is_zeroed) for each in request.results(product)]
        results = [allocate(x, arrays.stream)[0] for allocate in allocators] or [arrays.given["out"]]
        call = request.call(product, *results)._replace(compute_units=self._compute_units)
        if work := launches(entry.info, routing.added_to(call) if routing else call):
            self._device.run(code_object, work, call.tensors["d"].memory, arrays.stream)
            # A call that added a form to the weight stands for no other: weights like it may lack that form.
            is_typical = key and (weight.signature in key or not weight.is_prepared)
            if is_typical and all(map(is_immutable, options)):
                self._cache(key, names, request, allocators, code_object, work)
        request.finish()
        return tuple(results) if results[1:] else results[0]

    def _cache(
        self,
        key: Hashable,
        names: tuple[str, ...],
        request: LinearRequest,
        allocators: list[Allocate],
        code_object: bytes,
        work: list[Launch],
    ) -> None:
        """Keep a call's plan, if its kernels read nothing but the arrays as they were given."""
        arrays, weight = request.arrays, request.weight
        if any(x.on_host and type(arrays.given[name]) not in _NUMBERS for name, x in arrays.views.items()):
            return
        order = *names, *[""] * len(weight.memories), SCALES_OF_D
        views = {order.index(name): x for name, x in arrays.views.items() if not x.on_host}
        allocate, allocate_scales = (*allocators, None, None)[:2]
        places: dict[Hashable, int] = {id(each.memory): place for place, each in views.items()}
        places |= {id(memory): place for place, memory in enumerate(weight.memories, len(names))}
        if not all(isinstance(x, Scratch) or id(x) in places for launch in work for x in launch.memories):
            return
        views |= {places[id(each.memory)]: each for each in weight.shared.values()}
        out, residual = views.pop(_OUT), views.get(_RESIDUAL)
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        assert self._gpu
        self._plans[key] = _CachedPlan(
            PackedCall(self._gpu, code_object, work, places),
            allocate,
            [] if allocate else [(place, *_clash(out, each)) for place, each in views.items()],
            bool(residual and residual.strides == out.strides),
            allocate_scales,
        )


def describe(
    gpu: HipDevice, values: tuple[Any, ...], key: list[Any], stream: Any
) -> tuple[tuple[Hashable, ...], list[int], int, list[Any]]:
    """Complete a call's cache key. Also give its addresses, its stream, and what keeps those valid."""
    x = values[0]
    addresses: list[int] = []
    owners = []
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    current = None
    if isinstance(x, tensor):
        if not (x.is_cuda or is_on_gpu(x)):
            raise TypeError("x is on the host")
        current = torch_stream_on(x.get_device())
    handle = current if stream is None and current is not None else stream_handle(stream, values)
    for value in values:
        address = 0
        if value is None:
            key.append(None)
        elif isinstance(value, tensor) and handle == current:  # for another stream, DLPack orders the two
            address = value.data_ptr()
            key += type(value), value.dtype, value.shape, value.stride(), value.get_device(), address & 3
        elif isinstance(value, Weight):
            key += value.signature, value.prefers_tiled
            addresses.append(0)
            for memory in value.memories:
                addresses.append(gpu.address_of(memory, handle))
            continue
        elif type(value) in _NUMBERS:
            key.append(value)
        else:
            address, description, owner = describe_dlpack(value, handle)
            key += type(value), description, address & 3
            owners.append(owner)
        addresses.append(address)
    return tuple(key), addresses, handle, owners


def is_immutable(option: object) -> bool:
    """Tell whether an option can be part of a key. A tensor is hashed by identity, and may change."""
    if isinstance(option, tuple):
        return all(map(is_immutable, option))
    return option is None or isinstance(option, str | float | int | np.generic)


def _may_overlap(plan: _CachedPlan, addresses: list[int]) -> bool:
    for place, low, high in plan.clashes:
        distance = addresses[_OUT] - addresses[place]
        if low < distance < high and not (place == _RESIDUAL and plan.may_be_in_place and not distance):
            return True
    return False


def _clash(out: View, other: View) -> tuple[int, int]:
    (out_low, out_high), (low, high) = (
        [bound - each.outline().ctypes.data for bound in byte_bounds(each.outline())] for each in (out, other)
    )
    return low - out_high, high - out_low
