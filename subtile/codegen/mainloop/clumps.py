"""Gathers a loop's LDS reads into clumps, where its registers lie in several banks.

A read and a multiply seldom write the same bank, so each read by itself would cost two switches.
"""

from collections.abc import Sequence

from subtile.codegen.mainloop.multiply import TileProduct
from subtile.isa import Instruction, Item, Trait
from subtile.isa.registers import ALL_LDS

MOST_READS = 16  # in a clump, beside any of a single register


def in_clumps(items: Sequence[Item | TileProduct]) -> list[Item | TileProduct]:
    """Move each read up to the one before it, unless its registers or LDS are in use between the two."""
    ordered: list[Item | TileProduct] = []
    end, reads, in_use = 0, 0, -1  # of the latest clump, and what has been touched since
    for item in items:
        if isinstance(item, Instruction) and item.traits & Trait.DS and item.writes:
            counts = item.writes.bit_count() > 1
            if reads + counts > MOST_READS or (item.touches | ALL_LDS) & in_use:
                end, reads, in_use = len(ordered), 0, 0
            ordered.insert(end, item)
            end, reads = end + 1, reads + counts
            continue
        ordered.append(item)
        if isinstance(item, TileProduct):
            in_use |= item.left.mask | item.right.mask
        elif isinstance(item, Instruction):
            in_use |= item.touches | (ALL_LDS if item.traits & Trait.DS else 0)
    return ordered
