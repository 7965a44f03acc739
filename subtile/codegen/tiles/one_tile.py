"""The plainest schedule, and the base of the others: a workgroup computes one whole tile, and ends."""

from subtile.codegen import scalars
from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code
from subtile.codegen.epilogue.context import EpilogueContext
from subtile.codegen.epilogue.staging import Staging
from subtile.codegen.labels import Items
from subtile.codegen.tiles import order
from subtile.contract.kernel import KernelInfo, Resources
from subtile.contract.tile_order import order_of
from subtile.geometry import Plan
from subtile.geometry.register_map import Region
from subtile.isa import Label, op, v


class OneTile:
    has_accumulators = runs_epilogue = True

    def __init__(
        self, planned: Plan, info: KernelInfo, arguments: Arguments, context: EpilogueContext
    ) -> None:
        self.planned, self.info, self.arguments, self.context = planned, info, arguments, context
        self.target, self.tuning = planned.target, planned.solution.tuning
        early = planned.prefetched
        self.vectors = Staging(context, arguments, early and v(early.first, early.length))

    @property
    def tiles(self) -> order.Tiles:
        m, n, batch = (self.arguments[name] for name in ("m", "n", "batch"))
        return order.Tiles(m, n, batch, self.tuning.tile[:2], order_of(self.planned.solution))

    @property
    def resources(self) -> Resources:
        return self.info.resources

    @property
    def regions(self) -> list[Region]:
        """The registers that it uses beyond the plan's, for listings."""
        return [*self.vectors.regions]

    def find_work(self) -> Items:
        """Set BATCH, each operand's first row and rows, K_TILE and K_END."""
        return *self.find_own_tile(), *self.take_all_of_k()

    def unless_complete(self, label: Label) -> Items:
        """Branch if the accumulators lack what `complete_sums` adds."""
        return ()

    def complete_sums(self) -> Items:
        """Add to a subtile what other workgroups have summed of it."""
        return ()

    def leave(self) -> Items:
        """End a tile, after its last store."""
        return (op.s_endpgm(),)

    def find_own_tile(self) -> Items:
        return order.find_tile(self.tiles, 1, self.target.instruction_set)

    def take_all_of_k(self) -> Items:
        code = Code()
        self.find_k_end(code)
        code.assign(scalars.K_TILE, 0)
        return code.finish()

    def find_k_end(self, code: Code) -> None:
        self.context.arithmetic.test_not_zero(code, self.arguments["alpha"])
        k = self.arguments["k"]
        code.emit("s_cselect_b32", scalars.K_END, k, 0, note="with alpha = 0, A and B are never read")
