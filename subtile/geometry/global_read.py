"""How the waves share the loads that bring an operand's tile from memory into its LDS image.

One load of one wave fills a *piece*: consecutive bytes of the image, one chunk for each lane. The waves
split the lines, or the panels, or both, whichever wastes the least LDS.
"""

from itertools import product
from math import lcm
from typing import NamedTuple

from subtile.base.rounding import round_up
from subtile.geometry.arithmetic import Index, divisors
from subtile.geometry.image import SWIZZLE_BYTES, Image

MAX_LOAD_OFFSET = 4095
CACHE_LINE = 128


class Load(NamedTuple):
    """One load that every wave makes, placed relative to the wave's first piece."""

    number: int
    panel: int
    line: int  # a position in the image, which may hold another line of the tile
    address: int  # in the image
    immediate: int  # the part of `address` that a load to LDS can carry in its own offset field


class GlobalRead(NamedTuple):
    image: Image
    lines: int  # that the loads cover: the tile's, rounded up so that every wave makes the same loads
    wave_size: int
    line_waves: int  # waves that split the lines; the rest split the panels
    panel_waves: int
    block: int  # consecutive lines that one wave takes
    chunk: int  # bytes of the image that a lane fills
    loaded: int  # bytes of memory that it fills them from: fewer, where the image pads each chunk
    block_panels: int = 0  # if not 0, a line's loads cover this many panels before the next line's

    def in_memory(self, column: Index) -> Index:
        """Find the column of memory at which a chunk of the image starts."""
        return column if self.loaded == self.chunk else column // self.chunk * self.loaded

    @property
    def piece_bytes(self) -> int:
        return self.wave_size * self.chunk

    @property
    def load_count(self) -> int:
        covered = self.image.panels * self.lines * self.image.width
        return covered // (self.piece_bytes * self.line_waves * self.panel_waves)

    def loads(self) -> list[Load]:
        image, loads, window = self.image, list[Load](), 0
        lines = [
            first + line
            for first in range(0, self.lines, self.block * self.line_waves)
            for line in range(0, self.block, self.piece_bytes // image.width)
        ]
        places = list(product(range(0, image.panels, self.panel_waves), lines))
        # Narrow panels finish each cache line while it is still cached.
        together = self.block_panels or (image.panels if image.width < CACHE_LINE else 1)
        places.sort(key=lambda place: (place[0] // together, place[1]))
        for panel, line in places:
            address = panel * image.panel_bytes + line * image.pitch
            # The offset field moves the address in memory too. Lanes subtract it, and must stay above 0.
            least_line = line - line % image.woven_lines
            if not loads or not 0 <= address - window <= min(MAX_LOAD_OFFSET, least_line * image.width):
                window = address
            loads.append(Load(len(loads), panel, line, address, address - window))
        return loads

    def wave_address(self, wave: Index) -> Index:
        """Find where a wave's first piece lies in the image."""
        return self._first_panel(wave) * self.image.panel_bytes + self._first_line(wave) * self.image.pitch

    def lane_address(self, lane: Index) -> Index:
        """Find where a lane's chunk lies in its piece."""
        return lane * self.chunk + lane * self.chunk // self.image.width * self.image.padding

    def source(self, wave: Index, lane: Index, line: int, panel: int = 0) -> tuple[Index, Index]:
        """Find the line and column of the tile that a lane fetches, in the load at `line` of `panel`."""
        width = self.image.width
        held, column = self.image.holds((self._first_line(wave) + line) * width + lane * self.chunk)
        return held, self.in_memory((self._first_panel(wave) + panel) * width + column)

    def stored_line(self, wave: Index, lane: Index, line: int) -> Index:
        """Find the line of the image that a lane's chunk goes to. A trimmed image ends before some."""
        return self._first_line(wave) + line + lane * self.chunk // self.image.width

    def overhangs(self, load: Load) -> bool:
        last = self.stored_line(self.line_waves - 1, self.wave_size - 1, load.line)
        return bool(last >= self.image.lines)

    def trimmed(self, lines: int) -> "GlobalRead":
        """Drop the image's surplus lines, for a loop that can mask its writes."""
        return self._replace(image=self.image._replace(lines=round_up(lines, _least_lines(self.image))))

    def _first_line(self, wave: Index) -> Index:
        return wave % self.line_waves * self.block

    def _first_panel(self, wave: Index) -> Index:
        return wave // self.line_waves


def _least_lines(image: Image) -> int:
    """Count the lines within which the swizzle and the weave move a chunk."""
    return lcm(max(1, SWIZZLE_BYTES // image.width), image.woven_lines)


def share_loads(
    image: Image, waves: int, wave_size: int, chunk: int, round_lines: int | None = None
) -> GlobalRead | None:
    """Pad `image` to whole pieces. With `round_lines`, waves take turns, and None says that they cannot."""
    piece_lines = wave_size * chunk // image.width
    options = []
    for line_waves in reversed(divisors(waves)):
        granule = line_waves * piece_lines
        if image.panels % (waves // line_waves) or (round_lines and round_lines % granule):
            continue
        lines = round_up(image.lines, lcm(granule, round_lines or 1, _least_lines(image)))
        block = (round_lines or lines) // line_waves
        shares = line_waves, waves // line_waves, block
        options.append(GlobalRead(image._replace(lines=lines), lines, wave_size, *shares, chunk, chunk))
    return min(options, key=lambda option: option.lines, default=None)
