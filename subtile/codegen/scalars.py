"""The registers that mean the same in every kernel. Their fixed places let kernels share code."""

from typing import NamedTuple

from subtile.geometry.register_map import ALWAYS, EPILOGUE, LOOPS, PIPELINED, TAIL_LOOP, RegisterMap
from subtile.isa import Register, s, v
from subtile.target.gpus import ARCHS

THREAD_ID = v(0)
VECTOR_TEMPORARIES = v(1, 7)
SCALAR_COUNT = min(arch.sgprs for arch in ARCHS.values())  # what every kernel declares

FIXED = RegisterMap("s")  # a kernel's arguments go in the gaps


def _place(name: str, first: int, length: int = 1, phases: int = ALWAYS) -> Register:
    return s(FIXED.place(name, first, length, phases), length)


KERNEL_ARGUMENTS = _place("kernel_arguments", 0, 2)
WORKGROUP_ID = _place("workgroup", 2)
WAVE_ID = _place("wave", 3)
SCALAR_TEMPORARIES = _place("scalar_temp", 60, 10)

LANE_OFF = _place("lane_off", 10)  # as an offset, it puts a lane out of every buffer's range
BATCH = _place("batch", 11)
OUTPUT_TILE = _place("output_tile", 12)  # its number among all tiles of all batches
SPLIT_PART = _place("split_part", 13)
K_TILE = _place("k_tile", 14)  # the next tile of K that no loop has taken
K_END = _place("k_end", 15)
K_FIRST = _place("k_first", 24)  # where a gated kernel starts again
HALF = _place("half", 25)  # of a gated product, which the loops are at
SCHEDULE = _place("schedule", 20, 4)  # what a tile schedule remembers from one tile to the next
BETWEEN_TILES = s(80, 16)  # for a schedule's search, when neither loops nor epilogue hold any registers
# For v_perm_b32. Only inputs of two widths need the last.
SELECTORS = (*_place("selectors", 74, 5, LOOPS), _place("last_selector", 101, 1, LOOPS))


class OperandScalars(NamedTuple):
    descriptor: Register
    scale_descriptor: Register
    first_row: Register  # of the workgroup's tile; for B, rows are D's columns
    rows: Register  # of the tile that exist
    lds_base: Register  # where the wave's loads to LDS start
    advance: Register  # soffset if K is contiguous, else the bytes from one tile to the next
    first_address: Register  # to which a staggered descriptor wraps round

    @property
    def next_size(self) -> Register:
        """The descriptor's size for the next chained tile. A kernel that chains tiles has no stagger."""
        return self.first_address[0]


def _operand(name: str, axis: int) -> OperandScalars:
    return OperandScalars(
        _place(f"descriptor_{name}", 44 + 4 * axis, 4, LOOPS),
        _place(f"scale_descriptor_{name}", 52 + 4 * axis, 4, LOOPS),
        _place(f"first_row_{name}", 16 + 2 * axis),
        _place(f"rows_{name}", 17 + 2 * axis),
        _place(f"lds_base_{name}", 70 + 2 * axis, 1, LOOPS),
        _place(f"advance_{name}", 71 + 2 * axis, 1, LOOPS),
        _place(f"after_wrap_{name}", 96 + 2 * axis, 2, PIPELINED),
    )


OPERANDS = _operand("a", 0), _operand("b", 1)

# Each counter holds one less than what is left, so that its last decrement borrows.
ITERATIONS = _place("iterations", 79, 1, PIPELINED)
FILLS_LEFT = _place("fills_left", 80, 1, PIPELINED)
DIRECT_READS_LEFT = _place("direct_reads_left", 81, 1, PIPELINED)
BATCHED_TILE = DIRECT_READS_LEFT  # which a loop that batches its direct reads does not count
DIRECT_TILE = _place("direct_tile", 82, 1, PIPELINED)
WRAP_AT = _place("wrap_at", 83, 1, PIPELINED)  # the count at which a staggered K starts again
FIRST_K_TILE = _place("first_k_tile", 100, 1, PIPELINED)

TENSOR_SHAPE = _place("tensor_shape", 88, 8, LOOPS)  # the second group of a wave's tensor descriptor

K_IN_TILE = _place("k_in_tile", 79, 1, TAIL_LOOP)
PATCH_LINE = _place("patch_line", 80, 1, TAIL_LOOP)

WAVE_ROW, WAVE_COLUMN = _place("wave_row", 26, 1, EPILOGUE), _place("wave_column", 27, 1, EPILOGUE)
DESCRIPTOR = _place("descriptor", 56, 4, EPILOGUE)  # of whichever array the epilogue is at
ROWS_LEFT, COLUMNS_LEFT = _place("rows_left", 70, 1, EPILOGUE), _place("columns_left", 71, 1, EPILOGUE)
SUBTILE_NUMBER = _place("subtile_number", 72, 1, EPILOGUE)
SUBTILE_ROW = _place("subtile_row", 73, 1, EPILOGUE)
SUBTILE_COLUMN = _place("subtile_column", 74, 1, EPILOGUE)
SUBTILE_ROWS = _place("subtile_rows", 75, 1, EPILOGUE)
LAST_WAVE = _place("last_wave", 96, 1, EPILOGUE)
SUMMED_ROW = _place("summed_row", 97, 1, EPILOGUE)
SUMMANDS_LEFT = _place("summands_left", 98, 1, EPILOGUE)
SUMMAND_STEP = _place("summand_step", 99, 1, EPILOGUE)
PARTS_LEFT = _place("parts_left", 100, 1, EPILOGUE)
PART_OFFSET = _place("part_offset", 101, 1, EPILOGUE)
