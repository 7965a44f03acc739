"""Lays out the kernel's argument segment."""

import functools
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subtile.base.errors import SubtileError
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.hardware import U32, Array
from subtile.emulator.memory import GlobalMemory, SparseMemory

_POINTER_BYTES = 8
_DWORD = struct.Struct("<I")
_WIDEST_SCALAR_LOAD = 64


@dataclass(frozen=True, eq=False)
class Pointer:
    """An array's address with no alignment padding before it, for packed argument lists."""

    array: Array | SparseMemory
    offset: int = 0
    """Bytes that are added to the address."""


@dataclass(frozen=True, eq=False)
class Table:
    """The address, with no padding before it, of read-only memory that holds further arguments."""

    entries: Sequence["Argument"]


Argument = Array | Pointer | Table | np.generic | bytes


def arrays_in(args: Sequence[Argument]) -> list[Array | SparseMemory]:
    arrays: list[Array | SparseMemory] = []
    for arg in args:
        held = arg.array if isinstance(arg, Pointer) else arg
        if isinstance(held, (np.ndarray, SparseMemory)):
            if isinstance(held, np.ndarray) and held.dtype.hasobject:
                raise SubtileError("an array of Python objects cannot be passed to a kernel")
            arrays.append(held)
        elif isinstance(held, Table):
            arrays += arrays_in(held.entries)
    return arrays


def pack(args: Sequence[Argument], memory: GlobalMemory) -> bytes:
    packed = bytearray()
    for index, arg in enumerate(args):
        if isinstance(arg, (bytes, bytearray)):
            value, alignment = bytes(arg), 1
        elif isinstance(arg, np.ndarray):
            value, alignment = memory.address_of(arg).to_bytes(_POINTER_BYTES, "little"), _POINTER_BYTES
        elif isinstance(arg, Pointer) and isinstance(arg.array, np.ndarray | SparseMemory):
            value, alignment = (
                (memory.address_of(arg.array) + arg.offset).to_bytes(_POINTER_BYTES, "little"),
                1,
            )
        elif isinstance(arg, Table):
            address = memory.add(np.frombuffer(pack(arg.entries, memory), np.uint8))
            value, alignment = address.to_bytes(_POINTER_BYTES, "little"), 1
        elif isinstance(arg, np.generic):
            value, alignment = arg.tobytes(), arg.dtype.alignment
        else:
            raise SubtileError(
                f"argument {index} is of type {type(arg).__name__}; "
                "pass an array, bytes, or a NumPy scalar such as np.int32(1), which has a size"
            )
        packed += bytes(-len(packed) % alignment) + value
    return bytes(packed)


def with_launch_sizes(
    packed: bytes, kernel: LoadedKernel, grid: Sequence[int], block: Sequence[int]
) -> bytes:
    """Fills in the hidden arguments from which compiled code reads the grid and block, as HIP does."""
    filled = bytearray(packed)
    for kind, sizes, width in (("block_count", grid, 4), ("group_size", block, 2)):
        for axis, size in zip("xyz", sizes, strict=True):
            offset = kernel.hidden_arguments.get(f"hidden_{kind}_{axis}", -1)
            if offset >= len(packed):
                filled += bytes(max(offset - len(filled), 0))
                filled[offset : offset + width] = size.to_bytes(width, "little")
    return bytes(filled)


class ArgumentSegment:
    """The bytes behind the kernarg pointer. HIP copies only those that the metadata declares."""

    def __init__(self, kernel: LoadedKernel, packed: bytes, memory: GlobalMemory, is_checked: bool) -> None:
        undeclared = _undeclared(
            kernel.arguments, kernel.argument_bytes, 0 if kernel.arguments else len(packed)
        )
        self.size = len(undeclared)
        self._data = np.frombuffer(packed[: self.size].ljust(self.size, b"\0"), np.uint8) & ~undeclared
        self._data.flags.writeable = False
        self.undeclared = undeclared if is_checked else None
        self.address = memory.add(self._data, self.undeclared)

    def dword(self, offset: int) -> tuple[int, int]:
        """Give the value at `offset`, and which of its bits are undeclared."""
        if offset + 4 > self.size:
            return 0, U32
        value = _DWORD.unpack_from(self._data.data, offset)[0]
        return value, 0 if self.undeclared is None else _DWORD.unpack_from(self.undeclared.data, offset)[0]


@functools.lru_cache(maxsize=16)
def _undeclared(declared: tuple[tuple[int, int], ...] | None, segment_bytes: int, given_bytes: int) -> Array:
    if declared is None:
        declared = ((0, segment_bytes or given_bytes),)
    # Compilers widen loads past the last argument, which is harmless if the excess goes unused.
    undeclared = np.full(max([segment_bytes, *map(sum, declared)]) + _WIDEST_SCALAR_LOAD, 0xFF, np.uint8)
    for offset, size in declared:
        undeclared[offset : offset + size] = 0
    return undeclared
