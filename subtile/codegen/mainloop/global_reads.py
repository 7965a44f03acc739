"""Loads from memory into an operand's LDS image.

A descriptor starts at the tile and ends with the last line that exists, so missing lines load as zeros.
Missing columns are switched off lane by lane. Neither depends on whether `soffset` is range-checked.
"""

from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.memory import LANE
from subtile.codegen.scalars import OperandScalars, Tensor
from subtile.codegen.symbolic import Value, symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry.budget import DS_REACH, windows
from subtile.geometry.global_read import GlobalRead, Load
from subtile.geometry.operand import Operand
from subtile.isa import M0, Instruction, Register, op, v
from subtile.isa.registers import lds_filled


class Source(NamedTuple):
    """An operand that passes through LDS, as both loops see it."""

    operand: Operand
    tensor: Tensor
    lds_offset: int

    @property
    def fill(self) -> GlobalRead:
        assert self.operand.lds
        return self.operand.lds.fill

    @property
    def scalars(self) -> OperandScalars:
        return scalars.OPERANDS[self.operand.axis]

    def extent(self, k: Value) -> tuple[Value, Value]:
        """The tile's lines that exist, and the bytes of each, when `k` elements of K do."""
        rows, bits = symbol(self.scalars.rows, self.operand.rows + 1), self.operand.element.bits
        return (rows, k * bits // 8) if self.operand.k_contiguous else (k, rows * bits // 8)

    def point(self, code: Code, k: Value) -> None:
        """Aims the descriptor at tile `K_TILE`."""
        operand, descriptor, ld = self.operand, self.scalars.descriptor, symbol(self.tensor.ld)
        first_k = symbol(scalars.K_TILE, SIZE_LIMIT // operand.tile_k) * operand.tile_k
        if operand.k_contiguous:
            memory.add_offset(code, descriptor, self.tensor.pointer, first_k * operand.element.bits // 8)
        else:
            memory.add_product(code, descriptor, self.tensor.pointer, first_k, ld)
        code.assign(descriptor[2], self.extent(k)[0] * ld, f"the lines of {operand.name.upper()} that exist")

    def lane_offset(self, code: Code, load: Load, line_bytes: Value | None, into: Register) -> None:
        """One load's offset, off where its chunk does not lie whole within `line_bytes`."""
        line, column = _lane_source(self.fill, self.operand.waves, load.line, load.panel)
        offset = line * symbol(self.tensor.ld) + column
        if line_bytes is None:
            code.assign(into, offset)
        else:
            memory.off_if_negative(code, line_bytes - column - self.fill.chunk, offset, into)

    def chains(self, loads: list[Load], across_panels: bool = False) -> list[list[Load]]:
        """Loads whose lanes differ only by whole lines, so that one offset follows from the last."""
        period = self.fill.image.period
        chains: dict[tuple[int, int], list[Load]] = {}
        for load in loads:
            chains.setdefault((load.line % period, 0 if across_panels else load.panel), []).append(load)
        return list(chains.values())

    def write_base(self, window: int) -> Any:
        wave = memory.wave_id(self.operand.waves)
        return self.fill.wave_address(wave) + LANE * self.fill.chunk + self.lds_offset + window * DS_REACH

    def write_address(self, load: Load, buffer: int) -> tuple[int, str]:
        """Which write base puts a load's data into the image, and the offset from it."""
        window, offset = divmod(buffer * self.fill.image.size + load.address, DS_REACH)
        return window, memory.ds_offset(offset)


class Prefetch(NamedTuple):
    """A source in the main loop, where each load keeps its offset in a register."""

    source: Source
    to_lds: bool
    buffers: int
    offsets: int
    staging: int
    write_bases: int

    def groups(self) -> list[list[Load]]:
        """Loads that one value of M0 serves."""
        loads = self.source.fill.loads()
        return [list(group) for _, group in groupby(loads, lambda load: load.address - load.immediate)]

    def addresses(self) -> tuple[Instructions, ...]:
        """In independent pieces, so that each can wait until a load needs it."""
        return _prefetch_addresses(self)

    def point_m0(self, group: list[Load], buffer: int) -> Instruction:
        address = buffer * self.source.fill.image.size + group[0].address
        return op.s_add_i32(M0, self.source.scalars.lds_base, address)

    def load_to_lds(self, load: Load, buffer: int) -> Instruction:
        note = f"{self.source.operand.name.upper()} to LDS buffer {buffer}"
        mods = f"{memory.offen(load.immediate)} lds"
        return op.buffer_load_dwordx4(*self._address(load), mods=mods, note=note, lds=lds_filled(buffer))

    def load(self, load: Load) -> Instruction:
        note = f"{self.source.operand.name.upper()} to registers"
        mnemonic = memory.buffer_load(self.source.fill.chunk)
        return op[mnemonic](self._staged(load), *self._address(load), mods="offen", note=note)

    def write(self, load: Load, buffer: int) -> Instruction:
        window, mods = self.source.write_address(load, buffer)
        note = f"{self.source.operand.name.upper()} to LDS buffer {buffer}"
        write = op[memory.ds_write(self.source.fill.chunk)]
        return write(
            v(self.write_bases + window), self._staged(load), mods=mods, note=note, lds=lds_filled(buffer)
        )

    def _staged(self, load: Load) -> Register:
        count = self.source.fill.chunk // 4
        return v(self.staging + load.number * count, count)

    def _address(self, load: Load) -> tuple[Register, Register, Register | int]:
        own = self.source.scalars
        return (
            v(self.offsets + load.number),
            own.descriptor,
            own.advance if self.source.operand.k_contiguous else 0,
        )


@lru_cache(maxsize=4096)
def _lane_source(fill: GlobalRead, waves: tuple[int, int], line: int, panel: int) -> tuple[Any, Any]:
    return fill.source(memory.wave_id(waves), LANE, line, panel)


@lru_cache(maxsize=2048)
def _prefetch_addresses(prefetch: Prefetch) -> tuple[Instructions, ...]:
    source, ld = prefetch.source, symbol(prefetch.source.tensor.ld)
    line_bytes = None
    if not source.operand.k_contiguous:
        # A chunk may hang over the last row: the loop stops a line early then, and those rows are not stored.
        line_bytes = source.extent(0)[1] + source.fill.chunk - 1
    loads = source.fill.loads()
    if not prefetch.to_lds:
        loads = [load._replace(immediate=0) for load in loads]
    pieces = []
    for chain in source.chains(loads, across_panels=line_bytes is None):
        code, first = Code(), v(prefetch.offsets + chain[0].number)
        source.lane_offset(code, chain[0], line_bytes, first)
        if chain[0].immediate:
            code.assign(first, symbol(first) - chain[0].immediate)
        for last, load in pairwise(chain):
            step = ld * (load.line - last.line) + (load.panel - last.panel) * source.fill.image.width
            offsets = v(prefetch.offsets + load.number), v(prefetch.offsets + last.number)
            code.emit("v_add_u32", offsets[0], step + last.immediate - load.immediate, offsets[1])
        pieces.append(code.finish())
    code = Code()
    if prefetch.to_lds:
        wave = memory.wave_id(source.operand.waves)
        code.assign(source.scalars.lds_base, source.fill.wave_address(wave) + source.lds_offset)
    else:
        for window in range(windows(source.fill, prefetch.buffers)):
            code.assign(v(prefetch.write_bases + window), source.write_base(window))
    return (*pieces, code.finish())
