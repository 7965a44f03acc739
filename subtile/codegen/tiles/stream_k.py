"""Stream-K: a workgroup takes whole tiles in turn, and then its run of the iterations of the shared tiles.

A run may start or end within a tile. Each wave then stores its part and counts itself, and the last to arrive
adds them all. No wave waits for another, so nothing depends on which workgroups are running.
"""

from functools import cache, cached_property

from subtile.codegen import scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.scalars import BETWEEN_TILES, DESCRIPTOR, K_END, K_TILE, SCHEDULE, WORKGROUP_ID
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles.division import Divisor
from subtile.codegen.tiles.one_tile import OneTile
from subtile.codegen.tiles.order import Tiles
from subtile.codegen.tiles.partial_sums import DEVICE_SCOPE, PartialSums
from subtile.geometry.register_map import Region
from subtile.isa import Comment, Instruction, Label, Register, op

NEXT = Label("next_tile")
USUAL_PARTS = 8

# ITER counts K iterations through all shared tiles. Until the run starts, it is the workgroup id.
NEXT_WHOLE, ITER, RUN_END, OTHER_PARTS = SCHEDULE
_NOT_STARTED = -1  # in RUN_END
_KEPT = -1  # in SPLIT_PART: it is the first, and may stay in the accumulators
_WORKGROUPS, _SHARERS, _SHARED, _WHOLE, _ITERS, _RUN, _TILE, _END_ITER, _FIRST_SLOT = BETWEEN_TILES.part(0, 9)


def count_whole_tiles(code: Code, tiles: Tiles, sharing: Register, whole: Register) -> None:
    """Count the tiles that are not shared, and turn the argument `sharing` into the count of the others."""
    down, across = map(tiles_in, (tiles.m, tiles.n), tiles.shape)
    code.emit("s_and_b32", sharing, sharing, 0xFFFF)
    code.assign(whole, down * across * symbol(tiles.batch), "all tiles")
    code.emit("s_min_u32", sharing, sharing, whole)
    code.emit("s_sub_u32", whole, whole, sharing, note="those that are not shared")


class StreamK(OneTile):
    @cached_property
    def partial_sums(self) -> PartialSums:
        return PartialSums(
            self.arguments["workspace"],
            symbol(scalars.OUTPUT_TILE),
            OTHER_PARTS,
            USUAL_PARTS,
            self.info.workspace_per_tile,
            self.info.resources.threads,
            self.context,
            self.planned.epilogue.parts,
            self.planned.spill,
            DEVICE_SCOPE,
        )

    @property
    def regions(self) -> list[Region]:
        return [*super().regions, *self.partial_sums.further_regions]

    def start(self) -> Instructions:
        return (
            op.s_mov_b32(NEXT_WHOLE, WORKGROUP_ID),
            op.s_mov_b32(ITER, WORKGROUP_ID),
            op.s_mov_b32(RUN_END, _NOT_STARTED),
        )

    def take_next(self, finished: Label) -> Items:
        """Set what `find_work` does elsewhere. OUTPUT_TILE is the first slot of the tile's parts."""
        shared, taken, tile_k = Label("shared_tile"), Label("taken"), self.tuning.tile[2]
        return (
            *self._count_tiles(),
            op.s_cmp_lt_u32(NEXT_WHOLE, _WHOLE),
            op.s_cbranch_scc0(shared),
            Comment("  // A whole tile"),
            op.s_mov_b32(WORKGROUP_ID, NEXT_WHOLE),
            op.s_add_u32(NEXT_WHOLE, NEXT_WHOLE, _WORKGROUPS),
            *(op.s_mov_b32(each, 0) for each in (K_TILE, OTHER_PARTS, _FIRST_SLOT)),
            op.s_branch(taken),
            shared,
            op.s_cmp_eq_u32(_SHARERS, 0),
            op.s_cbranch_scc1(finished),
            *_measure_runs(tile_k),
            *skipped_if([op.s_cmp_eq_u32(RUN_END, _NOT_STARTED)], 0, "run_started", _start_run(finished)),
            op.s_cmp_ge_u32(ITER, RUN_END),
            op.s_cbranch_scc1(finished),
            Comment("  // The part of a shared tile that lies in our run"),
            *_take_part(tile_k),
            *_find_slots(),
            taken,
            *self.find_own_tile(),
            op.s_mov_b32(scalars.OUTPUT_TILE, _FIRST_SLOT),
        )

    def find_work(self) -> Items:
        return ()

    def test_whole(self) -> Instruction:
        return op.s_cmp_eq_u32(OTHER_PARTS, 0, note="has this workgroup summed all of K?")

    def keep_if_last(self, kept: Label) -> Items:
        """Skip storing a first part that ends a run, if it arrives after the others as it usually does."""
        test = self._fetch_counters(), *self.partial_sums.test_last(symbol(scalars.OUTPUT_TILE))
        body = *test, op.s_cbranch_scc1(kept), op.s_mov_b32(scalars.SPLIT_PART, 0)
        return skipped_if([op.s_cmp_eq_u32(scalars.SPLIT_PART, _KEPT)], 0, "not_kept", body)

    def arrive(self) -> Items:
        return self._fetch_counters(), *self.partial_sums.arrive(symbol(scalars.OUTPUT_TILE), NEXT)

    def unless_complete(self, label: Label) -> Items:
        return self.test_whole(), op.s_cbranch_scc0(label)

    def complete_sums(self) -> Items:
        added = self.partial_sums.add_up(scalars.SPLIT_PART)
        return skipped_if([self.test_whole()], 1, "sums_complete", added)

    def leave(self) -> Items:
        return (op.s_branch(NEXT),)

    def _fetch_counters(self) -> Instruction:
        return self.arguments.fetch("arrivals", DESCRIPTOR.part(0, 2))

    def _count_tiles(self) -> Instructions:
        code = Code()
        wanted = {"workgroups": _WORKGROUPS, "sharing": _SHARED}
        code.emit("s_lshr_b32", _SHARERS, _SHARED, 16)
        self.find_k_end(code)
        count_whole_tiles(code, self.tiles, _SHARED, _WHOLE)
        return *(self.arguments.fetch(*each) for each in wanted.items()), *code.finish()


