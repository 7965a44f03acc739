"""Loads straight into the multiplier's registers: operands that skip LDS, and scales."""

from collections.abc import Sequence
from itertools import chain, groupby
from math import gcd
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop.accesses import BufferLoad, LdsOperands
from subtile.codegen.rows import Rows
from subtile.codegen.symbolic import Sum, Value, constant_part, symbol
from subtile.contract.kernel import SIZE_LIMIT
from subtile.geometry.direct_read import DirectRead, Fetch
from subtile.geometry.global_read import CACHE_LINE, MAX_LOAD_OFFSET
from subtile.geometry.operand import OperandPath
from subtile.isa import Instruction, Register, v


class DirectSource(NamedTuple):
    operand: OperandPath
    read: DirectRead
    tensor: TensorRegisters
    offsets: int
    rows: Rows
    k_shift: Register | None = None
    only_rows: tuple[int, ...] = ()  # of its row offsets, if not all are to be loaded

    @property
    def descriptor(self) -> Register:
        own = scalars.OPERANDS[self.operand.axis]
        return own.scale_descriptor if self.read.is_scale else own.descriptor

    @property
    def _rows_before(self) -> Any:
        """Rows of the tile's first group that belong to an earlier tile."""
        first_rows = gcd(self.operand.rows, self.read.row_multiple if self.read.gated else 0)
        if first_rows % self.read.group_rows == 0:
            return 0
        return symbol(scalars.OPERANDS[self.operand.axis].first_row) % self.read.group_rows

    def addresses(self) -> Instructions:
        """Compute the descriptor's base, which never moves, and an offset for each row of tiles."""
        return self._spaced_addresses() if self.rows.evenly_spaced else self._gathered_addresses()

    def _gathered_addresses(self) -> Instructions:
        """Compute the offsets of gathered rows, which are always plain."""
        look_ups, offsets = Code(), list[Instruction]()
        wave = memory.wave_along(self.operand.waves, self.operand.axis)
        look_ups.emit("s_mov_b64", self.descriptor.part(0, 2), self.tensor.pointer)
        for index in range(self.read.row_offsets):
            code, own = Code(), v(self.offsets + index)
            row, k = self.read.lane_position(wave, self._lane, index)
            self.rows.look_up(look_ups, row, own)
            start = self.rows.place(code, row, own) * symbol(self.tensor.ld)
            code.assign(own, start + self.read.byte_in_group(0, k), f"where this lane reads {self._name}")
            offsets += code.finish()
        return *look_ups.finish(), *offsets

    def _spaced_addresses(self) -> Instructions:
        code, ld, group = Code(), symbol(self.tensor.ld), self.read.group_rows
        shared = self.read.rows_per_item
        own_row = symbol(scalars.OPERANDS[self.operand.axis].first_row)
        first_line = own_row - self._rows_before if shared == 1 else own_row // shared
        memory.add_product(code, self.descriptor, self.tensor.pointer, first_line, ld)
        wave = memory.wave_along(self.operand.waves, self.operand.axis)
        instructions: list[Instruction] = [*code.finish()]
        apart = self.read.lanes.rows * self.read.packing[0]
        period = max(1, group // apart)
        for first in range(min(period, self.read.row_offsets)):
            code = Code()
            row, k = self.read.lane_position(wave, self._lane, first)
            row += self._rows_before
            offset = row // group * (group // shared) * ld + self._byte_in_group(code, row % group, k)
            code.assign(v(self.offsets + first), offset, f"where this lane reads {self._name}")
            for index in range(first + period, self.read.row_offsets, period):
                earlier = v(self.offsets + index - period)
                code.emit("v_add_u32", v(self.offsets + index), ld * (period * apart // shared), earlier)
            instructions += code.finish()
        return tuple(instructions)

    def lds_addresses(self, lds_offset: int) -> Instructions:
        """Compute where the main loop finds the scales in LDS. The tail loop reuses these registers."""
        instructions, wave = list[Instruction](), memory.wave_along(self.operand.waves, self.operand.axis)
        for index in range(self.read.row_offsets):
            code, (row, k) = Code(), self.read.lane_position(wave, self._lane, index)
            address = self.read.lds_address(row, self._wave_k + k) + lds_offset
            code.assign(v(self.offsets + index), address, f"where this lane reads {self._name} in LDS")
            instructions += code.finish()
        return tuple(instructions)

    def lds_read(self, fetch: Fetch, buffer: int, first: int) -> LdsOperands:
        assert self.read.fill
        offset = buffer * self.read.fill.image.size + self.read.lds_address(0, fetch.k)
        return LdsOperands(fetch.width, v(first + fetch.register), v(self.offsets + fetch.row), offset)

    def open(self, code: Code) -> None:
        group = self.read.group_rows
        groups = (self.rows.count + self._rows_before + group - 1) // group
        code.assign(self.descriptor[2], groups * self.read.layout.shape[0] * symbol(self.tensor.ld))

    def leave_load(self, code: Code, fetch: Fetch, tile: Register, first: int, predicated: bool) -> None:
        """Leave a hole with the operands of a `BufferLoad`."""
        k = self.first_k(tile) + fetch.k
        position = self._byte_in_group(code, 0, k) + fetch.byte
        immediate = constant_part(position) % (MAX_LOAD_OFFSET + 1)
        offset: Any = v(self.offsets + fetch.row)
        if predicated:
            margin = self.margin(k) if self.read.is_padded else self._bytes_after(position + fetch.width)
            offset = memory.off_if_negative(code, margin, offset)
        data = v(first + fetch.register, memory.dwords(fetch.width))
        code.hole(fetch.width, data, offset, self.descriptor, position - immediate, immediate)

    def _byte_in_group(self, code: Code, row: Any, k: Any) -> Any:
        each = self.read.k_per_item
        if self.k_shift and isinstance(k, Sum) and k.most >= each:
            item = code.shifted(k, self.k_shift)
            k = symbol(item, min(k.most, SIZE_LIMIT) // each + 1) * each
        return self.read.byte_in_group(row, k)

    def first_k(self, tile: Register) -> Any:
        """Compute where this wave's share of a tile of K starts."""
        return symbol(tile, SIZE_LIMIT // self.operand.tile_k) * self.operand.tile_k + self._wave_k

    @property
    def _wave_k(self) -> Any:
        return memory.wave_along(self.operand.waves, 2) * (self.operand.tile_k // self.operand.waves[2])

    def margin(self, k: Value) -> Value:
        """Compute the K that is left after a lane's start in the step at `k`. It is negative past the end."""
        margin: Value = symbol(scalars.K_END) - 1 - k - self.read.lanes.k(self._lane)
        return margin

    @property
    def row_bytes(self) -> Any:
        """The bytes of a plain row, up to the end of K."""
        return symbol(scalars.K_END, SIZE_LIMIT) * self.read.bits // 8

    @property
    def lane_byte(self) -> Any:
        """Where a lane starts in a step of a plain row."""
        return self.read.byte_in_group(0, self.read.lanes.k(self._lane))

    def _bytes_after(self, position: Value) -> Any:
        return self.row_bytes - position - self.lane_byte

    def turn(self, fetch: Fetch) -> int:
        """Rank a load, so that those that share cache lines follow one another before any is evicted."""
        if self.read.is_padded:
            return fetch.k
        return fetch.k - fetch.k % (8 * CACHE_LINE // self.read.bits)

    @property
    def _lane(self) -> Any:
        return memory.lane(self.operand.arch.wave_size)

    @property
    def _name(self) -> str:
        return self.operand.name.upper() + ("'s scales" if self.read.is_scale else "")


def tile_loads(
    sources: Sequence[tuple[DirectSource, int]], tile: Register, predicated: bool
) -> list[tuple[DirectSource, BufferLoad]]:
    """List every source's loads for one tile of K, earliest first, into its paired registers."""
    by_k: dict[int, list[tuple[DirectSource, int, Fetch]]] = {}
    for source, first in sources:
        for fetch in source.read.fetches():
            if not source.only_rows or fetch.row in source.only_rows:
                by_k.setdefault(source.turn(fetch), []).append((source, first, fetch))
    turns = [sorted(by_k[k], key=_by_row) for k in sorted(by_k)]
    loads = []
    # Loads share their arithmetic. Guards need too many temporaries for that.
    in_order = list(chain(*turns))
    for turn in [list(x) for _, x in groupby(in_order, lambda load: predicated and _guards(load[2]))]:
        code = Code()
        for source, first, fetch in turn:
            source.leave_load(code, fetch, tile, first, predicated)
        for (source, _, _), (setup, operands) in zip(turn, code.finish_holes(), strict=True):
            loads.append((source, BufferLoad(*operands)._replace(setup=setup)))
    return loads


def _guards(fetch: Fetch) -> tuple[int, int]:
    """Group the loads whose guards are held at once: at most four of a lane's step."""
    return fetch.k, fetch.byte // 64


def _by_row(load: tuple[DirectSource, int, Fetch]) -> tuple[int, bool, int]:
    source, _, fetch = load
    return source.operand.axis, not source.read.is_scale, fetch.row
