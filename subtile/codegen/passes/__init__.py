"""The passes that turn rendered instructions into code that a target can safely run, in their order.

Each works block by block from an entry state to an exit state, and remembers its results. The kernels of a
sweep share most of their blocks, so most of the work is done once.
"""

from collections.abc import Callable, Sequence

from subtile.codegen.passes.checks import check_blocks
from subtile.codegen.passes.descriptors import pack_descriptors
from subtile.codegen.passes.far_branches import relay_far_branches
from subtile.codegen.passes.flow import split_blocks
from subtile.codegen.passes.guards import insert_guards
from subtile.codegen.passes.hazards import insert_nops
from subtile.codegen.passes.high_registers import switch_banks
from subtile.codegen.passes.lowering import lower
from subtile.codegen.passes.replays import wait_for_translations
from subtile.codegen.passes.waits import FullWait, full_waits, insert_waits
from subtile.isa import Item
from subtile.target import Target

__all__ = ["FullWait", "finish"]


def finish(
    items: Sequence[Item],
    target: Target,
    declared: int,
    on_full_wait: Callable[[FullWait], object] | None = None,
) -> tuple[str, ...]:
    """Run the passes, and print each block. `declared` masks the registers that the descriptor has."""
    blocks, arch = split_blocks(items), target.arch
    check_blocks(blocks, declared)
    blocks = insert_waits(pack_descriptors(lower(blocks, arch), arch), arch)
    if on_full_wait:
        for wait in full_waits(blocks):
            on_full_wait(wait)
    for rewrite in (insert_nops, insert_guards, switch_banks, wait_for_translations, relay_far_branches):
        blocks = rewrite(blocks, arch)
    return arch.entry, *[block.text for block in blocks]
