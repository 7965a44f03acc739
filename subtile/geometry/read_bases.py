"""The base registers of an operand's LDS reads.

A read's address is a base, which depends on the lane, plus a constant. Reads share a base when their
addresses differ by the same amount in every lane. Without a swizzle they all do.
"""

from itertools import product, starmap
from typing import NamedTuple

from subtile.base import memo
from subtile.geometry.image import SWIZZLE_BYTES, Image
from subtile.geometry.local_read import LocalRead, Read


class Base(NamedTuple):
    """The address of this line and column past the lane's own, or else the first base XOR `flips`."""

    line: int
    column: int
    flips: int | None
    origin: int  # its value in lane 0 of wave 0


class ReadBases:
    def __init__(self, local: LocalRead, image: Image) -> None:
        self._image = image
        # Each lane bit acts on the address alone, so single bits show any difference, unless sums carry.
        carries = local.bits == 6 or image.woven_lines.bit_count() > 1
        lanes = range(64) if carries else (0, 1, 2, 4, 8, 16, 32)
        probes = list(starmap(local.lane_position, product(range(local.waves), lanes, range(local.waves_k))))
        first = [image.address(*probe) for probe in probes]
        numbers: dict[tuple[int, ...], int] = {}
        self.registers: list[Base] = []
        self._number_of: dict[tuple[int, int], int] = {}
        for line, column in sorted(_residues(local, image), key=lambda residue: image.address(*residue)):
            addresses = [image.address(line + down, column + across) for down, across in probes]
            pattern = tuple(address - addresses[0] for address in addresses)
            if pattern not in numbers:
                numbers[pattern], flips = len(numbers), addresses[0] % SWIZZLE_BYTES
                if self.registers and pattern == tuple((address ^ flips) - flips for address in first):
                    self.registers.append(Base(line, column, flips, flips))
                else:
                    self.registers.append(Base(line, column, None, addresses[0]))
            self._number_of[line, column] = numbers[pattern]

    def locate(self, read: Read) -> tuple[int, int]:
        """Find the number of a read's base, and the constant."""
        image = self._image
        number = self._number_of[read.line % image.period, read.column % image.width]
        return number, image.address(read.line, read.column) - self.registers[number].origin


def _residues(local: LocalRead, image: Image) -> set[tuple[int, int]]:
    """Find where the reads start, within the distance after which the image's pattern repeats."""
    along_k = [read for step in range(local.steps) for read in local.reads(0, step)]
    along_rows = [local.reads(tile, 0)[0] for tile in range(0, local.tiles, local.unit)]
    starts = [
        {(read.line % image.period, read.column % image.width) for read in reads}
        for reads in (along_k, along_rows)
    ]
    return {(line + down, column + across) for line, column in starts[0] for down, across in starts[1]}


read_bases = memo.per_piece(ReadBases)
