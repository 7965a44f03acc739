"""Gathers each row's scales into one lane. `geometry.formats.row_scales` has the layout."""

from collections.abc import Sequence

from subtile.codegen.code import Instructions
from subtile.codegen.mainloop.decoders.decoder import Decoder, Steps, blocks_of
from subtile.codegen.mainloop.decoders.mx import clear_missing_scales
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.multiply import Input
from subtile.geometry.formats.row_scales import TEMPORARIES, WORD, RowScales
from subtile.isa import Instruction, Register, op, v

Byte = tuple[Register, int]


class RowScalesDecoder(Decoder[RowScales]):
    def after_tail_load(self, source: DirectSource, first: int) -> Instructions:
        return clear_missing_scales(source, first)

    def input(self, first: int, scales: int, tile: int, step: int) -> Input:
        """Name the first of all loaded scales. `rewrite` puts the gathered ones in its place."""
        loaded = {register.mask for register, _ in self._bytes(scales, tile, step)}
        return Input(
            tile, step, first, v(scales), 0, v(first, self.operand.lanes.registers).mask | sum(loaded)
        )

    def rewrite(self, steps: Steps) -> Steps:
        """Gather a step's scales together, before the first product that needs any of them."""
        side, held = ("left", "right")[self.operand.axis], dict[Register, int]()
        rewritten: Steps = []
        for others, products in blocks_of(steps):
            rewritten += others
            step = None
            for product in products:
                own: Input = getattr(product, side)
                if step != (step := own.step):
                    for each in (getattr(x, side) for x in products if x.left.step == step):
                        if held.get(place := self._place(each)) != step // self._together:
                            held[place] = step // self._together
                            rewritten += self._gather(place, self._bytes(each.scale.index, each.tile, step))
                gathered = own._replace(scale=self._place(own), scale_byte=step % self._together)
                rewritten.append(product._replace(**{side: gathered}))  # type: ignore[arg-type]
        return rewritten

    @property
    def _together(self) -> int:
        """The steps that one gathered register serves."""
        return 2 if self.decoding.alternating else 1

    def _place(self, own: Input) -> Register:
        operand, words = self.operand, self.decoding.step_words(self.operand.lanes.step_k)
        turn = own.step // self._together % self.decoding.turns(operand.steps)
        return v(self.registers.scratch + TEMPORARIES + (turn * operand.tiles + own.tile) * words, words)

    def _bytes(self, scales: int, tile: int, step: int) -> list[Byte]:
        """Find the loaded scales of a fragment, in the order that the instruction takes them."""
        read, count = (
            self.operand.scales,
            self._together * self.decoding.step_words(self.operand.lanes.step_k),
        )
        assert read
        slots = (read.slot(tile, step // self._together * count + word) for word in range(count))
        return [(v(scales + first + run), byte) for first, byte in slots for run in range(read.lanes.runs)]

    def _gather(self, into: Register, wanted: list[Byte]) -> list[Instruction]:
        """Join the bytes of two registers at a time. The two words of a pair share that where they can."""
        low, high = v(self.registers.scratch, TEMPORARIES)
        words = [wanted[at : at + WORD] for at in range(0, len(wanted), WORD)]
        joins, halves = list[Instruction](), list[list[Byte]]()
        for result, word in zip(into, words, strict=True):
            if len({register for register, _ in word}) <= 2:
                joins.append(_join(result, word))
                continue
            if not halves or word[0] not in halves[0]:
                same = [each for each in words if each[0][0] is word[0][0]]
                halves = [[byte for each in same for byte in each[at : at + 2]] for at in (0, 2)]
                joins += map(_join, (low, high), halves)
            at = halves[0].index(word[0])
            joins.append(_join(result, [(low, at), (low, at + 1), (high, at), (high, at + 1)]))
        return joins


def _join(result: Register, wanted: Sequence[Byte]) -> Instruction:
    low, high = wanted[0][0], wanted[-1][0]
    selector = sum(byte + 4 * (register is high) << 8 * at for at, (register, byte) in enumerate(wanted))
    return op.v_perm_b32(result, high, low, selector, note="gather a row's scales")
