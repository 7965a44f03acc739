"""Gathers a loop's LDS reads into clusters, where its registers lie in several banks.

A read and a multiply seldom write the same bank, so each read by itself would cost two switches.
A short cluster issues while one multiply runs. Loops with scales wait for memory anyway, and take long ones.
"""

from collections.abc import Sequence

from subtile.codegen.mainloop.multiply import TileProduct
from subtile.geometry import Plan
from subtile.isa import Instruction, Item, Trait
from subtile.isa.registers import ALL_LDS
from subtile.target.arch import BANK

SHORT, LONG = 4, 16  # reads, beside any of a single register


def cluster_length(planned: Plan) -> int:
    """Choose how many reads go together, or 0 to leave them as they are timed."""
    if planned.spill + planned.output.all_accumulators - planned.agprs <= BANK:
        return 0
    return LONG if planned.mma.atom.takes_scales else SHORT


def in_clusters(items: Sequence[Item | TileProduct], length: int) -> list[Item | TileProduct]:
    """Move each read up to the one before it, unless its registers or LDS are in use between the two."""
    ordered: list[Item | TileProduct] = []
    end, reads, in_use = 0, 0, -1  # of the latest cluster, and what has been touched since
    for item in items:
        if isinstance(item, Instruction) and item.traits & Trait.DS and item.writes:
            counts = item.writes.bit_count() > 1
            if reads + counts > length or (item.touches | ALL_LDS) & in_use:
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
