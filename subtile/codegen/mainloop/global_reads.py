"""Loads from memory into an operand's LDS image.

A descriptor starts at the tile and ends with the last line that exists, so missing lines load as zeros.
Missing columns are switched off lane by lane. Neither depends on whether `soffset` is range-checked.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Place
from subtile.codegen.rows import Rows
from subtile.codegen.scalars import OperandScalars
from subtile.codegen.symbolic import Value, symbol
from subtile.codegen.template_files import SCALES_TAG
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.tiled import SCALE_TILE_BLOCKS
from subtile.geometry.arithmetic import per_whole_bytes
from subtile.geometry.budget import DS_REACH
from subtile.geometry.global_read import GlobalRead, Load
from subtile.geometry.operand import OperandPath
from subtile.isa import Register


class LdsSource(NamedTuple):
    """An operand that passes through LDS, as both loops see it."""

    operand: OperandPath
    tensor: TensorRegisters
    lds_offset: int
    rows: Rows
    scalars: OperandScalars

    @property
    def fill(self) -> GlobalRead:
        assert self.operand.lds
        return self.operand.lds.fill

    @property
    def name(self) -> str:
        return self.operand.name.upper()

    @property
    def tag(self) -> str:
        assert self.operand.lds
        return self.operand.lds.global_subtiles.tag

    @property
    def pitch(self) -> Any:
        """The bytes from one line to the next in memory."""
        return symbol(self.tensor.ld)

    @property
    def k_in_tile(self) -> Any:
        """The K that exists of the tail loop's tile."""
        return symbol(scalars.K_IN_TILE, self.operand.tile_k + 1)

    @property
    def delayed_scalars(self) -> tuple[Register, Register]:
        """The descriptor and offset of the tile before. A loop that pairs its loads has these to spare."""
        return self.scalars.scale_descriptor, self.scalars.lds_base

    def delay(self, code: Code) -> None:
        (descriptor, offset), own = self.delayed_scalars, self.scalars
        for half in (0, 2):
            code.emit("s_mov_b64", descriptor.part(half, 2), own.descriptor.part(half, 2))
        code.assign(offset, symbol(own.advance), f"for the loads of {self.name} that wait an iteration")

    def extent(self, k: Value) -> tuple[Value, Value]:
        """Count the tile's lines that exist, and the bytes of each, when `k` elements of K do."""
        rows, bits = symbol(self.scalars.rows, self.operand.rows + 1), self.operand.bits
        return (rows, k * bits // 8) if self.operand.k_contiguous else (k, (rows * bits + 7) // 8)

    def move_to_tile(self, code: Code) -> None:
        pointer, bits = self.tensor.pointer, self.operand.bits
        if self.operand.k_contiguous or bits >= 8:
            self.rows.move(code, pointer, self.pitch if self.operand.k_contiguous else bits // 8)
        else:
            rows = per_whole_bytes(bits)
            memory.add_offset(code, pointer, pointer, self.rows.first // rows * (rows * bits // 8))

    @property
    def tile_stride(self) -> Any:
        """The bytes from one tile of K to the next."""
        operand = self.operand
        return operand.tile_k * operand.bits // 8 if operand.k_contiguous else self.pitch * operand.tile_k

    def find_tile(self, code: Code, into: Register) -> None:
        """Compute the address of tile `K_TILE`."""
        first_k = symbol(scalars.K_TILE, SIZE_LIMIT // self.operand.tile_k) * self.operand.tile_k
        if self.operand.k_contiguous:
            memory.add_offset(code, into, self.tensor.pointer, first_k * self.operand.bits // 8)
        else:
            memory.add_product(code, into, self.tensor.pointer, first_k, self.pitch)

    def point(self, code: Code, k: Value) -> None:
        """Aim the descriptor at that tile."""
        descriptor = self.scalars.descriptor
        self.find_tile(code, descriptor)
        lines = self.rows.count if self.operand.k_contiguous else k
        code.assign(
            descriptor[2], lines * self.pitch + self.rows.lead, f"the lines of {self.name} that exist"
        )

    def look_up(self, code: Code, load: Load, into: Register) -> None:
        """Load the index that `lane_offset` needs, where rows are gathered."""
        self.rows.look_up(code, _lane_source(self.fill, self.operand.waves, load.line, load.panel)[0], into)

    def line_offset(self, code: Code, line: Value, looked_up: Place) -> Any:
        return self.rows.place(code, line, looked_up) * self.pitch + self.rows.lead

    def lane_offset(
        self, code: Code, load: Load, line_bytes: Value | None, into: Register, looked_up: Register
    ) -> None:
        """Compute one load's offset, out of range where its chunk is not whole within `line_bytes`."""
        line, column = _lane_source(self.fill, self.operand.waves, load.line, load.panel)
        offset = self.line_offset(code, line, looked_up) + column
        if line_bytes is None:
            code.assign(into, offset, f"where this lane loads {self.name}")
        else:
            memory.off_if_negative(code, line_bytes - column - self.fill.loaded, offset, into)

    def chains(self, loads: list[Load], across_panels: bool = False) -> list[list[Load]]:
        """Group loads whose lanes differ only by whole lines, so that one offset follows from the last."""
        period = self.fill.image.period if self.rows.evenly_spaced else SIZE_LIMIT
        chains: dict[tuple[int, int], list[Load]] = {}
        for load in loads:
            chains.setdefault((load.line % period, 0 if across_panels else load.panel), []).append(load)
        return list(chains.values())

    def write_base(self, window: int) -> Any:
        wave, lane = memory.wave_id(self.operand.waves), memory.lane(self.fill.wave_size)
        return (
            self.fill.wave_address(wave) + self.fill.lane_address(lane) + self.lds_offset + window * DS_REACH
        )

    def write_address(self, load: Load, buffer: int) -> tuple[int, int]:
        """Find the write base that puts a load's data into the image, and the offset from it."""
        return divmod(buffer * self.fill.image.size + load.address, DS_REACH)


class ScaleSource(LdsSource):
    """An operand's swizzled scales on their way through LDS. A line is the scales of one group of rows."""

    @classmethod
    def beside(cls, own: LdsSource, tensor: TensorRegisters, lds_offset: int) -> "ScaleSource":
        """Borrow the registers of both batch strides, which nothing reads once the pointers have moved."""
        borrowed = own.scalars._replace(
            descriptor=own.scalars.scale_descriptor,
            lds_base=own.tensor.batch_stride,
            advance=tensor.batch_stride,
        )
        read = own.operand.scales
        assert read
        as_bytes = replace(own.operand, bits=8 * read.group_rows // read.k_per_item, k_contiguous=True)
        return cls(as_bytes, tensor, lds_offset, own.rows, borrowed)

    @property
    def fill(self) -> GlobalRead:
        return self.operand.fills[1]

    @property
    def name(self) -> str:
        return f"{super().name}'s scales"

    @property
    def tag(self) -> str:
        return SCALES_TAG

    @property
    def pitch(self) -> Any:
        return symbol(self.tensor.ld) * self._group_rows

    @property
    def _group_rows(self) -> int:
        assert self.operand.scales
        return self.operand.scales.group_rows

    def extent(self, k: Value) -> tuple[Value, Value]:
        """Count the groups that exist, and the bytes of whole tiles of scales in each."""
        group, tile_bytes = self._group_rows, self._group_rows * SCALE_TILE_BLOCKS
        line_bytes = (k * self.operand.bits // 8 + tile_bytes - 1) // tile_bytes * tile_bytes
        return (self.rows.count + group - 1) // group, line_bytes

    def find_tile(self, code: Code, into: Register) -> None:
        memory.add_product(code, into, self.tensor.pointer, self.rows.first, symbol(self.tensor.ld))
        memory.add_offset(code, into, into, symbol(scalars.K_TILE) * self.tile_stride)

    def point(self, code: Code, k: Value) -> None:
        descriptor = self.scalars.descriptor
        self.find_tile(code, descriptor)
        code.assign(descriptor[2], self.extent(k)[0] * self.pitch, f"the lines of {self.name} that exist")


@memo.per_piece
def _lane_source(fill: GlobalRead, waves: tuple[int, ...], line: int, panel: int) -> tuple[Any, Any]:
    return fill.source(memory.wave_id(waves), memory.lane(fill.wave_size), line, panel)
