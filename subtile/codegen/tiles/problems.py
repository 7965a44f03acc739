"""Grouped problems: a workgroup finds its problem's record, and takes that for its arguments.

Users' records come with no table of workgroups. So each lane counts the tiles of one problem, and the wave
subtracts those counts from its workgroup's number: one wait for memory serves a wave's worth of problems.
"""

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions, Temporary
from subtile.codegen.labels import Items
from subtile.codegen.scalars import BETWEEN_TILES, KERNEL_ARGUMENTS, WORKGROUP_ID
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles.one_tile import OneTile
from subtile.contract.arguments import KIND_SHIFT, Use
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.schedules import problems as records
from subtile.contract.schedules.problems import HEADER_BYTES, USER_OFFSETS, RecordKind
from subtile.isa import Comment, Instruction, Label, op

KIND = scalars.SCHEDULE[0]
_RECORDS = BETWEEN_TILES.part(0, 4)  # a descriptor, from the first record that is not yet passed
_LEFT, _RECORD_BYTES, _LANE, _TILES = BETWEEN_TILES.part(4, 4)
_TILES_BY_LANE = scalars.VECTOR_TEMPORARIES[6]


class Problems(OneTile):
    def find_problem(self, finished: Label) -> Items:
        """Load the problem's sizes, and leave WORKGROUP_ID counting within it."""
        load, step, found, ready = map(Label, ("load_sizes", "next_problem", "our_problem", "problem_found"))
        return (
            self.arguments.fetch("gemm_info", _LEFT),
            op.s_lshr_b32(KIND, _LEFT, KIND_SHIFT),
            op.s_cbranch_scc0(ready, note="one problem, with no record"),
            *self._open_records(),
            load,
            Comment("  // Each lane counts the tiles of one problem"),
            *self._count_tiles(),
            step,
            op.s_sub_u32(_LEFT, _LEFT, 1),
            op.s_cbranch_scc1(finished, note="the grid is larger than the problems"),
            op.v_readlane_b32(_TILES, _TILES_BY_LANE, _LANE),
            op.s_cmp_lt_u32(WORKGROUP_ID, _TILES),
            op.s_cbranch_scc1(found),
            op.s_sub_u32(WORKGROUP_ID, WORKGROUP_ID, _TILES),
            op.s_add_u32(_RECORDS[0], _RECORDS[0], _RECORD_BYTES),
            op.s_addc_u32(_RECORDS[1], _RECORDS[1], 0),
            op.s_add_u32(_LANE, _LANE, 1),
            op.s_cmp_lt_u32(_LANE, self.target.wave_size),
            op.s_cbranch_scc1(step),
            op.s_branch(load),
            found,
            op.s_sub_u32(KERNEL_ARGUMENTS[0], _RECORDS[0], HEADER_BYTES, note="a record has no header"),
            op.s_subb_u32(KERNEL_ARGUMENTS[1], _RECORDS[1], 0),
            *self.arguments.loads[Use.THROUGHOUT],
            ready,
        )

    def test_users_record(self) -> Instruction:
        return op.s_cmp_eq_u32(KIND, int(RecordKind.USER))

    def load_users_outputs(self) -> Instructions:
        """Load the epilogue's arguments from a user's record, which differs from beta on."""
        wanted = [each.name for each in self.arguments.layout if each.use is Use.EPILOGUE]
        return tuple(
            op.s_mov_b32(self.arguments[name], 0)
            if name in records.ZERO_FOR_USERS
            else self.arguments.fetch(name, self.arguments[name], HEADER_BYTES + USER_OFFSETS[name])
            for name in wanted
        )

    def _open_records(self) -> Instructions:
        """Aim a descriptor at the records, whose address is where one problem would have M and N."""
        code, arguments = Code(), self.arguments
        code.assign(_LEFT, symbol(_LEFT) % (1 << KIND_SHIFT), "the number of problems")
        table_bytes = code.value(symbol(_LEFT) * 4)
        code.emit("s_mov_b32", _RECORD_BYTES, arguments.size - HEADER_BYTES)
        code.emit("s_cmp_eq_u32", KIND, int(RecordKind.USER))
        code.emit("s_cselect_b32", _RECORD_BYTES, records.USER_RECORD_BYTES, _RECORD_BYTES)
        code.emit("s_add_u32", _RECORDS[0], arguments["m"], code.compute("s_cselect_b32", 0, table_bytes))
        code.emit("s_addc_u32", _RECORDS[1], arguments["n"], 0)
        return *code.finish(), memory.set_format(_RECORDS, self.target.arch)

    def _count_tiles(self) -> Instructions:
        code, wave_size = Code(), self.target.wave_size
        code.assign(_RECORDS[2], code.scalar("s_min_u32", _LEFT, wave_size) * symbol(_RECORD_BYTES))
        offset = code.vector(memory.lane(wave_size) * symbol(_RECORD_BYTES))
        sizes = {name: Temporary("v") for name in ("m", "n", "batch")}
        for name, size in sizes.items():
            code.emit("buffer_load_dword", size, offset, _RECORDS, 0, mods=memory.offen(USER_OFFSETS[name]))
        down, across = map(tiles_in, (sizes["m"], sizes["n"]), self.tuning.tile)
        code.assign(_TILES_BY_LANE, down * across * symbol(sizes["batch"], SIZE_LIMIT))
        code.assign(_LANE, 0)
        return code.finish()
