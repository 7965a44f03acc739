"""What `batch_invariant` asks of selection, so that a row's bits depend on no other row, nor on their number.

Kernels add along K in different orders, so one kernel must serve every M, N and batch.
"""

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.keys import ANY
from subtile.contract.operations.scales import SCALES
from subtile.contract.problem_type import ProblemType
from subtile.contract.solution import Solution
from subtile.runtime.cost import CostModel, Floats
from subtile.target import ELEMENTS

VARIES = "batch_invariant rules out Stream-K, `stagger` and `source`, whose sums may depend on the rows"
_TYPICAL_SIZES = [(4096, 16), (16, 4096), (4096, 256), (256, 4096), (4096, 4096)]
_TYPICAL_K = 4096


class TooLarge(Unsupported):
    """A problem breaks a limit of the kernel that smaller ones get, so no other may take it."""


def is_invariant(solution: Solution) -> bool:
    return not (solution.tuning.stream_k or solution.tuning.is_staggered or solution.own.source)


def typical_microseconds(model: CostModel) -> Floats:
    """Give each kernel's geometric mean over decoding and prefill, with the tokens as M and as N."""
    times: Floats = np.exp(np.log([model.microseconds(*size, _TYPICAL_K) for size in _TYPICAL_SIZES]).mean(0))
    return times


def widest_scales_first(kind: ProblemType) -> list[ProblemType]:
    """List the types whose kernels to try, since one row's own scale passes for a scalar, or for alpha."""
    scale, falling = kind.epilogue.scale, [ANY, *reversed(SCALES), "none"]
    has_scales = all(ELEMENTS[x].bits == 8 and not ELEMENTS[x].is_mx for x in (kind.a, kind.b))
    if scale not in falling or (scale == "none" and not has_scales):
        return [kind]
    return [kind.with_keys(scale=each) for each in falling[: falling.index(scale) + 1]]
