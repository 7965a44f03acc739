"""Lets a template put a K iteration in an order of its own, which cannot change what it computes.

`take("load", 2)` gives the next two loads, after whatever they depend on that has not been given yet.
"""

from collections.abc import Callable, Sequence

from subtile.base.errors import SubtileError
from subtile.codegen.mainloop.multiply import LoopBody, Multiplier, TileProduct
from subtile.codegen.templating import Templates
from subtile.isa import Instruction, Item, Trait
from subtile.isa.registers import ALL_LDS

MULTIPLY = "multiply"
_TRAITS = {"load": Trait.VMEM, "lds_write": Trait.LDS_WRITE, "lds_read": Trait.DS, "barrier": Trait.BARRIER}


def reorder(templates: Templates, multiply: Multiplier, body: LoopBody, caller: Callable[..., str]) -> str:
    """Render a call block that takes the iteration's instructions. Those that it leaves come last."""
    iteration = _Remaining(body.items, multiply(body))
    taken = caller(iteration.take)
    return f"{taken}\n{templates.as_text(iteration.rest())}"


class _Remaining:
    def __init__(self, open_items: Sequence[Item | TileProduct], items: Sequence[Item]) -> None:
        pairs = zip(open_items, items, strict=True)
        self._left = [(_kind(before), each) for before, each in pairs if isinstance(each, Instruction)]

    def take(self, kind: str, count: int | None = None) -> list[Item]:
        if kind not in (kinds := (MULTIPLY, *_TRAITS)):
            raise SubtileError(f"`take` knows {', '.join(kinds)}, and not {kind!r}")
        if count is not None and (type(count) is not int or count < 0):
            raise SubtileError(f"`take` counts instructions, and {count!r} is no count")
        wanted = [at for at, (own, _) in enumerate(self._left) if own == kind][:count]
        taken = dict[int, Item]()
        for last in wanted:  # one by one, so that what each needs comes no earlier than it must
            taken |= {at: self._left[at][1] for at in self._needed_by(last, taken)}
        self._left = [each for at, each in enumerate(self._left) if at not in taken]
        return list(taken.values())

    def rest(self) -> list[Item]:
        return [each for _, each in self._left]

    def _needed_by(self, last: int, taken: dict[int, Item]) -> list[int]:
        """List an instruction and the earlier ones that must stay before it."""
        needed, reads, writes = list[int](), 0, 0
        for at in (at for at in range(last, -1, -1) if at not in taken):
            own_reads, own_writes = _effects(self._left[at][1])
            if at == last or own_writes & (reads | writes) or own_reads & writes:
                needed.append(at)
                reads, writes = reads | own_reads, writes | own_writes
        return needed[::-1]


def _kind(item: Item | TileProduct) -> str:
    if not isinstance(item, Instruction):
        return MULTIPLY
    return next((kind for kind, trait in _TRAITS.items() if item.traits & trait), "")


def _effects(instruction: Instruction) -> tuple[int, int]:
    """Find what orders an instruction. No LDS access passes a barrier, nor any user its registers' wait."""
    if instruction.traits & (Trait.BARRIER | Trait.AWAIT):
        return 0, instruction.reads | (ALL_LDS if instruction.reads & ALL_LDS else 0)
    return instruction.reads | instruction.pending & ALL_LDS, instruction.writes
