"""Launches whose arguments are packed once, but for their addresses."""

import ctypes
import struct
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from subtile.runtime.call import Launch, Scratch, Within
from subtile.runtime.hip import HipDevice
from subtile.runtime.hip_api import HipError, error_name, launch_extra, with_leading


class _Step(NamedTuple):
    launch: Any  # takes the stream and what follows it
    pack_into: Any
    fields: list[Any]  # constant bytes, and a place for each address
    pointers: list[tuple[int, int, int]]  # which field, which address, and an offset from it
    size: int


class Recording:
    """`places` says which of a run's addresses each memory takes, by its `id`. The rest must be `Scratch`."""

    def __init__(
        self, device: HipDevice, code_object: bytes, launches: list[Launch], places: Mapping[int, int]
    ) -> None:
        self._device = device
        memories = (memory for launch in launches for memory in launch.memories)
        self._scratch = list({memory: None for memory in memories if isinstance(memory, Scratch)})
        self._steps = [self._step(code_object, launch, places) for launch in launches]
        self._buffers = threading.local()  # HIP has copied the arguments when a launch returns

    def run(self, addresses: list[int], stream: int) -> None:
        if not self._scratch:
            return self._run(addresses, stream)
        temporaries: list[int] = []
        try:
            scratch = [self._device.scratch(each, stream, temporaries) for each in self._scratch]
            return self._run(addresses + scratch, stream)
        finally:
            self._device.free(temporaries, stream)

    def _run(self, addresses: list[int], stream: int) -> None:
        try:
            steps = self._buffers.steps
        except AttributeError:
            steps = self._buffers.steps = list(map(_with_buffer, self._steps))
        for launch, pack_into, fields, pointers, buffer, extra, _ in steps:
            for field, place, offset in pointers:
                fields[field] = addresses[place] + offset
            pack_into(buffer, 0, *fields)
            if status := launch(stream, None, extra)[0]:
                raise HipError(f"hipModuleLaunchKernel failed with {error_name(self._device.hip, status)}")

    def _step(self, code_object: bytes, launch: Launch, places: Mapping[int, int]) -> _Step:
        fields: list[Any] = []
        pointers = []
        for value in launch.arguments:
            if not isinstance(value, bytes):
                memory, offset = value if isinstance(value, Within) else (value, 0)
                if isinstance(memory, Scratch):  # its address comes after the others
                    place = self._scratch.index(memory) - len(self._scratch)
                else:
                    place = places[id(memory)]
                pointers.append((len(fields), place, offset))
                fields.append(0)
            elif fields and isinstance(fields[-1], bytes):
                fields[-1] += value
            else:
                fields.append(value)
        layout = struct.Struct("<" + "".join(f"{len(x)}s" if isinstance(x, bytes) else "Q" for x in fields))
        function = self._device.function(code_object, launch.kernel)
        head = function, launch.workgroups, 1, 1, launch.threads, 1, 1, 0
        call = with_leading(self._device.hip, "hipModuleLaunchKernel", *head)
        return _Step(call, layout.pack_into, fields, pointers, layout.size)


def _with_buffer(step: _Step) -> tuple[Any, ...]:
    buffer = ctypes.create_string_buffer(step.size)
    extra, owners = launch_extra(buffer)
    return step.launch, step.pack_into, list(step.fields), step.pointers, buffer, extra, owners
