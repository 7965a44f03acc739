"""Split-K: a fixed number of workgroups for each output tile."""

from subtile.contract.abi import abi_of
from subtile.contract.arguments import Argument, Source, Use, argument
from subtile.contract.schedules.one_tile import TileSchedule
from subtile.contract.solution import Solution
from subtile.contract.unit import KernelUnit


class SplitK(TileSchedule):
    """Each tile's K is cut into parts, whose sums a second kernel adds."""

    name = key = "split_k"
    prefetches_vectors = False  # since few parts, or none, run the epilogue
    last_arguments: tuple[Argument, ...] = (argument("workspace", "pointer", Source.LAUNCH),)
    followers = (KernelUnit("reducer", "_reduce", "tiles"),)

    def takes(self, solution: Solution) -> bool:
        return solution.tuning.split_k > 1

    def copies_of_sums(self, solution: Solution) -> int:
        return solution.tuning.split_k


class SplitKEitherWay(SplitK):
    """The first kernel can also add the parts itself, as hipBLASLt needs: it launches no reducer of ours.

    It does so if `arrivals` is not null. As hipBLASLt packs them, `d` is then the workspace and `workspace`
    is D. `arrivals` has a u32 for each wave of each tile, which must be 0 and is left so.
    """

    name = "split_k_either_way"
    adds_parts = True
    last_arguments = (
        *SplitK.last_arguments,
        argument("arrivals", "pointer", Source.OPTIONAL, use=Use.NEVER),
        argument("arrivals_mode", "u32", Source.CONSTANT),
    )

    def takes(self, solution: Solution) -> bool:
        return solution.tuning.split_k > 1 and abi_of(solution).splits_k_in_one_launch
