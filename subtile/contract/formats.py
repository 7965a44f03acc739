"""The arrays of scales that the loops read beside A and B, and how weights are packed for them.

The runtime and the verifier pack by these functions, and the kernels' addresses come from the same layouts.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, Use, argument
from subtile.contract.operations.scales import BLOCK
from subtile.contract.solution import Solution
from subtile.contract.tiled import TiledLayout, scale_layout
from subtile.target import ELEMENTS, MX_BLOCK

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_SIDE = 128  # of `scale: block`
SMALLEST_GROUP = 32  # of u4. A group is any power of two from here on, which the kernel reads at run time
LARGE_GROUP = 128  # and the smallest for a kernel with `large_groups`
GROUP_SHIFT = "group_shift"  # the argument: log2 of the group's size
USUAL_GROUP = 128  # which that argument's default and the speed model take
NIBBLE_ORDER = (0, 2, 4, 6, 1, 3, 5, 7)  # the K in each nibble of a u4 dword, so one mask gives neighbours
ZERO_BITS = 0xE400  # -1024 in f16, whose last place is 1: with a zero point in its low bits, -(1024 + zero)
SIGNED_ZERO = 8  # int4 is stored as u4, with this zero point


def row_major(rows: int, items: int) -> TiledLayout:
    return TiledLayout.dense((rows, items), [(0, 1), (1, 1)])


def group_layout(rows: int, groups: int) -> TiledLayout:
    """[rows / 16][groups][16], so that one load of a wave takes neighbouring bytes."""
    return TiledLayout.dense((rows, groups), [(0, 16), (1, 1), (0, 1)])


class ScaleArray(NamedTuple):
    """A pointer argument, with `ld_NAME` and `batch_stride_NAME` in items.

    `ld` is the layout's `padded_shape[1]`, or more if the layout is `row_major`.
    """

    name: str
    numpy: str  # the type of an item
    bits: int
    order: Callable[[int, int], TiledLayout]
    k_per_item: int  # for u4, the least
    rows_per_item: int = 1

    def layout(self, rows: int, k: int, group: int | None = None) -> TiledLayout:
        """For an operand of this size. Only u4 has a choice of `group`."""
        return self.order(ceil_div(rows, self.rows_per_item), ceil_div(k, group or self.k_per_item))

    def usual_layout(self, rows: int, k: int) -> TiledLayout:
        """For a call that names no group."""
        return self.layout(rows, k, USUAL_GROUP if self == GROUPS_A else None)


MX_A, MX_B = (ScaleArray(f"mx_{x}", "float8_e8m0fnu", 8, scale_layout, MX_BLOCK) for x in "ab")
PLAIN_MX_B = MX_B._replace(order=row_major)
GROUPS_A = ScaleArray("groups_a", "uint32", 32, group_layout, SMALLEST_GROUP)
BLOCK_A = ScaleArray("block_a", "float32", 32, row_major, BLOCK_SIDE, BLOCK_SIDE)
BLOCK_B = ScaleArray("block_b", "float32", 32, row_major, BLOCK_SIDE)
SCALE_BITS = {each.name: each.bits for each in (MX_A, MX_B, GROUPS_A, BLOCK_A, BLOCK_B)}


def scale_arrays(solution: Solution) -> tuple[ScaleArray | None, ScaleArray | None]:
    """Those of A and of B."""
    if solution.epilogue.scale == BLOCK:
        return BLOCK_A, BLOCK_B
    if solution.problem.a == "u4":
        return GROUPS_A, None
    of_b = PLAIN_MX_B if solution.problem.plain_scales else MX_B
    return (
        MX_A if ELEMENTS[solution.problem.a].is_mx else None,
        of_b if ELEMENTS[solution.problem.b].is_mx else None,
    )


def input_tensors(solution: Solution) -> tuple[str, ...]:
    """The matrices that the loops read, each with a pointer and two strides."""
    of_a, of_b = scale_arrays(solution)
    if MX_A in (of_a, of_b) or MX_B in (of_a, of_b):  # TensileLite passes both, even if one is null
        return "a", MX_A.name, "b", MX_B.name
    return "a", *([of_a.name] if of_a else []), "b", *([of_b.name] if of_b else [])


def format_arguments(inputs: tuple[str, ...]) -> tuple[Argument, ...]:
    usual = USUAL_GROUP.bit_length() - 1
    return (
        (argument(GROUP_SHIFT, "u32", Source.OPTIONAL, usual, Use.LOOPS),) if GROUPS_A.name in inputs else ()
    )


def pack_u4(codes: NDArray[Any]) -> NDArray[Any]:
    """Bytes (..., K / 2) from codes (..., K) of 0 to 15, one in each byte. K is a multiple of 8."""
    import numpy as np

    nibbles = codes.view(np.uint8).reshape(*codes.shape[:-1], codes.shape[-1] // 8, 8) & 0xF
    packed = nibbles[..., NIBBLE_ORDER[::2]] | nibbles[..., NIBBLE_ORDER[1::2]] << 4
    return np.ascontiguousarray(packed).reshape(*codes.shape[:-1], codes.shape[-1] // 2)


def group_words(scales: NDArray[Any], zeros: NDArray[Any] | int) -> NDArray[Any]:
    """The items of `groups_a`, from scales of B's type and zero points of 0 to 23."""
    import numpy as np

    words: NDArray[Any] = scales.view(np.uint16) | (np.asarray(zeros).astype(np.uint32) | ZERO_BITS) << 16
    return words.astype(np.uint32, copy=False)
