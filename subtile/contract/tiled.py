"""Tiled layouts: each coordinate is split into mixed-radix digits, and each digit has a stride.

A 4x6 matrix in 2x3 tiles, with the tiles and their insides both in row-major order:

    layout = TiledLayout.dense((4, 6), [(0, 2), (1, 3), (0, 1), (1, 1)])
    layout.offset(1, 4) == 0*12 + 1*6 + 1*3 + 1*1

An axis may have any number of levels, and levels may lie in memory in any order. The host's packer and
the kernel's addresses come from the same value, so they cannot disagree. XOR swizzles are not expressible.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from subtile.base.rounding import round_up
from subtile.contract.kernel import Tiling

if TYPE_CHECKING:
    from numpy.typing import NDArray

SCALE_TILE_BLOCKS = 8  # along K, in `scale_layout`


class Level(NamedTuple):
    """One digit of a coordinate: `coordinate[axis] // step % extent`, worth `stride` elements."""

    axis: int
    step: int
    extent: int
    stride: int


class TiledLayout(NamedTuple):
    shape: tuple[int, ...]  # the bounds; levels may reach further, into padding
    levels: tuple[Level, ...]

    @classmethod
    def dense(cls, shape: Sequence[int], order: Sequence[tuple[int, int]]) -> TiledLayout:
        """Make a layout without gaps, from the (axis, step) of each level, slowest in memory first.

        The largest step of an axis is its grid of tiles, which grows to cover the shape.
        """
        extents = [0] * len(order)
        for axis, size in enumerate(shape):
            places = sorted((i for i in range(len(order)) if order[i][0] == axis), key=lambda i: -order[i][1])
            steps = [order[place][1] for place in places]
            if not steps or steps[-1] != 1:
                raise ValueError(f"axis {axis} needs a level with a step of 1")
            enclosing = round_up(size, steps[0])
            for place, step in zip(places, steps, strict=True):
                if enclosing % step:
                    raise ValueError(f"axis {axis}: a step of {step} does not divide its tile of {enclosing}")
                extents[place], enclosing = enclosing // step, step
        levels = (Level(*level, extents[i], prod(extents[i + 1 :])) for i, level in enumerate(order))
        return cls(tuple(shape), tuple(levels))

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple(
            prod(level.extent for level in self.levels if level.axis == axis)
            for axis in range(len(self.shape))
        )

    @property
    def size(self) -> int:
        """Elements of the buffer, padding and gaps included."""
        if 0 in self.padded_shape:
            return 0
        return 1 + sum((level.extent - 1) * level.stride for level in self.levels)

    def contains(self, *coordinate: int) -> bool:
        return all(0 <= value < bound for value, bound in zip(coordinate, self.shape, strict=True))

    def offset(self, *coordinate: int) -> int:
        """Find where an element of the padded shape lies in the buffer."""
        if not self._replace(shape=self.padded_shape).contains(*coordinate):
            raise IndexError(f"{coordinate} is outside {self.padded_shape}")
        return int(self.offsets(*coordinate))

    def offsets(self, *coordinates: Any) -> Any:
        """Compute `offset` for arrays of coordinates, unchecked."""
        return sum(coordinates[axis] // step % extent * stride for axis, step, extent, stride in self.levels)

    def pack(self, array: NDArray[Any], fill: int = 0) -> NDArray[Any]:
        """Make the flat buffer for `array`, with `fill` in padding and gaps."""
        import numpy as np

        if array.shape != self.shape:
            raise ValueError(f"an array of shape {array.shape} does not fit a layout of {self.shape}")
        padded = np.full(self.padded_shape, fill, array.dtype)
        padded[tuple(map(slice, self.shape))] = array
        buffer = np.full(self.size, fill, array.dtype)
        digits = self._by_digit(buffer)
        digits[...] = padded.reshape(digits.shape)
        return buffer

    def pack_each(self, batch: NDArray[Any]) -> NDArray[Any]:
        """Make a row with the flat buffer of each of a batch's arrays."""
        import numpy as np

        packed = np.empty((len(batch), self.size), batch.dtype)
        for place, array in zip(packed, batch, strict=True):
            place[...] = self.pack(array)
        return packed

    def unpack(self, buffer: NDArray[Any]) -> NDArray[Any]:
        return self._by_digit(buffer).reshape(self.padded_shape)[tuple(map(slice, self.shape))]

    def _by_digit(self, buffer: NDArray[Any]) -> NDArray[Any]:
        """View a buffer with one dimension per level, most significant first. NumPy checks that it fits."""
        import numpy as np

        levels = sorted(self.levels, key=lambda level: (level.axis, -level.step))
        strides = [level.stride * buffer.itemsize for level in levels]
        return np.ndarray([level.extent for level in levels], buffer.dtype, buffer, strides=strides)


def scale_layout(rows: int, blocks: int) -> TiledLayout:
    """Lay out hipBLASLt's pre-swizzled MX scales, by (row of A or column of B, block of K).

    Tiles are 32 rows by 8 blocks. Within one, a lane's dword holds two 16-row halves of two steps of K.
    """
    return TiledLayout.dense(
        (rows, blocks), [(0, 32), (1, SCALE_TILE_BLOCKS), (1, 1), (0, 1), (1, 4), (0, 16)]
    )


def operand_layout(tiling: Tiling, n: int, k: int) -> TiledLayout:
    """Lay out a pre-tiled operand, by (row of A or column of B, K)."""
    rows, groups, run = tiling
    return TiledLayout.dense((n, k), [(0, rows), (1, groups * run), (1, run), (0, 1), (1, 1)])
