"""Names for a kernel's registers, and the rule that two things never share one at the same time.

A kernel runs in phases, one after another. A region that lives in some phases is free in the others:

    registers = RegisterMap("v")
    registers.take("fragments", 32, MAIN_LOOP)     # v0 to v31
    registers.take("values", 16, EPILOGUE)         # v0 to v15
    registers.take("accum", 64, ALWAYS)            # v32 to v95
"""

from typing import NamedTuple

from subtile.base.rounding import round_up

MAIN_LOOP, TAIL_LOOP, EPILOGUE = 1, 2, 4  # the prologue belongs to the main loop, which it starts
UNALIGNED_LOOP = 8  # which runs instead of the main loop
PHASES = MAIN_LOOP, UNALIGNED_LOOP, TAIL_LOOP, EPILOGUE
PIPELINED = MAIN_LOOP | UNALIGNED_LOOP
LOOPS = PIPELINED | TAIL_LOOP
ALWAYS = LOOPS | EPILOGUE


class RegisterOverlap(AssertionError):
    """A mistake of the generator's, and never of a spec's."""


class Region(NamedTuple):
    name: str
    file: str  # "v", "a" or "s"
    first: int
    length: int
    phases: int

    @property
    def end(self) -> int:
        return self.first + self.length


class RegisterMap:
    """The regions of one register file."""

    def __init__(self, file: str) -> None:
        self.file, self.regions = file, list[Region]()
        self._used = dict.fromkeys(PHASES, 0)  # a bit for each register

    def copy(self) -> "RegisterMap":
        other = RegisterMap(self.file)
        other.regions, other._used = self.regions.copy(), self._used.copy()
        return other

    def end(self, phases: int = ALWAYS, alignment: int = 2) -> int:
        """Find the first aligned register above all that these phases use."""
        return round_up(self._mask(phases).bit_length(), alignment)

    def take(self, name: str, length: int, phases: int, alignment: int = 2) -> int:
        """Place a new region above all others of its phases, and give its first register."""
        return self.place(name, self.end(phases, alignment), length, phases)

    def gap(self, length: int, phases: int, alignment: int = 1) -> int:
        used, wanted, first = self._mask(phases), (1 << length) - 1, 0
        while used >> first & wanted:
            first += alignment
        return first

    def place(self, name: str, first: int, length: int, phases: int) -> int:
        if not length:
            return first
        region, wanted = Region(name, self.file, first, length, phases), ((1 << length) - 1) << first
        for phase, used in self._used.items():
            if phase & phases:
                if used & wanted:
                    raise RegisterOverlap(f"{region} overlaps {self._rival(region)}")
                self._used[phase] = used | wanted
        self.regions.append(region)
        return first

    def _mask(self, phases: int) -> int:
        mask = 0
        for phase, used in self._used.items():
            if phase & phases:
                mask |= used
        return mask

    def _rival(self, region: Region) -> Region:
        return next(
            other
            for other in self.regions
            if other.phases & region.phases and other.first < region.end and region.first < other.end
        )
