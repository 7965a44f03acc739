"""Which kernels chain their tiles, as `codegen/tiles/chain.py` describes, and the registers that takes."""

from subtile.contract.solution import Solution
from subtile.geometry.mma import Mma
from subtile.geometry.operand import Operand
from subtile.geometry.pipeline import Pipeline
from subtile.target.elements import ELEMENTS, working_type

# The loop keeps all its VGPRs meanwhile, so the stores have their own.
STORED_AT_ONCE = 8  # the longest run
STORE_OFFSETS = 2
CHAIN_REGISTERS = STORED_AT_ONCE + STORE_OFFSETS


def can_chain(
    solution: Solution, mma: Mma, operands: tuple[Operand, Operand], pipeline: Pipeline | None
) -> bool:
    if not (solution.tuning.stream_k and pipeline and pipeline.copy and not pipeline.copy.by_descriptor):
        return False
    return mma.atom.on_matrix_unit and _sums_are_results(solution, mma) and _are_plain(solution, operands)


def _sums_are_results(solution: Solution, mma: Mma) -> bool:
    is_split = solution.tuning.waves_k > 1 or mma.result.splits_k_over_lanes
    converts = mma.atom.accumulator != working_type(ELEMENTS[solution.problem.d])
    return not (is_split or converts or solution.epilogue.keys_in_use or solution.fragments)


def _are_plain(solution: Solution, operands: tuple[Operand, Operand]) -> bool:
    """Tell whether one descriptor is all that places each operand's tile."""
    has_more_loads = any(each.direct or each.scales for each in operands)
    return not (has_more_loads or solution.tuning.is_staggered or solution.problem.pointer_array)
