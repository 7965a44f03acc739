"""One input of the product, and its path from memory to the multiplier. `geometry.routes` chooses that."""

from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import NamedTuple

from subtile.contract.keys import Shape
from subtile.geometry.direct_read import DirectRead
from subtile.geometry.formats import Decoding, OperandFormat
from subtile.geometry.global_read import GlobalRead
from subtile.geometry.local_read import LocalRead
from subtile.geometry.read_bases import ReadBases, read_bases
from subtile.geometry.subtiles import Subtiles
from subtile.geometry.tensor_read import TensorRead
from subtile.target import Arch, Element
from subtile.target.atom import Lanes


class LdsRoute(NamedTuple):
    global_subtiles: Subtiles
    local_subtiles: Subtiles
    fill: GlobalRead
    read: LocalRead
    subtile_tiles: int  # along the rows, that the main loop reads at a stretch

    @property
    def by_descriptor(self) -> bool:
        return isinstance(self.fill, TensorRead)

    @property
    def bases(self) -> ReadBases:
        return read_bases(self.read, self.fill.image)


@dataclass(frozen=True)
class OperandPath:
    """How an operand's bits reach the multiplier. It is all that the loops know, so types can share code."""

    arch: Arch
    name: str  # "a" or "b"
    bits: int  # of a stored element
    decoding: Decoding
    k_contiguous: bool
    rows: int
    tile_k: int
    waves: Shape  # along M, N and K
    lanes: Lanes  # of one step, as it is loaded
    lds: LdsRoute | None = None
    direct: DirectRead | None = None  # if it skips LDS
    scales: DirectRead | None = None
    scratch: int = 0  # registers that the decoding needs in each loop

    @property
    def axis(self) -> int:
        return "ab".index(self.name)

    @property
    def tiles(self) -> int:
        """MMA tiles of one wave."""
        return self.rows // (self.waves[self.axis] * self.lanes.rows)

    @property
    def steps(self) -> int:
        """The steps of one wave in one tile of K."""
        return self.tile_k // (self.waves[2] * self.lanes.step_k)

    @property
    def tiled(self) -> bool:
        return self.direct is not None and self.direct.is_padded

    @property
    def interleave(self) -> int:
        return self.lds.read.interleave if self.lds else 1

    @property
    def unit(self) -> int:
        """Tiles whose fragments are read together."""
        return self.lds.read.unit if self.lds else 1

    @property
    def fills(self) -> list[GlobalRead]:
        """What passes through LDS: the elements, and then any scales."""
        return [each.fill for each in (self.lds, self.scales) if each and each.fill]

    @property
    def span(self) -> int:
        """Lines that one descriptor reaches. The extra one covers the last line's own length."""
        scale_lines = sum(fill.lines for fill in self.fills[1:])  # each as long as two of fp4
        return 1 + max(self.lds.fill.lines if self.lds else self.rows, 2 * scale_lines)


@dataclass(frozen=True, kw_only=True)
class Operand(OperandPath):
    """A path with the format that takes it."""

    format: OperandFormat

    @classmethod
    def of(cls, path: OperandPath, own: OperandFormat) -> "Operand":
        return cls(*_path_fields(path), format=own)

    @property
    def element(self) -> Element:
        return self.format.storage

    @property
    def path(self) -> OperandPath:
        return OperandPath(*_path_fields(self))

    def trimmed(self) -> "Operand":
        """Shrink the LDS image to the smallest that holds the tile."""
        if self.lds is None:
            return self
        fill = self.lds.fill.trimmed(self.rows if self.k_contiguous else self.tile_k)
        return self if fill == self.lds.fill else replace(self, lds=self.lds._replace(fill=fill))


_path_fields = attrgetter(*(field.name for field in fields(OperandPath)))
