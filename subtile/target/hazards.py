"""The kinds of rule in which an architecture states what its hardware does not wait for by itself."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple


class Link(Enum):
    """What a second instruction does, for a rule about a first one to apply."""

    READS = auto()  # a vector register that the first writes
    TOUCHES = auto()  # reads or writes one
    FOLLOWS = auto()  # anything
    READS_SCALAR = auto()  # that the first writes
    RUNS_UNDER_EXEC = auto()  # which the first writes
    OVERWRITES_DATA = auto()  # that the first stores
    OVERWRITES_SOURCE = auto()  # any vector register that the first reads
    OVERWRITES_C = auto()  # of the first, a matrix instruction
    MULTIPLIES = auto()  # the first's result, as A, B or a scale
    ACCUMULATES = auto()  # onto exactly the first's result, with the same opcode and passes
    OVERLAPS_C = auto()  # has some of the first's result in its C, in any other way


class WaitStates(NamedTuple):
    """A least count of instructions between two. `first` and `second` are traits; any one will do."""

    first: int
    second: int
    link: Link
    least: int | Mapping[int, int]  # for a matrix instruction, by its passes
    unless: int = 0  # traits that exempt the second


class AfterVectorWrite(NamedTuple):
    """The same after any VALU instruction, for counts of 1 and 2. So common a case is tracked apart."""

    second: int
    link: Link
    least: int


class Guard(NamedTuple):
    """A certain instruction must lie between the first's write of a register and the second's read of it."""

    first: int
    second: int
    registers: str  # "inputs" (a matrix instruction's A and B), "vector", "sgpr", "vcc" or "scalar" for both
    mnemonic: str
    field: int = 0  # the bits of its operand that must be 0
    lasts: int | None = None  # the hazard is over after so many vector instructions
    drained_by_memory: bool = False  # or after a buffer or scalar memory instruction
    once_read_by_valu: bool = False  # it arises only in aligned pairs that the VALU has read before


class Hazards(NamedTuple):
    wait_states: tuple[WaitStates, ...] = ()
    after_vector_write: tuple[AfterVectorWrite, ...] = ()
    replays: bool = False  # a run of memory instructions may run again after a page fault
    guards: tuple[Guard, ...] = ()
    no_overlap: tuple[str, ...] = ()  # opcodes whose result must not share a register with a source
    counted: int = 0  # if only instructions with these traits are wait states, so that `v_nop` must pad
    translation_wait: str = ""  # the opcode after which no earlier access is replayed, where any may be
