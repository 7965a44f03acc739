"""The registers that mean the same in every kernel. Their fixed places let kernels share code."""

from functools import cache
from typing import NamedTuple

from subtile.contract.abi import Argument
from subtile.geometry.register_map import ALWAYS, EPILOGUE, GUARDED_LOOP, LOOPS, MAIN_LOOP, RegisterMap
from subtile.isa import Register, s, v

THREAD_ID = v(0)
VECTOR_TEMPORARIES = v(1, 7)

FIRST_ARGUMENT = 4  # the arguments from M onward lie here, as they do in memory
SKIPPED_ARGUMENT_BYTES = 16

_MAP = RegisterMap("s")


def _place(name: str, first: int, length: int = 1, phases: int = ALWAYS) -> Register:
    return s(_MAP.place(name, first, length, phases), length)


KERNEL_ARGUMENTS = _place("kernel_arguments", 0, 2)
WORKGROUP_ID = _place("workgroup", 2)
WAVE_ID = _place("wave", 3)
SCALAR_TEMPORARIES = _place("scalar_temp", 60, 10)

LANE_OFF = _place("lane_off", 70)  # as an offset, it puts a lane out of every buffer's range
BATCH = _place("batch", 71)
OUTPUT_TILE = _place("output_tile", 72)  # its number among all tiles of all batches
SPLIT_PART = _place("split_part", 73)
K_TILE = _place("k_tile", 74)  # the next tile of K that no loop has taken
K_END = _place("k_end", 75)
WAVE_ROW, WAVE_COLUMN = _place("wave_row", 76), _place("wave_column", 77)
SELECTORS = _place("selectors", 78, 5, LOOPS)  # for v_perm_b32


class OperandScalars(NamedTuple):
    descriptor: Register
    scale_descriptor: Register
    first_row: Register  # of the workgroup's tile; for B, rows are D's columns
    rows: Register  # of the tile that exist
    lds_base: Register  # where the wave's loads to LDS start
    advance: Register  # soffset if K is contiguous, else the bytes from one tile to the next


def _operand(name: str, axis: int) -> OperandScalars:
    return OperandScalars(
        _place(f"descriptor_{name}", 44 + 4 * axis, 4, LOOPS),
        _place(f"scale_descriptor_{name}", 52 + 4 * axis, 4, LOOPS),
        _place(f"first_row_{name}", 83 + 4 * axis),
        _place(f"rows_{name}", 84 + 4 * axis),
        _place(f"lds_base_{name}", 85 + 4 * axis, 1, LOOPS),
        _place(f"advance_{name}", 86 + 4 * axis, 1, LOOPS),
    )


OPERANDS = _operand("a", 0), _operand("b", 1)

# Each counter holds one less than what is left, so that its last decrement borrows.
TRIPS = _place("trips", 91, 1, MAIN_LOOP)
FILLS_LEFT = _place("fills_left", 92, 1, MAIN_LOOP)
DIRECT_READS_LEFT = _place("direct_reads_left", 93, 1, MAIN_LOOP)
DIRECT_TILE = _place("direct_tile", 94, 1, MAIN_LOOP)

K_IN_TILE = _place("k_in_tile", 91, 1, GUARDED_LOOP)
PATCH_LINE = _place("patch_line", 92, 1, GUARDED_LOOP)

D_DESCRIPTOR = _place("descriptor_d", 44, 4, EPILOGUE)
C_DESCRIPTOR = _place("descriptor_c", 48, 4, EPILOGUE)
VECTOR_DESCRIPTOR = _place("vector_descriptor", 52, 4, EPILOGUE)
BATCH_NUMBER = _place("batch_number", 56, 1, EPILOGUE)
BATCH_ROW = _place("batch_row", 57, 1, EPILOGUE)
BATCH_COLUMN = _place("batch_column", 58, 1, EPILOGUE)
BATCH_ROWS = _place("batch_rows", 59, 1, EPILOGUE)
PARTS_LEFT = _place("parts_left", 91, 1, EPILOGUE)
PART_OFFSET = _place("part_offset", 92, 1, EPILOGUE)

SCALAR_COUNT = _MAP.end(alignment=1)


class Arguments:
    """The register that each kernel argument is loaded into, by name. Too many raise `RegisterOverlap`."""

    def __init__(self, layout: tuple[Argument, ...]) -> None:
        self.layout = layout
        self.size = layout[-1].offset + layout[-1].size
        self._registers, registers = dict[str, Register](), _MAP.copy()
        for each in layout:
            if each.offset >= SKIPPED_ARGUMENT_BYTES:
                first, words = FIRST_ARGUMENT + (each.offset - SKIPPED_ARGUMENT_BYTES) // 4, each.size // 4
                self._registers[each.name] = s(
                    registers.place(f"arg_{each.name}", first, words, ALWAYS), words
                )
        self.regions = tuple(registers.regions)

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
