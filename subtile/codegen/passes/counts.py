"""How an architecture spells a wait for its counters, in both directions."""

import re

from subtile.isa import Instruction, Trait, op
from subtile.target import Arch

Counts = dict[int, int]  # a counter's place in `Arch.counters` -> how many operations may stay unfinished

_FIELD = re.compile(r"(vm|lgkm)cnt\((\d+)\)")
_FIELD_TRAITS = {"vm": Trait.LOAD, "lgkm": Trait.DS | Trait.SMEM}


def spell_wait(counts: Counts, arch: Arch, note: str) -> list[Instruction]:
    by_name = {arch.counters[place].name: counts[place] for place in sorted(counts)}
    waits = []
    if arch.joint_wait and by_name.keys() >= set(arch.joint_wait[1:]):
        mnemonic, high, low = arch.joint_wait
        waits.append(op[mnemonic](hex(by_name.pop(high) << 8 | by_name.pop(low)), note=note))
    fields = []
    for counter in arch.counters:
        if counter.name in by_name and counter.wait == "s_waitcnt":
            fields.append(f"{counter.name}({by_name[counter.name]})")
        elif counter.name in by_name:
            register = ["null"] * counter.wait.startswith("s_waitcnt_")  # which these add to the count
            waits.append(op[counter.wait](*register, by_name[counter.name], note=note))
    return [*waits, op.s_waitcnt(mods=" ".join(fields), note=note)] if fields else waits


def written_counts(wait: Instruction, arch: Arch) -> Counts:
    """Read the counts of a written wait. `s_waitcnt`'s fields stand for the counters with their job."""
    counters = list(enumerate(arch.counters))
    if wait.mnemonic == "s_waitcnt":
        return {
            place: min(int(count), counter.most)
            for field, count in _FIELD.findall(wait.modifiers)
            for place, counter in counters
            if counter.counts & _FIELD_TRAITS[field]
        }
    count = wait.operands[-1]
    if not isinstance(count, int):
        return {}
    if arch.joint_wait and wait.mnemonic == arch.joint_wait[0]:
        both = dict(zip(arch.joint_wait[1:], divmod(count, 256), strict=True))
        return {place: both[counter.name] for place, counter in counters if counter.name in both}
    return {place: count for place, counter in counters if counter.wait == wait.mnemonic}
