"""The seam of operand formats: which scales an input has, how they are stored, and what they go with.

Each format is one row of `FORMATS`. A kernel's arguments and addresses, its refusals, the host's packing and
the verifier's problems all follow from that row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, Use, argument
from subtile.contract.keys import spell
from subtile.contract.operation import Conflict
from subtile.contract.operations.scales import BLOCK
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import DEFAULTS, Solution
from subtile.contract.tiled import TiledLayout, scale_layout
from subtile.target import ELEMENTS, GROUPS, MX, NV, Scaling, matrix_ops

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_SIDE = 128  # of `scale: block`
SMALLEST_GROUP = GROUPS.block  # of u4 and u8. A kernel reads its group, a power of two from here, at run time
LARGE_GROUP = 128  # and the smallest for a kernel with `large_groups`
SMALL_GROUP = 16  # or with `small_groups`
GROUP_SHIFT = "group_shift"  # the argument: log2 of the group's size
USUAL_GROUP = 128  # which that argument's default and the speed model take
NIBBLE_ORDER = (0, 2, 4, 6, 1, 3, 5, 7)  # the K in each nibble of a u4 dword, so one mask gives neighbours
ZERO_BITS = 0xE400  # -1024 in f16, whose last place is 1: with a zero point in its low bits, -(1024 + zero)
SIGNED_ZERO = 8  # int4 is stored as u4, with this zero point


def row_major(rows: int, items: int) -> TiledLayout:
    return TiledLayout.dense((rows, items), [(0, 1), (1, 1)])


def group_layout(rows: int, groups: int) -> TiledLayout:
    """Order scales as [rows / 16][groups][16], so that one load of a wave takes neighbouring bytes."""
    return TiledLayout.dense((rows, groups), [(0, 16), (1, 1), (0, 1)])


class ScaleArray(NamedTuple):
    """A pointer argument, with `ld_NAME` and `batch_stride_NAME` in items.

    `ld` is the layout's `padded_shape[1]`, or more if the layout is `row_major`.
    """

    name: str
    numpy: str  # the type of an item
    bits: int
    order: Callable[[int, int], TiledLayout]
    k_per_item: int  # the least, if an argument gives it
    test_exponents: tuple[int, int]  # the verifier draws scales from 2 to the first, to 2 to the second
    rows_per_item: int = 1
    k_shift: str = ""  # the argument that gives log2 of the K of an item

    def layout(self, rows: int, k: int, group: int | None = None) -> TiledLayout:
        """Lay out the scales of an operand of this size. `group` is what `k_shift` stands for."""
        return self.order(ceil_div(rows, self.rows_per_item), ceil_div(k, group or self.k_per_item))

    def usual_layout(self, rows: int, k: int) -> TiledLayout:
        """Lay them out for a call that names no group."""
        return self.layout(rows, k, USUAL_GROUP if self.k_shift else None)


MX_A, MX_B = (ScaleArray(f"mx_{x}", MX.numpy, 8, scale_layout, MX.block, (-127, 127)) for x in "ab")
GROUPS_A = ScaleArray("groups_a", GROUPS.numpy, 32, group_layout, GROUPS.block, (-126, 126), 1, GROUP_SHIFT)
NV_A, NV_B = (ScaleArray(f"nv_{x}", NV.numpy, 8, scale_layout, NV.block, (-9, 7)) for x in "ab")
BLOCK_A = ScaleArray("block_a", "float32", 32, row_major, BLOCK_SIDE, (-40, 40), rows_per_item=BLOCK_SIDE)
BLOCK_B = BLOCK_A._replace(name="block_b", rows_per_item=1)


class ScaledFormat(NamedTuple):
    title: str  # for messages
    scaling: Scaling | None  # of the element types that it is for. None is the plain 8-bit ones
    arrays: tuple[ScaleArray | None, ScaleArray | None]  # of A and of B. None if that input cannot have it
    key: tuple[str, object] | None = None  # the spec key and value that ask for it, beside the type
    conflicts: Callable[[Solution], Iterator[Conflict]] = lambda solution: iter(())
    test_groups: tuple[int, ...] = ()  # what `k_shift` stands for, in the verifier's problems
    rounds_weights: bool = True  # times their scales, to the 16-bit type in which they are multiplied
    k_multiple: int = 0  # where the loop converts, if the last scale may have less K than the others


def _block_conflicts(solution: Solution) -> Iterator[Conflict]:
    problem = solution.problem
    if problem.wide_type:
        if "bf8" in (ELEMENTS[problem.a].mnemonic, ELEMENTS[problem.b].mnemonic):
            yield Conflict("scale", "bf8 leaves no room for a scale in 16 bits", "none")
        return
    if problem.compute != "none" or not (ELEMENTS[problem.a].largest and ELEMENTS[problem.b].largest):
        yield Conflict(
            "scale", "block scales are for two 8-bit floats, or for inputs that are widened", "none"
        )
    if solution.tuning.mfma == "none":
        yield Conflict("mfma", "block scales are for matrix instructions, not for the vector ALU", "auto")
    if solution.tuning.source_swap:
        yield Conflict("source_swap", "with block scales, a lane's results must lie in one column", "false")


def _large_group_conflicts(solution: Solution) -> Iterator[Conflict]:
    if solution.problem.a != "u4":
        yield Conflict("large_groups", "it is for u4 weights", "false")
    if not solution.tuning.source_swap:
        yield Conflict("source_swap", "with large groups, a lane's results must lie in one row", "true")


# An input has the first that suits its type and the spec's keys, or else no scales.
FORMATS = (
    ScaledFormat("8-bit inputs", None, (BLOCK_A, BLOCK_B), ("scale", BLOCK), _block_conflicts, k_multiple=16),
    ScaledFormat(
        "u4 weights",
        GROUPS,
        (GROUPS_A, None),
        ("large_groups", True),
        _large_group_conflicts,
        test_groups=(128, 256, 1024),
        rounds_weights=False,
    ),
    ScaledFormat(
        "u4 or u8 weights without `large_groups`",
        GROUPS,
        (GROUPS_A._replace(k_per_item=SMALL_GROUP), None),
        ("small_groups", True),
        test_groups=(16, 32, 128, 16, 1024),
        k_multiple=8,
    ),
    ScaledFormat("u4 or u8 weights", GROUPS, (GROUPS_A, None), test_groups=(32, 64, 128, 256, 32, 1024)),
    ScaledFormat("a B of an MX type", MX, (None, MX_B._replace(order=row_major)), ("plain_scales", True)),
    ScaledFormat("MX types", MX, (MX_A, MX_B)),
    ScaledFormat("a B of NVFP4", NV, (None, NV_B._replace(order=row_major)), ("plain_scales", True)),
    ScaledFormat("NVFP4", NV, (NV_A, NV_B)),
)
SCALE_BITS = {array.name: array.bits for each in FORMATS for array in each.arrays if array}


@cache
def formats_of(problem: ProblemType) -> tuple[ScaledFormat | None, ScaledFormat | None]:
    """Find the formats of A and of B."""
    asked = [each for each in FORMATS if not each.key or problem.key(each.key[0]) == each.key[1]]

    def find(axis: int) -> ScaledFormat | None:
        element = ELEMENTS[problem.key("ab"[axis])]
        suitable = (each for each in asked if each.scaling == element.scaling and each.arrays[axis])
        return next(suitable, None) if element.bits <= 8 else None

    return find(0), find(1)


def compute_for(target: str, a: str, b: str, wide: str) -> str:
    """Give the value of `compute` for two inputs: `wide`, unless they can be multiplied without it."""
    return "none" if matrix_ops(target, *ProblemType(a, b, "", "").compute_types) else wide


def scale_arrays(solution: Solution) -> tuple[ScaleArray | None, ScaleArray | None]:
    """Find the scales that the loops read beside A and beside B."""
    of_a, of_b = formats_of(solution.problem)
    return of_a.arrays[0] if of_a else None, of_b.arrays[1] if of_b else None


def format_conflicts(solution: Solution) -> Iterator[Conflict]:
    problem, formats = solution.problem, formats_of(solution.problem)
    used_keys = {each.key for each in formats if each}  # several formats may share one
    for each in FORMATS:
        if each in formats:
            yield from each.conflicts(solution)
        elif each.key and each.key not in used_keys and problem.key(key := each.key[0]) == each.key[1]:
            titles = " or ".join(other.title for other in FORMATS if other.key == each.key)
            yield Conflict(key, f"it is for {titles}", spell(DEFAULTS[key]))
    if problem.compute != "none" and problem._replace(compute="none").compute_types == problem.compute_types:
        yield Conflict("compute", "these inputs are multiplied so without it", "none")
    if problem.compute != "none" and problem.epilogue.bias_gradient in ("a", "b"):
        yield Conflict("bias_gradient", "it would sum an input as it is stored, and not as converted", "none")
    for key, own, letter, along_k in zip("ab", formats, problem.layout, "TN", strict=True):
        if ELEMENTS[name := problem.key(key)].scaling and not own:
            yield Conflict(key, f"{name} is not for {key.upper()}")
        can_stride = own and (own.scaling == MX or (own.scaling == NV and not problem.wide_type))
        if own and not can_stride and letter != along_k:
            yield Conflict("layout", f"{name} with these scales needs its K contiguous", "TN")


@cache
def input_arrays(problem: ProblemType) -> tuple[tuple[str, ...], tuple[Argument, ...]]:
    """List the matrices that the loops read, each with a pointer and two strides, and any other arguments."""
    formats = formats_of(problem)

    def arrays(axis: int) -> list[ScaleArray]:
        """List an input's scales. As in hipBLASLt, the other's MX scales bring an argument for this one."""
        owners = (each for at, each in enumerate(formats) if each and (at == axis or each.scaling == MX))
        return [array for each in owners if (array := each.arrays[axis])]

    scales = arrays(0), arrays(1)
    names = ("a", *(each.name for each in scales[0]), "b", *(each.name for each in scales[1]))
    shifts = {each.k_shift for each in scales[0] + scales[1] if each.k_shift}
    usual = USUAL_GROUP.bit_length() - 1
    numbers = (argument(name, "u32", Source.OPTIONAL, usual, Use.LOOPS) for name in sorted(shifts))
    return tuple(dict.fromkeys(names)), tuple(numbers)


def pack_u4(codes: NDArray[Any]) -> NDArray[Any]:
    """Make bytes (..., K / 2) from codes (..., K) of 0 to 15, one in each byte. K is a multiple of 8."""
    import numpy as np

    nibbles = codes.view(np.uint8).reshape(*codes.shape[:-1], codes.shape[-1] // 8, 8) & 0xF
    packed = nibbles[..., NIBBLE_ORDER[::2]] | nibbles[..., NIBBLE_ORDER[1::2]] << 4
    return np.ascontiguousarray(packed).reshape(*codes.shape[:-1], codes.shape[-1] // 2)


def group_words(scales: NDArray[Any], zeros: NDArray[Any] | int) -> NDArray[Any]:
    """Make the items of `groups_a` from 16-bit scales, and zero points of 0 to 23 for u4 or to 255 for u8."""
    import numpy as np

    words: NDArray[Any] = scales.view(np.uint16) | (np.asarray(zeros).astype(np.uint32) | ZERO_BITS) << 16
    return words.astype(np.uint32, copy=False)
