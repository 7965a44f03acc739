"""The program whose calls we serve, through the socket that `forward.c` holds the other end of."""

import os
import socket
import struct
from typing import Any, NamedTuple

from subtile.emulated_hip.errors import Failure, Status

_LONGEST_PATH = 4096
_CALL = struct.Struct("=Q14Q64s")
_REQUEST = struct.Struct("=3Q")
_RETURN, _READ, _WRITE, _MEASURE_TEXT, _FIND_FOLDER = range(5)


class Call(NamedTuple):
    function: str
    thread: int
    words: list[int]


class Program:
    """Every method raises `EOFError` or `ConnectionError` once the program has ended."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")
        self.arena_address = int.from_bytes(self._receive(8), "little")

    def next_call(self) -> Call:
        thread, *words, name = _CALL.unpack(self._receive(_CALL.size))
        return Call(name.rstrip(b"\0").decode(), thread, words)

    def finish_call(self, result: int) -> None:
        self._connection.sendall(_REQUEST.pack(_RETURN, result, 0))

    def read(self, address: int, size: int) -> bytes:
        self._request(_READ, address, size)
        return self._receive(size)

    def write(self, address: int, data: bytes) -> None:
        self._request(_WRITE, address, len(data))
        self._connection.sendall(data)

    def text(self, address: int) -> bytes:
        self._request(_MEASURE_TEXT, address, 0)
        return self.read(address, int.from_bytes(self._receive(8), "little"))

    def folder(self) -> str:
        """The one that the program is in now."""
        self._connection.sendall(_REQUEST.pack(_FIND_FOLDER, 0, 0))
        return os.fsdecode(self._receive(_LONGEST_PATH).rstrip(b"\0"))

    def get(self, layout: str, address: int) -> tuple[Any, ...]:
        """`layout` is a format of `struct`, with no padding."""
        return struct.unpack(f"<{layout}", self.read(address, struct.calcsize(f"<{layout}")))

    def put(self, layout: str, address: int, *values: object) -> None:
        self.write(address, struct.pack(f"<{layout}", *values))

    def _request(self, verb: int, address: int, size: int) -> None:
        if not address:
            raise Failure(Status.InvalidValue)
        self._connection.sendall(_REQUEST.pack(verb, address, size))

    def _receive(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise EOFError
        return data
