"""Repeats a call whose arrays are all on the GPU, with only their addresses changed.

A call's checks, kernel and arguments depend on its arrays' types, shapes and strides, and on their
addresses only through alignment and overlap. So one that has run is recorded under those, and the
next like it costs a look-up and a launch. Anything unusual is left to the full path, which explains it.
"""

import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from numpy.lib.array_utils import byte_bounds

from subtile.runtime.call import Launch, Resident, Scratch
from subtile.runtime.hip import HipDevice
from subtile.runtime.hip_recording import Recording
from subtile.runtime.linear.request import LinearRequest
from subtile.runtime.linear.results import allocator
from subtile.runtime.linear.weights import Weight
from subtile.runtime.streams import stream_handle, torch_stream
from subtile.runtime.views import View, describe_dlpack, is_on_gpu

_RESIDUAL, _OUT = 1, 2  # their places among a call's arrays
_MOST = 4096  # recordings kept, so that a server with ever new sizes does not grow without end
_NUMBERS = (float, int)


class Attempt(NamedTuple):
    """A call for which there was no recording."""

    key: tuple[Hashable, ...]


class _Replay(NamedTuple):
    recording: Recording
    allocate: (
        Callable[[Any, int], tuple[Any, int]] | None
    )  # the result and its address, unless `out` is given
    clashes: list[tuple[int, int, int]]  # an input, and the range of (out - input) in which they may overlap
    may_be_in_place: bool  # `residual` has the strides of `out`


class Replays:
    def __init__(self, device: HipDevice) -> None:
        self._device = device
        self._replays: dict[Hashable, _Replay] = {}
        self._weights: WeakKeyDictionary[Weight, list[int]] = WeakKeyDictionary()

    def attempt(self, values: tuple[Any, ...], options: tuple[Any, ...], stream: Any) -> Any:
        """The result, or else an `Attempt`, or None if the call cannot be recorded."""
        try:
            key, addresses, handle, _owners = self._describe(values, stream)
            key += options
            replay = self._replays.get(signature := tuple(key))
        except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
            return None
        if replay is None:
            return Attempt(signature)
        recording, allocate, clashes, may_be_in_place = replay
        result = values[_OUT]
        for place, low, high in clashes:
            distance = addresses[_OUT] - addresses[place]
            if low < distance < high and not (place == _RESIDUAL and may_be_in_place and not distance):
                return None
        self._device.check_is_current()
        if allocate:
            result, addresses[_OUT] = allocate(values[0], handle)
        recording.run(addresses, handle)
        return result

    def record(
        self,
        attempt: Attempt,
        names: tuple[str, ...],
        request: LinearRequest,
        has_out: bool,
        code_object: bytes,
        work: list[Launch],
    ) -> None:
        """Keeps a call that has just run, if the kernels read nothing but its arrays as they were given."""
        views, weight = request.arrays.views, request.weight
        if weight.signature not in attempt.key and "w" not in views:
            return  # this call added a form to the weight, which others like it may lack
        given = {place: views[name] for place, name in enumerate(names) if name in views}
        places = {id(each.memory): place for place, each in given.items() if not each.on_host}
        places |= {id(memory): len(names) + index for index, memory in enumerate(weight.memories)}
        if not all(isinstance(x, Scratch) or id(x) in places for launch in work for x in launch.memories):
            return
        if any(views[name].on_host for name in views if not _is_in_key(name, request)):
            return
        given |= {
            places[id(each.memory)]: each for each in weight.shared.values() if id(each.memory) in places
        }
        out, residual = given.pop(_OUT), given.get(_RESIDUAL)
        clashes = [(place, *_clash(out, each)) for place, each in given.items() if not each.on_host]
        allocate = allocator(request.arrays.given["x"], request.shape, request.dtype, self._device)
        if len(self._replays) >= _MOST:
            self._replays.clear()
        self._replays[attempt.key] = _Replay(
            Recording(self._device, code_object, work, places),
            None if has_out else allocate,
            clashes if has_out else [],
            bool(residual and residual.strides == out.strides),
        )

    def _describe(self, values: tuple[Any, ...], stream: Any) -> tuple[list[Any], list[int], int, list[Any]]:
        """What the call depends on, its addresses, its stream, and what keeps the addresses valid."""
        key: list[Any] = []
        addresses, owners, x = list[int](), list[Any](), values[0]
        torch = sys.modules.get("torch")
        tensor: Any = torch.Tensor if torch else ()
        current = None
        if isinstance(x, tensor):
            current = torch_stream(x) if x.is_cuda or is_on_gpu(x) else None
            if current is None:
                raise TypeError("x is on the host")
        handle = current if stream is None and current is not None else stream_handle(stream, values)
        for value in values:
            address = 0
            if value is None:
                key.append(None)
            elif isinstance(value, tensor) and handle == current:  # for another stream, DLPack orders the two
                address = value.data_ptr()
                key += type(value), value.dtype, value.shape, value.stride(), value.device, address & 3
            elif isinstance(value, Weight):
                key += value.signature, value.prefers_tiled
                own = self._weights.get(value, [])
                addresses += 0, *(own if len(own) == len(value.memories) else self._addresses(value, handle))
                continue
            elif type(value) in _NUMBERS:
                key.append(value)
            else:
                address, description, owner = describe_dlpack(value, handle)
                key += type(value), description, address & 3
                owners.append(owner)
            addresses.append(address)
        return key, addresses, handle, owners

    def _addresses(self, weight: Weight, stream: int) -> list[int]:
        placed = (self._device.keep(x, stream) if isinstance(x, Resident) else x for x in weight.memories)
        self._weights[weight] = addresses = [self._device.address_of(memory) for memory in placed]
        return addresses


def _is_in_key(name: str, request: LinearRequest) -> bool:
    return type(request.arrays.given[name]) in _NUMBERS


def _clash(out: View, other: View) -> tuple[int, int]:
    (out_low, out_high), (low, high) = (
        [bound - each.outline().ctypes.data for bound in byte_bounds(each.outline())] for each in (out, other)
    )
    return low - out_high, high - out_low
