"""The passes that turn rendered instructions into code that a target can safely run, in their order.

Each works block by block from an entry state to an exit state, and remembers its results. The kernels of a
sweep share most of their blocks, so most of the work is done once.
"""

from collections.abc import Callable, Sequence

from subtile.codegen.passes.checks import check_blocks
from subtile.codegen.passes.far_branches import relay_far_branches
from subtile.codegen.passes.flow import split_blocks
from subtile.codegen.passes.guards import insert_guards
from subtile.codegen.passes.hazards import insert_nops
from subtile.codegen.passes.lowering import lower
from subtile.codegen.passes.waits import FullWait, full_waits, insert_waits
from subtile.isa import Item
from subtile.target import Target

__all__ = ["FullWait", "finish"]


def finish(
    items: Sequence[Item],
    target: Target,
    declared: int,
    on_full_wait: Callable[[FullWait], object] | None = None,
) -> str:
    """Run the passes, and print the kernel. `declared` masks the registers that its descriptor has."""
    blocks = split_blocks(items)
    check_blocks(blocks, declared)
    blocks = insert_waits(lower(blocks, target.arch), target.arch)
    if on_full_wait:
        for wait in full_waits(blocks):
            on_full_wait(wait)
    blocks = insert_guards(insert_nops(blocks, target.arch), target.arch)
    return "".join(block.text for block in relay_far_branches(blocks, target.arch))
