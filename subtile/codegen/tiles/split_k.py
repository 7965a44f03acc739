"""Split-K: several workgroups each sum a part of a tile's K, and a second kernel adds the parts."""

from functools import cached_property

from subtile.codegen import scalars
from subtile.codegen.code import Code
from subtile.codegen.labels import Items
from subtile.codegen.scalars import DESCRIPTOR
from subtile.codegen.sizes import tiles_in
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles import order
from subtile.codegen.tiles.one_tile import OneTile
from subtile.codegen.tiles.partial_sums import DEVICE_SCOPE, PartialSums
from subtile.contract.kernel import Resources
from subtile.geometry.register_map import Region
from subtile.isa import Label, op


class SplitK(OneTile):
    scope, runs_epilogue = "", False

    @cached_property
    def partial_sums(self) -> PartialSums:
        parts = self.tuning.split_k
        return PartialSums(
            self.arguments["workspace"],
            symbol(scalars.OUTPUT_TILE) * parts,
            parts - 1,
            parts,
            self.info.workspace_per_tile // parts,
            self.info.resources.threads,
            self.context,
            self.planned.epilogue.parts,
            scope=self.scope,
        )

    def find_work(self) -> Items:
        code, parts, tile_k = Code(), self.tuning.split_k, self.tuning.tile[2]
        self.find_k_end(code)
        share = tiles_in(scalars.K_END, tile_k)
        share = (share + parts - 1) // parts
        code.assign(scalars.K_TILE, symbol(scalars.SPLIT_PART) * share, "this part's first tile of K")
        first = symbol(scalars.K_TILE) * tile_k
        end = code.compute("s_min_u32", scalars.K_END, first + share * tile_k)
        code.emit("s_max_u32", scalars.K_END, end, first, note="a part may be empty")
        return (*order.find_tile(self.tiles, parts, self.target.instruction_set), *code.finish())


class Reducer(SplitK):
    has_accumulators, runs_epilogue = False, True

    @property
    def resources(self) -> Resources:
        vgprs, lds_bytes = self.partial_sums.reducer_registers, self.context.vectors.lds_bytes
        return self.info.resources._replace(vgprs=vgprs, agprs=0, lds_bytes=lds_bytes)

    def find_work(self) -> Items:
        return self.find_own_tile()

    def complete_sums(self) -> Items:
        return self.partial_sums.add_up()


class SplitKEitherWay(SplitK):
    """Split-K in one launch: with `arrivals`, waves count themselves, and the last acts as the reducer.

    A wave adds only what the same wave of each part stored, so none waits for another.
    """

    scope, runs_epilogue = DEVICE_SCOPE, True

    @cached_property
    def as_reducer(self) -> Reducer:
        reducer = Reducer(self.planned, self.info, self.arguments, self.context)
        reducer.partial_sums = self.partial_sums._replace(registers=self.resources.vgprs)
        return reducer

    @property
    def regions(self) -> list[Region]:
        return self.as_reducer.partial_sums.further_regions

    def sort_pointers(self) -> Items:
        d, workspace, spare = self.arguments["d"], self.arguments["workspace"], DESCRIPTOR.part(2, 2)
        return (
            *self._test_arrivals(),
            op.s_cselect_b64(spare, workspace, d),
            op.s_cselect_b64(workspace, d, workspace),
            op.s_mov_b64(d, spare),
        )

    def unless_counting(self, done: Label) -> Items:
        return *self._test_arrivals(), op.s_cbranch_scc0(done)

    def arrive(self, done: Label) -> Items:
        counters = self.arguments.fetch("arrivals", DESCRIPTOR.part(0, 2))
        return counters, *self.partial_sums.arrive(symbol(scalars.OUTPUT_TILE), done)

    def _test_arrivals(self) -> Items:
        arrivals = DESCRIPTOR.part(0, 2)
        return self.arguments.fetch("arrivals", arrivals), op.s_cmp_lg_u64(arrivals, 0)
