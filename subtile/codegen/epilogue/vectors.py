"""Loads of the epilogue's vectors. A null pointer, like a row that does not exist, reads no memory."""

from typing import Any

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Temporary
from subtile.codegen.conversions import widen
from subtile.codegen.epilogue.results import Results
from subtile.codegen.scalars import VECTOR_DESCRIPTOR
from subtile.codegen.symbolic import Value, symbol
from subtile.isa import Instruction, Register, await_
from subtile.target import Element


def load_factor(
    code: Code, pointer: Register, first: Value, count: Value, lane: Value, note: str
) -> Temporary:
    """Item `first + lane` of an f32 vector, or 1 if the pointer is null."""
    _point(code, pointer, first, count, 4)
    default, factor = code.compute("s_cselect_b32", "1.0", 0), Temporary("v")
    code.emit(
        "buffer_load_dword", factor, code.vector(lane * 4), VECTOR_DESCRIPTOR, 0, mods="offen", note=note
    )
    return code.compute("v_or_b32", default, factor)


def load_rows(
    results: Results, into: Register, pointer: Register, element: Element, note: str, batch_stride: Any = 0
) -> list[Instruction]:
    """A vector's items for the batch's rows, widened. Those that are missing load as zeros."""
    code, size = Code(), element.bits // 8
    row = symbol(scalars.WAVE_ROW) + symbol(scalars.BATCH_ROW)
    _point(code, pointer, row, symbol(scalars.BATCH_ROWS), size)
    if batch_stride != 0:
        memory.add_product(
            code, VECTOR_DESCRIPTOR, VECTOR_DESCRIPTOR, symbol(scalars.BATCH) * size, batch_stride
        )
    for run in results.runs:
        offset = results.lane_row(run.traded) * size
        for at in range(run.width):
            operands = into[run.first + at], offset, VECTOR_DESCRIPTOR, 0
            code.emit(
                memory.buffer_load(size), *operands, mods=memory.offen((run.row + at) * size), note=note
            )
    widening = [instruction for each in into for instruction in widen(element, each, each)]
    return [*code.finish(), await_(into.mask), *widening]


def _point(code: Code, pointer: Register, first: Value, count: Value, size: int) -> None:
    """Leaves SCC set if the pointer is null."""
    if first == 0:
        code.emit("s_mov_b64", VECTOR_DESCRIPTOR.part(0, 2), pointer)
    else:
        memory.add_product(code, VECTOR_DESCRIPTOR, pointer, first, size)
    records = code.value(count * size)
    code.emit("s_cmp_eq_u64", pointer, 0)
    code.emit("s_cselect_b32", VECTOR_DESCRIPTOR[2], 0, records)
