"""An architecture: what a family of GPUs has in common, and all that the passes need to know of it."""

from dataclasses import dataclass
from typing import NamedTuple


class Counter(NamedTuple):
    """A count of a wave's unfinished memory operations, which a wait holds the wave for."""

    name: str
    most: int  # the largest count that a wait can name


@dataclass(frozen=True, eq=False, repr=False)
class Arch:
    """Each is one object that compares by identity, so it is a cheap part of any cache key."""

    name: str
    wave_size: int
    agprs: int  # accumulation registers that an instruction can name
    buffer_word: int  # the last word of a buffer descriptor, for untyped access with a range check
    counters: tuple[Counter, ...]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _named, (self.name,)


def _named(name: str) -> Arch:
    from subtile.target.gpus import ARCHS

    return ARCHS[name]
