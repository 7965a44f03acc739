"""Lets a branch go further than the 128 KiB that its offset reaches.

Long code is cut into stretches of under half that. A branch to a stretch that is not next to its own hops
from cut to cut, over *islands* of plain branches that the code itself jumps across. This runs last: an added
branch only lengthens the distances that waits and nops were counted for.
"""

from subtile.codegen.passes.flow import Block
from subtile.isa import Instruction, Item, Label, Trait, op
from subtile.target import Arch

BRANCH_REACH = 128 << 10
STRETCH_BYTES = 56 << 10  # two of these and their islands are within reach
LONGEST_INSTRUCTION = 16  # a matrix instruction with scales


def relay_far_branches(blocks: list[Block], arch: Arch) -> list[Block]:
    if sum(len(block.items) for block in blocks) * LONGEST_INSTRUCTION < BRANCH_REACH:
        return blocks
    stretches = _stretches([item for block in blocks for item in block.items], arch.instruction_bytes)
    home = {
        item: number for number, items in enumerate(stretches) for item in items if isinstance(item, Label)
    }
    islands: list[dict[Label, Label]] = [{} for _ in stretches]  # island n follows stretch n

    def towards(label: Label, start: int) -> Label:
        """Find the target for a branch in stretch `start`, or in the island that leads into it."""
        if abs(home[label] - start) <= 1:
            return label
        island, following = (start, start + 1) if home[label] > start else (start - 1, start - 1)
        relay = Label(f"{label.name}_via_{island}")
        islands[island][relay] = towards(label, following)
        return relay

    for number, items in enumerate(stretches):
        for position, item in enumerate(items):
            if isinstance(item, Instruction) and item.traits & Trait.BRANCH:
                label = item.operands[0]
                assert isinstance(label, Label)
                items[position] = op[item.mnemonic](towards(label, number))
    for number, island in enumerate(islands):
        if island:
            past = Label(f"past_island_{number}")
            hops = [item for relay, onward in island.items() for item in (relay, op.s_branch(onward))]
            stretches[number] += (op.s_branch(past), *hops, past)
    return [Block(tuple(items)) for items in stretches]


def _stretches(items: list[Item], usual_limit: int) -> list[list[Item]]:
    stretches: list[list[Item]] = [[]]
    size = 0
    for item in items:
        if isinstance(item, Instruction):
            size += LONGEST_INSTRUCTION if item.traits & Trait.CHOSEN_FORMATS else usual_limit
            if size > STRETCH_BYTES:
                stretches.append([])
                size = 0
        stretches[-1].append(item)
    return stretches
