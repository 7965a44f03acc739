"""Launches that repeat an earlier one on equal memory get its result, without being emulated again.

Test programs fill their inputs with the same few kernels thousands of times.
"""

import hashlib
import struct
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from subtile.base.errors import SubtileError
from subtile.emulated_hip.arena import Arena
from subtile.emulator.hardware import Array

_LARGEST_LAUNCH = 1 << 24  # bytes of the allocations that its arguments point into
_MOST_KEPT = 1 << 28

Emulate = Callable[[Mapping[int, Array]], int]  # takes the memory by address, and counts instructions


class Replay:
    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._results: dict[Hashable, tuple[int, list[Array]]] = {}
        self._kept = 0

    def launch(self, identity: Hashable, arguments: bytes, emulate: Emulate) -> int:
        """`identity` is all that decides the result, beside the arguments and memory."""
        reached, arguments = self._relative(arguments)
        size = sum(map(len, reached.values()))
        if size > _LARGEST_LAUNCH:
            return emulate(self._arena.allocations)
        known = self._arena.initialised
        state = [*reached.values(), *(known[start] for start in reached if start in known)]
        watched = tuple(start in known for start in reached)
        key = identity, arguments, watched, *(hashlib.sha256(memory.data).digest() for memory in state)
        if key in self._results:
            instructions, contents = self._results[key]
            _restore(state, contents)
            return instructions
        before = [memory.copy() for memory in state]
        try:
            instructions = emulate(reached)
        except SubtileError:  # it may only have followed a pointer that it read from memory
            _restore(state, before)
            return emulate(self._arena.allocations)
        if any(map(self._arena.has_addresses, reached.values())):  # they would differ the next time
            return instructions
        if self._kept + size > _MOST_KEPT:
            self._results, self._kept = {}, 0
        self._results[key] = instructions, [memory.copy() for memory in state]
        self._kept += sum(map(len, state))
        return instructions

    def _relative(self, arguments: bytes) -> tuple[dict[int, Array], bytes]:
        """The allocations that the arguments point into, and the arguments without their addresses."""
        reached: dict[int, Array] = {}
        relative, places = bytearray(arguments), []
        for place in range(0, len(arguments) - 7, 8):
            (word,) = struct.unpack_from("<Q", arguments, place)
            if start := self._arena.find(word):
                reached[start] = self._arena.allocations[start]
                struct.pack_into("<Q", relative, place, word - start)
                places.append((place, list(reached).index(start)))
        return reached, bytes(relative) + repr(places).encode()


def _restore(state: list[Array], contents: list[Array]) -> None:
    for memory, content in zip(state, contents, strict=True):
        np.copyto(memory, content)
