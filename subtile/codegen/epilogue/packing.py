"""Packed arithmetic: two like f32 instructions on neighbouring registers become one, with the same bits.

    v_mul_f32 v8, v2, v8          v_pk_mul_f32 v[8:9], v[2:3], v[8:9] op_sel_hi:[0,1]
    v_mul_f32 v9, v2, v9

So an operation is written for one value at a time, whatever the target.
"""

from collections.abc import Iterable
from copy import copy

from subtile.codegen.labels import Items
from subtile.isa import Instruction, Item, Register, Trait, op
from subtile.isa.instruction import Operand
from subtile.isa.registers import register
from subtile.target import Arch

_PACKED = {f"v_{name}_f32": f"v_pk_{name}_f32" for name in ("add", "mul", "fma")}
_INLINE = (0, "1.0", "-1.0")  # a packed instruction has no room for any other constant


def packed(arch: Arch, items: Iterable[Item]) -> Items:
    if not all(map(arch.has, _PACKED.values())):
        return tuple(items)
    merged: list[Item] = []
    for item in items:
        if merged and (both := _joined(merged[-1], item)):
            merged[-1] = both
        else:
            merged.append(item)
    return tuple(merged)


def _joined(low: Item, high: Item) -> Instruction | None:
    if not (isinstance(low, Instruction) and isinstance(high, Instruction)):
        return None
    if low.mnemonic != high.mnemonic or low.mnemonic not in _PACKED or low.writes & high.reads:
        return None
    if low.modifiers or high.modifiers or (low.traits | high.traits) & Trait.FROM_FRAGMENT:
        return None
    pairs = [pair for each in zip(low.operands, high.operands, strict=True) if (pair := _pair(*each))]
    if len(pairs) < len(low.operands) or not pairs[0][1]:
        return None
    operands, (_, *highs) = zip(*pairs, strict=True)
    mods = "" if all(highs) else f"op_sel_hi:[{','.join(map(str, highs))}]"
    both = copy(op[_PACKED[low.mnemonic]](*operands, mods=mods, note=low.note))
    both.reads = low.reads | high.reads  # and not the unused half of a pair
    return both


def _pair(low: Operand, high: Operand) -> tuple[Operand, int] | None:
    """Find the operand that holds both, and which of its halves `high` is.

    `low` must be the first half. Anything else needs `op_sel`, with which gfx950 has an erratum.
    """
    if not (isinstance(low, Register) and isinstance(high, Register)):
        return (low, 0) if low == high and low in _INLINE else None
    if low.index % 2 or low.file != high.file or high.index - low.index not in (0, 1):
        return None
    return register(low.file, low.index, 2), high.index - low.index
