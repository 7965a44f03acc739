"""The end of a line that passes through LDS, in the tail loop.

A chunk that does not exist whole has loaded as zeros. The workgroup fetches each line's last partial chunk
element by element, so nothing is read outside an array, and writes it over those zeros.
"""

from math import prod

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Temporary
from subtile.codegen.mainloop.accesses import BufferLoad, LdsOperands
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.codegen.mainloop.spelling import Spelling
from subtile.codegen.memory import THREAD
from subtile.codegen.symbolic import Value, symbol
from subtile.geometry.arithmetic import divisors, element_bytes
from subtile.geometry.budget import DS_REACH
from subtile.isa import EXEC, VCC, Comment, Item, Label, Register, await_, op
from subtile.isa.registers import ALL_LDS

MOST_PATCHED = 8  # loads that a thread of the patch has in flight


@memo.per_piece
def patch_lds(spelling: Spelling, source: LdsSource, k_multiple: int, staging: Register) -> tuple[Item, ...]:
    operand, chunk = source.operand, source.fill.chunk
    if operand.k_contiguous and k_multiple * operand.bits % (8 * chunk) == 0:
        return ()
    width, threads = element_bytes(operand.bits), source.fill.wave_size * prod(operand.waves)
    lines, line_bytes = source.extent(source.k_in_tile)
    again, done = Label(f"patch_{operand.name}"), Label(f"patched_{operand.name}")
    test, step, apart = Code(), Code(), threads * width // chunk
    elements = staging.part(0, _patched_at_once(source, apart, staging.count))
    test.emit("s_cmp_eq_u32", line_bytes % source.fill.loaded, 0)
    step.emit("s_add_i32", scalars.PATCH_LINE, scalars.PATCH_LINE, apart * elements.count)
    step.emit("s_cmp_lt_u32", scalars.PATCH_LINE, lines)
    return (
        Comment(f"  // {source.name}: the last partial chunk of each line, element by element"),
        *test.finish(),
        op.s_cbranch_scc1(done, note=f"unless the lines of {operand.name.upper()} end within a chunk"),
        memory.synchronise(operand.waves, ALL_LDS, "the zeros that the patch replaces are written"),
        op.s_mov_b32(scalars.PATCH_LINE, 0),
        again,
        *_patch_lines(spelling, source, lines, line_bytes, apart, elements),
        *step.finish(),
        op.s_cbranch_scc1(again),
        done,
    )


def _patched_at_once(source: LdsSource, apart: int, registers: int) -> int:
    """Count the lines that a thread patches at once, `apart` lines apart so that constants suffice."""
    image = source.fill.image
    if not source.rows.evenly_spaced or apart % image.period or image.lines % apart:
        return 1
    most = min(MOST_PATCHED, registers, DS_REACH // (apart * image.pitch))
    return max((count for count in divisors(image.lines // apart) if count <= most), default=1)


def _patch_lines(
    spelling: Spelling, source: LdsSource, lines: Value, line_bytes: Value, apart: int, elements: Register
) -> list[Item]:
    """Copy one element of some partial chunks in each thread, or a zero where none exists."""
    chunk, image = source.fill.chunk, source.fill.image
    code, width = Code(), element_bytes(source.operand.bits)
    line = symbol(code.vector(symbol(scalars.PATCH_LINE) + THREAD // (chunk // width)), 1 << 16)
    code.emit("v_cmp_gt_u32", VCC, lines, code.vector(line))
    code.emit("s_mov_b64", EXEC, VCC, note="only lanes whose line exists")
    chunks, within = line_bytes // source.fill.loaded, THREAD % (chunk // width) * width
    column = chunks * source.fill.loaded + within
    source.rows.look_up(code, line, index := Temporary("v"))
    start = source.line_offset(code, line, index)
    offset = memory.off_if_negative(code, line_bytes - 1 - column, start + column)
    for number in range(elements.count):
        offset = code.compute("v_add_u32", symbol(source.tensor.ld) * apart, offset) if number else offset
        code.hole(offset)
    code.hole(code.vector(image.address(line, chunks * chunk + within) + source.lds_offset))
    *offsets, (find_base, (base,)) = code.finish_holes()
    loads = [
        BufferLoad(width, element, at, source.scalars.descriptor, 0, setup=setup)
        for element, (setup, (at,)) in zip(elements, offsets, strict=True)
    ]
    writes = [
        LdsOperands(width, element, base, at * apart * image.pitch) for at, element in enumerate(elements)
    ]
    return [
        *spelling.tail_loads(source, [loads]),
        *find_base,
        await_(elements.mask),
        *spelling.tail_writes(source, writes),
        op.s_mov_b64(EXEC, -1),
    ]