@cache
def _measure_runs(tile_k: int) -> Instructions:
    code = Code()
    iters = tiles_in(K_END, tile_k)
    code.emit("s_max_u32", _ITERS, iters, 1, note="of one tile; even an empty K needs its epilogue")
    sharers = Divisor.of(code, symbol(_SHARERS), "the shared iterations by the sharers")
    run, _ = sharers.divide(code, symbol(_SHARED) * symbol(_ITERS) + sharers.value - 1)
    code.assign(_RUN, run, "the length of each run")
    return code.finish()


@cache
def _start_run(finished: Label) -> Instructions:
    code = Code()
    code.assign(ITER, symbol(ITER) * symbol(_RUN))
    code.emit("s_min_u32", RUN_END, symbol(ITER) + symbol(_RUN), symbol(_SHARED) * symbol(_ITERS))
    return (
        op.s_add_u32(ITER, ITER, _SHARERS),
        op.s_sub_u32(ITER, ITER, _WORKGROUPS, note="our number among the sharers"),
        op.s_cbranch_scc1(finished, note="we are not one"),
        *code.finish(),
    )


@cache
def _take_part(tile_k: int) -> Instructions:
    code, iters = Code(), symbol(_ITERS)
    tile, first = Divisor.of(code, iters, "our place by those of a tile").divide(code, symbol(ITER))
    code.assign(_TILE, tile)
    code.assign(K_TILE, first)
    code.assign(WORKGROUP_ID, symbol(_WHOLE) + symbol(_TILE))
    code.emit("s_min_u32", _END_ITER, symbol(RUN_END) - symbol(_TILE) * iters, iters)
    code.emit("s_min_u32", K_END, K_END, symbol(_END_ITER) * tile_k)
    return code.finish()


@cache
def _find_slots() -> Instructions:
    """Find the tile's parts: those of the sharers from its first iteration's to its last's."""
    code, start = Code(), symbol(_TILE) * symbol(_ITERS)
    runs = Divisor.of(code, symbol(_RUN), "iterations by the length of a run")
    first = runs.divide(code, start)[0]
    code.assign(_FIRST_SLOT, first + symbol(_TILE))
    own, done = runs.divide(code, symbol(ITER))
    part = code.value(own - first)
    code.emit("s_cmp_eq_u32", done, 0, note="does our run start here?")
    code.emit("s_cselect_b32", scalars.SPLIT_PART, part, _KEPT)
    code.assign(OTHER_PARTS, runs.divide(code, start + symbol(_ITERS) - 1)[0] - first)
    code.assign(ITER, start + symbol(_END_ITER), "where we go on")
    return code.finish()
