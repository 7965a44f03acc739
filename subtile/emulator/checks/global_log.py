"""A record of global accesses, fences and barriers, from which `coherence` finds races between workgroups."""

from typing import NamedTuple

from subtile.emulator.hardware import Array
from subtile.emulator.memory import Piece
from subtile.emulator.operation import Instruction


class Progress(NamedTuple):
    """How far a wave's memory instructions have got. Each field is a value of its `InFlight.clock`."""

    issued: int
    loads: int
    """Every vector load up to this one has completed."""
    stores: int
    scalar: int


class Logged(NamedTuple):
    """An access, a fence, or the arrival at a barrier, by some waves."""

    instruction: Instruction
    waves: Array
    """Their numbers in the launch."""
    progress: Progress
    piece: Piece | None = None
    size: int = 0
    items: Array | None = None
    """What a store wrote, as (wave, lane)."""


class Released(NamedTuple):
    """The waves of some workgroups leave a barrier."""

    workgroups: range
    """Their numbers in the order of dispatch."""


GlobalEvent = Logged | Released


class GlobalLog:
    def __init__(self) -> None:
        self.events: list[GlobalEvent] = []
        self.lanes = 0
        """A measure of the memory that `events` holds."""

    def add(self, event: Logged) -> None:
        self.events.append(event)
        self.lanes += event.piece.offsets.size + 64 if event.piece else 64

    def keep(self, events: list[GlobalEvent]) -> None:
        self.events = events
        pieces = (event.piece if isinstance(event, Logged) else None for event in events)
        self.lanes = sum(piece.offsets.size + 64 if piece else 64 for piece in pieces)
