"""4-bit codes as a checkpoint orders them, on their way into the order that kernels read."""

from math import prod
from typing import NamedTuple

import numpy as np

from subtile.contract.formats import pack_u4
from subtile.contract.kernel import SIZE_LIMIT
from subtile.runtime.call import Array
from subtile.runtime.mx import unpack_bits
from subtile.runtime.views import View


class NibbleOrder(NamedTuple):
    """Code (n, k) is `nibbles[rows[n], columns[k]]`, where `nibbles` splits some items, lowest first."""

    rows: Array
    columns: Array
    is_transposed: bool = False  # it is `nibbles[columns[k], rows[n]]`
    is_signed: bool = False  # 8 is then added

    def pack(self, items: Array) -> Array:
        """Pack on the host."""
        codes, (first, second) = unpack_bits(items, 4), self[1::-1] if self.is_transposed else self[:2]
        codes = _taken(_taken(codes, first, 0), second, 1)
        packed: Array = pack_u4(codes.T if self.is_transposed else codes) ^ np.uint8(0x88 * self.is_signed)
        return packed

    def tables(self, items: View) -> dict[str, Array]:
        """Give the `rows` and `columns` of the kernel that packs on a GPU."""
        pitch = 2 * items.shape[-1] * items.dtype.itemsize
        steps = (1, pitch) if self.is_transposed else (pitch, 1)
        tables = (
            (indices * step).astype(np.uint32).view(np.int32)
            for indices, step in zip(self[:2], steps, strict=True)
        )
        return dict(zip(("rows", "columns"), tables, strict=True))

    @staticmethod
    def suits_gpu(items: View) -> bool:
        return not items.on_host and 0 < prod(items.shape) * items.dtype.itemsize < SIZE_LIMIT


def _taken(codes: Array, indices: Array, axis: int) -> Array:
    return codes if np.array_equal(indices, np.arange(codes.shape[axis])) else codes.take(indices, axis)
