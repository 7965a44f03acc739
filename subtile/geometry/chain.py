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
    """Tell whether the sums are the results, and one descriptor is all that places an operand's tile."""
    tuning, problem = solution.tuning, solution.problem
    if not (tuning.stream_k and pipeline and pipeline.copy and pipeline.copy.memory_offsets):
        return False
    has_work = problem.epilogue.keys_in_use or solution.fragments or tuning.waves_k > 1
    has_work = (
        has_work
        or mma.result.splits_k_over_lanes
        or mma.atom.accumulator != working_type(ELEMENTS[problem.d])
    )
    has_more_state = tuning.stagger or problem.pointer_array or any(x.direct or x.scales for x in operands)
    return mma.atom.on_matrix_unit and not (has_work or has_more_state)
