"""A mixture of experts: each workgroup finds the expert whose columns its tile lies in.

Tiles are numbered down M, and then through the experts' columns. Every wave makes the same search, with an
expert in each lane. Offsets are first limited to N, so a tile has only columns that exist.
"""

from subtile.codegen import memory, rows, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.labels import Items
from subtile.codegen.scalars import BATCH, BETWEEN_TILES, LANE_OFF
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles import order
from subtile.codegen.tiles.division import divide
from subtile.codegen.tiles.one_tile import OneTile
from subtile.contract.kernel import SIZE_LIMIT
from subtile.isa import VCC, Comment, Label, op, v

_OFFSETS = BETWEEN_TILES.part(0, 4)  # a descriptor
_COLUMN, _CHUNK_TILES, _BIT, _COUNT, _LANE, _LAST = BETWEEN_TILES.part(4, 6)
_ODD = BETWEEN_TILES.part(10, 2)  # a lane mask
_START, _END, _TILES, _BEFORE, _BITS, _SPARE = v(8, 6)  # no tile has begun, so these are free


class ExpertTiles(OneTile):
    def find_expert(self, finished: Label) -> Items:
        """Set BATCH, and each operand's first row and rows. A surplus workgroup branches."""
        search, found = Label("more_experts"), Label("expert_found")
        return (
            *self._start_search(),
            search,
            op.s_cmp_ge_u32(BATCH, self.arguments["batch"]),
            op.s_cbranch_scc1(finished),
            *self._count_tiles(),
            *self._sum_over_lanes(),
            op.v_sub_u32(_BEFORE, _COLUMN, _BEFORE, note="our tile, counted within this lane's expert"),
            op.v_cmp_lt_u32(VCC, _BEFORE, _TILES),
            op.s_cmp_lg_mask(VCC, 0),
            op.s_cbranch_scc1(found),
            op.s_sub_u32(_COLUMN, _COLUMN, _CHUNK_TILES),
            op.s_add_u32(BATCH, BATCH, self.target.wave_size),
            op.s_branch(search),
            found,
            *self._take_columns(),
            *self._open_indices(),
        )

    def find_work(self) -> Items:
        return self.take_all_of_k()

    def _start_search(self) -> Instructions:
        code, a, (m, _, experts, (side, _), _) = Code(), scalars.OPERANDS[0], self.tiles
        down = tiles_in(m, side)
        own = symbol(scalars.WORKGROUP_ID, order.MOST_WORKGROUPS)
        column, row = divide(code, own, down, "the tile's number by the tiles down")
        code.assign(_COLUMN, column)
        code.assign(a.first_row, row * side, "the tile's first row")
        code.emit("s_min_u32", a.rows, symbol(m) - symbol(a.first_row), side, note="its rows that exist")
        code.emit("s_min_u32", _OFFSETS[2], experts, SIZE_LIMIT // 4)
        code.assign(_OFFSETS[2], symbol(_OFFSETS[2]) * 4)
        code.assign(BATCH, 0)
        fetch = self.arguments.fetch
        loads = (
            fetch("offsets", _OFFSETS.part(0, 2)),
            fetch("gather", rows.INDICES.part(0, 2)),
            fetch("rows_of_b", rows.LAST_ROW),
        )
        return *loads, *code.finish(), memory.set_format(_OFFSETS, self.target.arch)

    def _count_tiles(self) -> Instructions:
        code, side = Code(), self.tuning.tile[1]
        own = (symbol(BATCH) + memory.lane(self.target.wave_size)) * 4
        earlier = code.compute("v_min_u32", LANE_OFF, own - 4)  # the first expert starts at 0
        for bound, offset in ((_START, earlier), (_END, own)):
            code.emit("buffer_load_dword", bound, offset, _OFFSETS, 0, mods="offen")
        for bound in (_START, _END):
            code.emit("v_min_u32", bound, self.arguments["n"], bound)
        code.emit("v_max_u32", _END, _START, _END)
        columns = code.compute("v_sub_u32", _END, _START)
        code.assign(_TILES, tiles_in(columns, side), "this lane's expert's tiles across")
        return code.finish()

    def _sum_over_lanes(self) -> Items:
        again = Label("more_bits")
        below = [op.v_mbcnt_lo_u32_b32(_SPARE, _ODD[0], 0)]
        if self.target.wave_size == 64:
            below.append(op.v_mbcnt_hi_u32_b32(_SPARE, _ODD[1], _SPARE))
        return (
            Comment(
                "  // Add up those of the lanes before, and of all, one bit at a time. Most counts have few"
            ),
            op.v_mov_b32(_BITS, _TILES),
            op.v_mov_b32(_BEFORE, 0),
            *(op.s_mov_b32(each, 0) for each in (_BIT, _CHUNK_TILES)),
            again,
            op.v_and_b32(_SPARE, 1, _BITS),
            op.v_cmp_ne_u32(_ODD, 0, _SPARE),
            op.v_lshrrev_b32(_BITS, 1, _BITS),
            *below,
            op.v_lshl_add_u32(_BEFORE, _SPARE, _BIT, _BEFORE),
            op.s_bcnt1_i32_mask(_COUNT, _ODD),
            op.s_lshl_b32(_COUNT, _COUNT, _BIT),
            op.s_add_u32(_CHUNK_TILES, _CHUNK_TILES, _COUNT),
            op.s_add_u32(_BIT, _BIT, 1),
            op.v_cmp_ne_u32(VCC, 0, _BITS),
            op.s_cmp_lg_mask(VCC, 0),
            op.s_cbranch_scc1(again),
        )

    def _take_columns(self) -> Instructions:
        code, b, side = Code(), scalars.OPERANDS[1], self.tuning.tile[1]
        code.emit("s_ff1_i32_mask", _LANE, VCC)
        code.assign(BATCH, symbol(BATCH) + symbol(_LANE), "the expert")
        code.emit("v_readlane_b32", b.first_row, symbol(_START) + symbol(_BEFORE) * side, _LANE)
        code.emit("v_readlane_b32", _LAST, _END, _LANE)
        code.emit(
            "s_min_u32", b.rows, symbol(_LAST) - symbol(b.first_row), side, note="its columns in the tile"
        )
        return code.finish()

    def _open_indices(self) -> Instructions:
        code, b = Code(), scalars.OPERANDS[1]
        size = code.value(symbol(b.rows) * 4)
        code.emit("s_cmp_eq_u64", rows.INDICES.part(0, 2), 0)
        code.emit("s_cselect_b32", rows.INDICES[2], 0, size)
        code.emit("s_cselect_b32", rows.IN_ORDER, -1, 0)
        memory.add_product(code, rows.INDICES, rows.INDICES, symbol(b.first_row), 4)
        code.emit("s_sub_u32", rows.LAST_ROW, rows.LAST_ROW, 1)
        return *code.finish(), memory.set_format(rows.INDICES, self.target.arch)
