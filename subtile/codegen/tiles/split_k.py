"""Split-K: several workgroups each sum a part of a tile's K, and a second kernel adds the parts."""

from functools import cached_property

from subtile.codegen import scalars
from subtile.codegen.code import Code
from subtile.codegen.labels import Items
from subtile.codegen.symbolic import symbol
from subtile.codegen.tiles import order
from subtile.codegen.tiles.one_tile import OneTile
from subtile.codegen.tiles.partial_sums import PartialSums
from subtile.contract.kernel import SIZE_LIMIT, Resources


class SplitK(OneTile):
    @cached_property
    def partial_sums(self) -> PartialSums:
        return PartialSums(
            self.arguments["workspace"],
            self.planned.solution.split_k,
            self.info.workspace_per_tile,
            self.info.resources.threads,
            self.frame,
            self.planned.epilogue.end,
        )

    def find_work(self) -> Items:
        code, parts, tile_k = Code(), self.planned.solution.split_k, self.planned.solution.tile[2]
        self.find_k_end(code)
        share = (symbol(scalars.K_END, SIZE_LIMIT) + tile_k - 1) // tile_k
        share = (share + parts - 1) // parts
        code.assign(scalars.K_TILE, symbol(scalars.SPLIT_PART) * share, "this part's first tile of K")
        first = symbol(scalars.K_TILE) * tile_k
        end = code.compute("s_min_u32", scalars.K_END, first + share * tile_k)
        code.emit("s_max_u32", scalars.K_END, end, first, note="a part may be empty")
        return (*order.find_tile(self.tiles, parts, self.planned.target.xcds), *code.finish())


class Reducer(SplitK):
    has_accumulators = False

    @property
    def resources(self) -> Resources:
        return self.info.resources._replace(vgprs=self.partial_sums.reducer_registers, agprs=0, lds_bytes=0)

    def find_work(self) -> Items:
        return self.find_own_tile()

    def complete_sums(self) -> Items:
        return self.partial_sums.add_up()
