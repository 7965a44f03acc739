"""The registers that mean the same in every kernel. Their fixed places let kernels share code."""

from functools import cache
from typing import NamedTuple

from subtile.contract.abi import Argument
from subtile.isa import Register, s, v

THREAD_ID = v(0)
VECTOR_TEMPORARIES = v(1, 7)

KERNEL_ARGUMENTS = s(0, 2)
WORKGROUP_ID = s(2)
WAVE_ID = s(3)
FIRST_ARGUMENT = 4  # the arguments from M onward fill s4 to at most s43
SKIPPED_ARGUMENT_BYTES = 16
SCALAR_TEMPORARIES = s(60, 10)

LANE_OFF = s(70)  # as an offset, it puts a lane out of every buffer's range
BATCH = s(71)
OUTPUT_TILE = s(72)  # its number among all tiles of all batches
SPLIT_PART = s(73)
K_TILE = s(74)  # the next tile of K that no loop has taken
K_END = s(75)
WAVE_ROW, WAVE_COLUMN = s(76), s(77)
SELECTORS = s(78, 5)  # for v_perm_b32


class OperandScalars(NamedTuple):
    descriptor: Register
    scale_descriptor: Register
    first_row: Register  # of the workgroup's tile; for B, rows are D's columns
    rows: Register  # of the tile that exist
    lds_base: Register  # where the wave's loads to LDS start
    advance: Register  # soffset if K is contiguous, else the bytes from one tile to the next


OPERANDS = (
    OperandScalars(s(44, 4), s(52, 4), s(83), s(84), s(85), s(86)),
    OperandScalars(s(48, 4), s(56, 4), s(87), s(88), s(89), s(90)),
)

# The main loop. Each counter holds one less than what is left, so that its last decrement borrows.
TRIPS, FILLS_LEFT, DIRECT_READS_LEFT = s(91), s(92), s(93)
DIRECT_TILE = s(94)

# The guarded loop.
K_IN_TILE, PATCH_LINE = s(91), s(92)

# The epilogue.
D_DESCRIPTOR, C_DESCRIPTOR, VECTOR_DESCRIPTOR = s(44, 4), s(48, 4), s(52, 4)
BATCH_NUMBER, BATCH_ROW, BATCH_COLUMN, BATCH_ROWS = s(56), s(57), s(58), s(59)
PARTS_LEFT, PART_OFFSET = s(91), s(92)

SCALAR_COUNT = 95


class Arguments:
    """The register that each kernel argument is loaded into, by name."""

    def __init__(self, layout: tuple[Argument, ...]) -> None:
        self.layout = layout
        self.size = layout[-1].offset + layout[-1].size
        self._registers = {
            argument.name: s(
                FIRST_ARGUMENT + (argument.offset - SKIPPED_ARGUMENT_BYTES) // 4, argument.size // 4
            )
            for argument in layout
            if argument.offset >= SKIPPED_ARGUMENT_BYTES
        }

    def __getitem__(self, name: str) -> Register:
        return self._registers[name]

    def tensor(self, name: str) -> "Tensor":
        return Tensor(self[name], self[f"ld_{name}"], self[f"batch_stride_{name}"])


class Tensor(NamedTuple):
    """The prologue moves the pointer to the workgroup's tile, and turns `ld` from elements into bytes."""

    pointer: Register
    ld: Register
    batch_stride: Register


@cache
def argument_registers(layout: tuple[Argument, ...]) -> Arguments:
    return Arguments(layout)
