"""Each wave's tensor descriptor, and its load. `geometry.tensor_read` says which wave copies what.

The fields are those of the CDNA5 guide's section 10.11.4, in elements of one byte. A descriptor's extents are
the lines and bytes that exist, and the rest of the tile loads as zeros.
"""

from collections.abc import Sequence
from typing import NamedTuple

from subtile.codegen import memory
from subtile.codegen.code import Code, Instructions
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.codegen.scalars import TENSOR_SHAPE, WAVE_ID, OperandScalars
from subtile.codegen.symbolic import Value, symbol
from subtile.geometry.arithmetic import log2
from subtile.geometry.image import Image
from subtile.isa import Item, Label, Register, op

_IMAGE_TYPE = 2 << 30
_PADS, _PAD_INTERVAL, _PAD_AMOUNT = 1 << 20, 22, 25
_PADDED_WIDTHS = [8 << power for power in range(1, 8)]
_HIGH_HALF = 1 << 16


class TensorLoad(NamedTuple):
    """What a template needs to spell one load."""

    setup: Instructions
    address: Register  # the descriptor's first group
    shape: Register


class TensorDescriptor(NamedTuple):
    """A wave's descriptor. It lives in the first operand's SGPRs, whichever image the wave copies."""

    own: OperandScalars
    buffer_bytes: Register  # borrowed from the other operand

    @property
    def base(self) -> Register:
        return self.own.descriptor.part(2, 2)

    def load_into(self, buffer: int) -> TensorLoad:
        """Find the buffer without temporaries, which direct reads may hold meanwhile."""
        address, first = self.own.descriptor[1], self.own.lds_base
        setup = [op.s_mul_i32(address, self.buffer_bytes, buffer)] if buffer > 1 else []
        offset = address if setup else self.buffer_bytes
        setup.append(op.s_add_i32(address, first, offset) if buffer else op.s_mov_b32(address, first))
        return TensorLoad(tuple(setup), self.own.descriptor, TENSOR_SHAPE)

    def loads_by_operand(self, buffer: int, sources: Sequence[LdsSource]) -> tuple[TensorLoad, TensorLoad]:
        """Make a load for A's waves, and one for B's. A descriptor whose count is 0 copies nothing."""
        axes = [source.operand.axis for source in sources for _ in range(source.fill.line_waves)]
        waves_of_b = sum(axis << wave for wave, axis in enumerate(axes))
        load, count = self.load_into(buffer), self.own.descriptor[0]
        choice = op.s_bitcmp0_b32(waves_of_b, WAVE_ID, note="does this wave copy A?")
        return (
            load._replace(setup=(*load.setup, choice, op.s_cselect_b32(count, 1, 0))),
            load._replace(setup=(op.s_xor_b32(count, count, 1),)),
        )

    def describe(self, sources: Sequence[LdsSource], k: Value, name: str) -> Items:
        """Aim each wave at its share of tile `K_TILE`, of which `k` elements of K exist."""
        items, waves, done = list[Item](), 0, Label(f"{name}_described")
        for number, source in enumerate(sources[:-1]):
            body = *self._describe(source, k, waves), op.s_branch(done)
            waves += source.fill.line_waves
            test = op.s_cmp_lt_u32(WAVE_ID, waves, note=f"does this wave copy {source.name}?")
            items += skipped_if([test], 0, f"{name}_after_{number}", body)
        constants = (self.own.descriptor[0], 1), (TENSOR_SHAPE[6], 0), (TENSOR_SHAPE[7], 0)
        typed = op.s_or_b32(self.base[1], self.base[1], _IMAGE_TYPE)
        last = self._describe(sources[-1], k, waves)
        return (*items, *last, done, typed, *(op.s_mov_b32(*each) for each in constants))

    def _describe(self, source: LdsSource, k: Value, first_wave: int) -> Instructions:
        code, fill, image = Code(), source.fill, source.fill.image
        source.find_tile(code, self.base)
        (lines, line_bytes), first = source.extent(k), 0
        if fill.line_waves > 1:
            first = symbol(code.value(symbol(WAVE_ID) - first_wave), fill.line_waves) * fill.block
            memory.add_product(code, self.base, self.base, first, source.pitch)
            lines = memory.clamp(code, lines - first, fill.block)
        flags, width = _padding(image)
        words = flags, *(each * _HIGH_HALF for each in (line_bytes, lines, width)), fill.block, source.pitch
        for register, word in zip(TENSOR_SHAPE, words, strict=False):
            code.assign(register, word)
        start = first * image.pitch + source.lds_offset
        code.assign(self.own.lds_base, start, f"where this wave's share of {source.name} goes in LDS")
        code.assign(self.buffer_bytes, image.size)
        code.assign(self.own.advance, source.tile_stride, f"how {source.name} moves along K")
        return code.finish()


def _padding(image: Image) -> tuple[int, int]:
    """Find the flags and the tile's width. Where the hardware cannot pad, a wider tile adds zeros."""
    if not image.padding or image.width not in _PADDED_WIDTHS:
        return 0, image.pitch
    interval, amount = log2(image.width // 8), image.padding // 4 - 1
    return _PADS | interval << _PAD_INTERVAL | amount << _PAD_AMOUNT, image.width
