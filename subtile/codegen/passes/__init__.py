"""The passes that turn rendered instructions into code that is safe to run, in the order that they run.

Each works block by block from an entry state to an exit state, and remembers its results. The kernels of a
sweep share most of their blocks, so most of the work is done once.
"""

from collections.abc import Sequence

from subtile.codegen.passes.checks import check_blocks
from subtile.codegen.passes.far_branches import relay_far_branches
from subtile.codegen.passes.flow import run_to_fixed_point, split_blocks
from subtile.codegen.passes.hazards import NO_HAZARDS, insert_nops, join_hazards
from subtile.codegen.passes.waits import NOTHING_PENDING, insert_waits, join_pending
from subtile.isa import Item
from subtile.target import Target


def finish(items: Sequence[Item], target: Target, declared: int) -> str:
    """The kernel's text. `declared` is the mask of the registers that its descriptor asks for."""
    blocks = split_blocks(items)
    check_blocks(blocks, declared)
    blocks = run_to_fixed_point(blocks, NOTHING_PENDING, join_pending, insert_waits, target.name)
    blocks = run_to_fixed_point(blocks, NO_HAZARDS, join_hazards, insert_nops, target.name)
    return "".join(block.text for block in relay_far_branches(blocks))
