"""The end of K for plain rows that go straight to registers.

A chunk that does not exist whole has loaded as zeros. Every lane fetches its row's last partial chunk element
by element, so nothing is read outside an array, and the lane whose chunk it is keeps it.
"""

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.mainloop.accesses import BufferLoad
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.spelling import Spelling
from subtile.codegen.symbolic import symbol
from subtile.geometry.arithmetic import element_bytes
from subtile.isa import VCC, Instruction, Item, Register, op, v


def patch_direct(spelling: Spelling, source: DirectSource, first: int, spare: int, k_multiple: int) -> Items:
    """Patch the fragments that start at register `first`. Registers from `spare` on are free."""
    read, name = source.read, source.operand.name
    whole_chunks = k_multiple % read.lanes.run == 0 or k_multiple * read.bits % (8 * read.chunk) == 0
    if read.is_padded or whole_chunks:
        return ()
    test, body, elements = Code(), list[Item](), v(spare, read.chunk_elements - 1)
    k = symbol(scalars.K_IN_TILE, source.operand.tile_k + 1)
    test.emit("s_cmp_eq_u32", k * read.bits // 8 % read.chunk, 0)
    for row in range(read.row_offsets):
        body += spelling.direct_read(source, _element_loads(source, row, elements))
        joins, words = _join(elements, element_bytes(read.bits))
        body += *joins, *_keep(source, row, first, words)
    note = f"unless the rows of {name.upper()} end within a chunk"
    return skipped_if(test.finish(), 1, f"patched_{name}", body, note)


def _element_loads(source: DirectSource, row: int, elements: Register) -> list[BufferLoad]:
    code, chunk, width = Code(), source.read.chunk, element_bytes(source.read.bits)
    start = symbol(v(source.offsets + row)) - source.lane_byte + source.row_bytes // chunk * chunk
    for index, element in enumerate(elements):
        offset = memory.off_if_negative(code, source.row_bytes % chunk - (index + 1) * width, start)
        code.hole(width, element, offset, source.descriptor, 0, index * width)
    return [BufferLoad(*operands)._replace(setup=setup) for setup, operands in code.finish_holes()]


def _join(elements: Register, width: int) -> tuple[list[Instruction], list[Register]]:
    """Pack the elements, and say where each dword of the chunk then is."""
    joins, per_word = [], 4 // width
    for index, element in enumerate(elements):
        if place := index % per_word:
            word = elements[index - place]
            joins.append(op.v_lshl_or_b32(word, element, 8 * width * place, word))
    return joins, list(elements)[::per_word]


def _keep(source: DirectSource, row: int, first: int, words: list[Register]) -> Instructions:
    code, read = Code(), source.read
    partial = source.row_bytes // read.chunk * read.chunk
    for fetch in read.fetches():
        if fetch.row == row:
            position = read.byte_in_group(0, source.first_k(scalars.K_TILE) + fetch.k) + fetch.byte
            code.emit("v_cmp_eq_u32", VCC, partial - position, code.vector(source.lane_byte))
            for at, word in enumerate(words):
                own = v(first + fetch.register + at)
                code.emit("v_cndmask_b32", own, own, word, VCC)
    return code.finish()
