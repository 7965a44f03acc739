"""An architecture: what a family of GPUs has in common, and all that the passes need to know of it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from subtile.target.hazards import Hazards
from subtile.target.opcodes import expand, opcodes

BANK = 256  # the VGPRs that an instruction's field can name


class Counter(NamedTuple):
    """A count of a wave's unfinished memory operations. They finish in order, but for scalar loads."""

    name: str
    most: int  # the largest count that a wait can name
    counts: int  # the traits of its operations
    wait: str = "s_waitcnt"  # which names its counters. Any other opcode takes the count as an operand


class CacheBits(NamedTuple):
    """The cache modifiers of gfx942 and what they become, for each kind of access."""

    load: Mapping[str, str]
    store: Mapping[str, str]
    atomic: Mapping[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class Arch:
    """One architecture. It compares by identity, so it is a cheap part of any cache key."""

    name: str
    wave_size: int
    vgprs: int  # the size of each register file, as one wave can reach it
    agprs: int
    sgprs: int
    buffer_word: int  # the last word of a buffer descriptor, for untyped access with a range check

    # What it can run, and how it spells that.
    opcode_sets: frozenset[str]  # as the tables in `opcodes` name them
    lacks: str = ""  # a pattern for the opcodes of those sets that it does not have
    renames: str = ""  # lines of `portable names -> its own`
    cache_bits: CacheBits | None = None  # None if they are gfx942's
    instruction_bytes: int = 8  # at most, but for a matrix instruction with scales
    buffer_size_bit: int = 64  # where a buffer descriptor's size starts
    sdwa: bool = False
    loads_to_lds: bool = False
    constant_soffset: bool = True
    cmpx_writes_mask: bool = True  # besides EXEC
    release: str = ""  # the assembly of `fence_release`
    acquire: str = ""

    exact_sums: bool = True  # of float matrix instructions, wherever every partial sum fits
    flushed_inputs: tuple[str, ...] = ()  # types whose subnormals those instructions take as 0

    # What the passes must add.
    counters: tuple[Counter, ...] = ()
    joint_wait: tuple[str, str, str] | None = None  # an opcode for two counters, and their names
    hazards: Hazards = field(default_factory=Hazards)

    # How a kernel starts.
    entry: str = ""  # lines that come before all others, and that no pass sees
    workgroup_id: str = "s2"  # where the hardware puts it
    workgroup_yz: str | None = None  # y | z << 16, where hipBLASLt launches a grid of three dimensions
    preloads_arguments: bool = False
    instruction_prefetch: int = 0  # the most lines of 128 bytes that a descriptor can ask for
    descriptor: Callable[[int, int], dict[str, int]] = lambda vgprs, agprs: {}  # its own directives

    @cached_property
    def own_names(self) -> dict[str, str]:
        """The architecture's names by portable name, where the two differ."""
        rows = [line.split("->") for line in self.renames.splitlines() if line]
        return {
            old: new for left, right in rows for old, new in zip(expand(left), expand(right), strict=True)
        }

    @cached_property
    def _passes(self) -> dict[str, int]:
        """The passes of every opcode that it has, under both names."""
        found = {
            name: opcode.sets[key]
            for name, opcode in opcodes().items()
            for key in opcode.sets
            if key in self.opcode_sets and not re.fullmatch(self.lacks, name)
        }
        return found | {new: found[old] for old, new in self.own_names.items() if old in found}

    @property
    def has_banks(self) -> bool:
        """Say whether it has more VGPRs than an instruction can name."""
        return self.vgprs > BANK

    def has(self, mnemonic: str) -> bool:
        return mnemonic in self._passes

    def passes(self, mnemonic: str) -> int:
        """Count a matrix instruction's passes of four cycles. For f8f6f4, with inputs under 8 bits."""
        return self._passes[mnemonic]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _named, (self.name,)


def _named(name: str) -> Arch:
    from subtile.target.gpus import ARCHS

    return ARCHS[name]
