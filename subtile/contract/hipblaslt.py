"""What hipBLASLt asks of a kernel beyond what its spec says, and which kernels it could ask."""

from subtile.contract.formats import scale_arrays
from subtile.contract.solution import ANY, Solution


def is_the_same_for_hipblaslt(solution: Solution) -> bool:
    """Whether it needs none of the additions below."""
    return solution.split_k == 1 and {solution.bias, solution.activation} <= {"none", ANY}


def hipblaslt_could_launch(solution: Solution) -> bool:
    """Such a kernel reads its activation and bias type from its arguments, and can split K in one launch.

    The export decides what it really carries, and carries no kernel that this leaves out.
    """
    has_own_result = bool({"epilogue", "operation"} & dict(solution.fragments).keys())
    is_foreign = solution.gate or solution.residual or solution.scale == ANY or solution.bias_axis == "n"
    # Few tiled kernels have hipBLASLt's swizzled order, so none is made larger for it.
    is_tiled = solution.tiled_a or solution.tiled_b
    has_own_inputs = any(scale_arrays(solution)) or (is_tiled and not is_the_same_for_hipblaslt(solution))
    is_foreign |= solution.column_scale or solution.grouped == "experts"
    # hipBLASLt has one synchronizer and one workspace, which partial sums cannot share.
    has_parts = solution.split_k > 1 or solution.stream_k
    lacks_a_protocol = has_parts and (solution.amax or solution.bias_gradient == "d")
    return not (has_own_result or is_foreign or has_own_inputs or lacks_a_protocol)
