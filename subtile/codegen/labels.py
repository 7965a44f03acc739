"""Labels belong to the piece of code that defines them, so a piece can stand in a kernel twice."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from subtile.isa import Instruction, Item, Label, Register, Trait, op

Items = tuple[Item, ...]


def scoped(suffix: str, items: Iterable[Item]) -> Items:
    """Rename the items' own labels. Branches to other code's labels stay."""
    items = tuple(items)
    names = {item: Label(f"{item.name}_{suffix}") for item in items if type(item) is Label}
    return tuple(_renamed(item, names) for item in items) if names else items


def _renamed(item: Item, names: dict[Label, Label]) -> Item:
    if type(item) is Label:
        return names[item]
    if type(item) is Instruction and item.traits & Trait.BRANCH and item.operands:
        target = item.operands[0]
        if type(target) is Label and target in names:
            return op[item.mnemonic](names[target], note=item.text.partition("// ")[2])
    return item


class LabelScopes:
    """Gives a fragment labels of its own if a kernel already has its names."""

    def __init__(self) -> None:
        self._taken: set[Label] = set()
        self._repeats = count(2)

    def place(self, items: Sequence[Item]) -> Sequence[Item]:
        if Label not in map(type, items):  # as in nearly all long pieces
            return items
        own = {item for item in items if type(item) is Label}
        if not self._taken.isdisjoint(own):
            return scoped(str(next(self._repeats)), items)
        self._taken |= own
        return items


def skipped_if(
    test: Iterable[Instruction], scc: int, name: str, body: Iterable[Item], note: str = ""
) -> Items:
    """Branch over the body if the test leaves this value in SCC."""
    end = Label(name)
    return (*test, op[f"s_cbranch_scc{scc}"](end, note=note), *body, end)


def case_label(name: str, values: tuple[int, ...]) -> Label:
    return Label(f"{name}_{values[0]}")


def switch(
    name: str, register: Register, cases: Mapping[tuple[int, ...], Iterable[Item]], otherwise: Iterable[Item]
) -> Items:
    """Run the body of the case that has the register's value. The first case takes the fewest branches."""
    end, tests, bodies = Label(f"{name}_done"), list[Item](), list[Item]()
    for values, body in cases.items():
        label = case_label(name, values)
        for value in values:
            tests += op.s_cmp_eq_u32(register, value), op.s_cbranch_scc1(label)
        bodies[:0] = op.s_branch(end), label, *scoped(str(values[0]), body)
    return *tests, *otherwise, *bodies, end
