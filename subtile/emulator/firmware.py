"""What a GPU's firmware decides: the order of workgroups, and the scalars that a wave starts with."""

import math
import operator
import random
import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.emulator.arguments import ArgumentSegment
from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.hardware import TTMP, U32
from subtile.emulator.native import OriginKind
from subtile.emulator.observer import Workgroup

PRELOAD_ENTRY = 256
_ORDERS = ("ascending", "descending", "shuffled")
_WAVE_ID_SHIFT = 25


class DispatchOrder:
    def __init__(self, grid: Workgroup, chosen: Iterable[int] | None, order: str) -> None:
        total = math.prod(grid)
        numbers = None if chosen is None else [operator.index(number) for number in chosen]
        if strays := [number for number in numbers or () if not 0 <= number < total]:
            raise SubtileError(f"workgroup {strays[0]} is not in a grid of {total}")
        if order not in _ORDERS:
            raise SubtileError(f"order must be one of {', '.join(_ORDERS)}, not {order!r}")
        self.count = total if numbers is None else len(numbers)
        if order == "shuffled":
            numbers = random.Random(0).sample(range(total) if numbers is None else numbers, self.count)
        self._grid, self._numbers = (
            grid,
            (range(total) if numbers is None else numbers)[:: -1 if order == "descending" else 1],
        )
        ids = [each for index in range(len(numbers or ())) for each in self[index]]
        self.chosen = None if numbers is None else struct.pack(f"<{len(ids)}I", *ids)
        """The ids of each workgroup in turn, unless they are the whole grid's in a plain order."""

    def __getitem__(self, index: int) -> Workgroup:
        number, (x, y, _) = self._numbers[index], self._grid
        return number % x, number // x % y, number // x // y


class _Scalar(NamedTuple):
    """The `InitialScalar` of core/machine.h."""

    register: int
    value: int = 0
    per_x: int = 0
    per_y: int = 0
    per_z: int = 0
    per_wave: int = 0
    garbage: int = 0
    origin: int = 0
    origin_detail: int = 0


def initial_scalars(
    kernel: LoadedKernel,
    user_values: Mapping[str, int],
    preloaded: ArgumentSegment | None,
    tracks_garbage: bool,
) -> tuple[bytes, int]:
    """Pack the scalar registers that are set at a wave's start, and count them."""
    scalars, register = [], 0
    for name, size in kernel.user_sgprs:
        if name in user_values:
            scalars += [
                _Scalar(register, user_values[name] & U32),
                _Scalar(register + 1, user_values[name] >> 32),
            ]
        register += size
    if preloaded:
        for index, dword in enumerate(kernel.preload, register):
            value, undeclared = preloaded.dword(4 * dword)
            scalars.append(_Scalar(index, value, 0, 0, 0, 0, undeclared, OriginKind.ARGUMENT, 4 * dword))
    if kernel.architecture.ids_in_trap_registers:
        scalars.append(_Scalar(TTMP + 9, per_x=1))
        if {1, 2} & set(kernel.workgroup_id_axes):
            scalars.append(_Scalar(TTMP + 7, per_y=1, per_z=1 << 16))
        unknown = (U32 ^ 31 << _WAVE_ID_SHIFT) * tracks_garbage
        scalars.append(
            _Scalar(TTMP + 8, per_wave=1 << _WAVE_ID_SHIFT, garbage=unknown, origin=OriginKind.DISPATCH)
        )
    else:
        for index, axis in enumerate(kernel.workgroup_id_axes, kernel.user_sgpr_count):
            scalars.append(_Scalar(index, 0, axis == 0, axis == 1, axis == 2))
    return b"".join([struct.pack("<9I", *scalar) for scalar in scalars]), len(scalars)
