"""The kernel that follows a GEMM whose operations reduce along rows or columns. It has the GEMM's tiles."""

from subtile.codegen import memory, scalars
from subtile.codegen.epilogue.reductions import JOINING_VGPRS, Reduction
from subtile.codegen.labels import Items
from subtile.codegen.tiles.one_tile import OneTile
from subtile.contract.kernel import Resources
from subtile.contract.signature import operations


class Reductions(OneTile):
    has_accumulators = runs_epilogue = False

    @property
    def resources(self) -> Resources:
        return self.info.resources._replace(vgprs=JOINING_VGPRS, agprs=0, lds_bytes=0)

    def join_parts(self) -> Items:
        reduced = (x for each in operations(self.info.solution) for x in each.parameters if x.reduction)
        joins = (
            Reduction(x, self.context, self.arguments).join_parts(self.resources.threads) for x in reduced
        )
        return memory.set_format(scalars.DESCRIPTOR, self.target.arch), *(x for each in joins for x in each)
