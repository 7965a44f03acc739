"""How the waves share the tensor loads that bring a tile into LDS.

A wave keeps one descriptor, and so makes one load for each tile of K. Four waves of an MX kernel take

    wave 0: A    wave 1: B    wave 2: A's scales    wave 3: B's scales

and further waves share the lines of A and of B. A load copies whole lines in order, so the image has one
panel, and padding keeps its reads from meeting in a bank.
"""

from subtile.base.rounding import ceil_div
from subtile.geometry.global_read import GlobalRead
from subtile.geometry.image import Image


class TensorRead(GlobalRead):
    """Each of `line_waves` waves copies `block` lines. Its `chunk` is a mean over all waves' lanes."""

    __slots__ = ()

    @classmethod
    def of(cls, image: Image, waves: int, wave_size: int) -> "TensorRead":
        """Give the whole image to one of the workgroup's `waves`."""
        mean = ceil_div(image.lines * image.width, waves * wave_size)
        return cls(image, image.lines, wave_size, 1, 1, image.lines, mean, mean)

    def shared_by(self, waves: int) -> "TensorRead":
        block = ceil_div(self.lines, waves)
        return self._replace(image=self.image._replace(lines=block * waves), line_waves=waves, block=block)

    @property
    def load_count(self) -> int:
        return 1

    def trimmed(self, lines: int) -> "TensorRead":
        return self
