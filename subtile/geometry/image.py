"""The image of an operand's tile in LDS.

A tile is *lines* of bytes, as in memory: a line is a row if K is contiguous, and one K if it is not.
The image cuts the lines into panels of one width and stores panel after panel:

    address = panel * lines * width + swizzle(line * width + column % width)

Loads to LDS fill it in address order, so the swizzle is undone on the side of memory. It XORs high address
bits into the bits that pick a bank, which costs no LDS and stays within 256 bytes. With lines of 64 bytes
and `Field(source=7, bits=2, target=4)`, the 16-byte chunks 0 to 3 of each line lie in this order:

    lines 0, 1    0 1 2 3        lines 4, 5    2 3 0 1
    lines 2, 3    1 0 3 2        lines 6, 7    3 2 1 0

so chunk 0 of eight lines covers all 32 banks once. A copy that cannot reorder chunks pads the lines instead.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import lcm
from typing import NamedTuple

from subtile.geometry.arithmetic import Index, log2

CHUNK_BITS = 4  # a swizzle moves whole 16-byte chunks
SWIZZLE_BYTES = 256  # and keeps them within this many bytes
BANK_BYTES = 4


class Field(NamedTuple):
    """A swizzle: `bits` address bits from `source` upward, XORed onto those from `target` upward."""

    source: int
    bits: int
    target: int


class Image(NamedTuple):
    lines: int
    panels: int
    width: int
    woven_tiles: int = 1  # MMA tiles whose lines alternate
    tile_lines: int = 1  # of each of those
    swizzle: tuple[Field, ...] = ()
    padding: int = 0  # bytes after each line of a panel, in place of a swizzle

    @property
    def pitch(self) -> int:
        return self.width + self.padding

    @property
    def panel_bytes(self) -> int:
        return self.lines * self.pitch

    @property
    def size(self) -> int:
        return self.panels * self.panel_bytes

    @property
    def woven_lines(self) -> int:
        return self.woven_tiles * self.tile_lines

    @property
    def period(self) -> int:
        """The lines by which a move shifts every address by the same amount."""
        reach = max((1 << (field.source + field.bits) for field in self.swizzle), default=0)
        return lcm(max(1, reach // self.width), self.woven_lines)

    def address(self, line: Index, column: Index) -> Index:
        line = transposed(line, self.woven_tiles, self.tile_lines)
        in_panel = self._swizzled(line * self.width + column % self.width) + line * self.padding
        return column // self.width * self.panel_bytes + in_panel

    def holds(self, in_panel: Index) -> tuple[Index, Index]:
        """Find the line and column that a panel stores at an offset, which leaves out any padding."""
        plain = self._swizzled(in_panel)
        return transposed(plain // self.width, self.tile_lines, self.woven_tiles), plain % self.width

    def _swizzled(self, offset: Index) -> Index:
        if not self.swizzle:
            return offset
        flips = sum(
            offset // (1 << source) % (1 << bits) * (1 << target) for source, bits, target in self.swizzle
        )
        return offset ^ flips


def transposed(line: Index, runs: int, length: int) -> Index:
    """Find where a line goes when each `runs` runs of `length` lines are made to alternate."""
    block = runs * length
    return line if block == 1 else line // block * block + line % length * runs + line // length % runs


def conflicts(addresses: Iterable[int], width: int, banks: int) -> int:
    """Count the extra cycles for one phase of lanes that each access `width` bytes."""
    unit = max(width, BANK_BYTES)
    slots = banks * BANK_BYTES // unit
    return max(Counter(slot % slots for slot in {address // unit for address in addresses}).values()) - 1


def best_swizzle(
    phases: Sequence[Sequence[int]], width: int, banks: int, line_bytes: int
) -> tuple[Field, ...]:
    """Find the simplest swizzle with the fewest conflicts, for phases of plain offsets in a panel."""
    bank_bits = log2(banks * BANK_BYTES)
    varying = 0
    for phase in phases:
        for offset in phase:
            varying |= offset ^ phase[0]
    sources = [
        bit for bit in range(max(bank_bits, log2(line_bytes)), varying.bit_length()) if varying >> bit & 1
    ]
    best: tuple[Field, ...] = ()
    fewest = None
    for fields in _candidates(sources, bank_bits):
        cost = 0
        for phase in phases:
            cost += conflicts(_all_swizzled(phase, fields), width, banks)
            if fewest is not None and cost >= fewest:
                break
        if fewest is None or cost < fewest:
            best, fewest = fields, cost
        if fewest == 0:
            break
    return best


def _all_swizzled(offsets: Sequence[int], fields: tuple[Field, ...]) -> Sequence[int]:
    """Swizzle as `Image` does, but faster, for the search. No field's source is another's target."""
    for source, bits, target in fields:
        mask = (1 << bits) - 1
        offsets = [offset ^ (offset >> source & mask) << target for offset in offsets]
    return offsets


def _candidates(sources: list[int], bank_bits: int) -> Iterator[tuple[Field, ...]]:
    single = [
        Field(source, bits, target)
        for bits in range(1, bank_bits - CHUNK_BITS + 1)
        for source in sources
        if all(source + bit in sources for bit in range(bits))
        for target in range(CHUNK_BITS, bank_bits - bits + 1)
    ]
    yield ()
    yield from ((field,) for field in single)
    for first, second in combinations(single, 2):
        if first.target + first.bits <= second.target or second.target + second.bits <= first.target:
            yield first, second
