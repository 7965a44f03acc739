"""The instructions with which the main loop copies an operand's tile into LDS, for each copy atom."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import groupby, pairwise
from operator import or_
from typing import Any, NamedTuple

from subtile.base import memo
from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions, Place
from subtile.codegen.labels import Items
from subtile.codegen.mainloop.accesses import BufferLoad, LdsOperands
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.codegen.mainloop.tensor_loads import TensorDescriptor
from subtile.codegen.symbolic import Value, symbol
from subtile.geometry.budget import staging_registers, windows
from subtile.geometry.global_read import Load
from subtile.isa import Instruction, Item, Register, Trait, await_, op, v
from subtile.target.copy import TENSOR, THROUGH_REGISTERS, TO_LDS, CopyAtom

WRITES_PER_WAIT = 4


class Copier(NamedTuple):
    """Copies one operand. This base makes buffer loads, and a subclass says how their data reaches LDS."""

    atom: CopyAtom
    source: LdsSource
    buffers: int
    offsets: int  # the first VGPR of each kind that the atom asks for
    staging: int
    write_bases: int
    delayed: bool = False  # its loads wait for the next tile's, and use the scalars that `delay` keeps
    others: tuple[LdsSource, ...] = ()  # that it copies as well

    @classmethod
    def of(cls, own: list["Copier"], scales: Mapping[LdsSource, LdsSource]) -> list["Copier"]:
        """List a loop's copiers, given one for each operand."""
        return own + [each.followed_by(scales[each.source]) for each in own if each.source in scales]

    @property
    def base(self) -> Register | None:
        """The address that moves along K, by `scalars.advance`. None if that is an offset, which moves."""
        return None if self.source.operand.k_contiguous else self.source.scalars.descriptor.part(0, 2)

    @property
    def descriptor(self) -> Register:
        """The descriptor whose word 2 is its size. A size of 0 turns the loads off."""
        return self.source.scalars.descriptor

    def describe(self, k: Value, name: str) -> Items:
        """Set up the descriptor where that takes branches, which `open` cannot emit."""
        return ()

    def open(self, code: Code) -> None:
        """Aim the descriptor at the first tile of K."""
        source, tile_k = self.source, self.source.operand.tile_k
        source.point(code, tile_k)
        advance = 0 if source.operand.k_contiguous else source.tile_stride
        code.assign(source.scalars.advance, advance, f"how {source.name} moves along K")

    def advance(self, code: Code) -> None:
        """Move on to the next tile of K."""
        advance = self.source.scalars.advance
        if self.base:
            memory.add_offset(code, self.base, self.base, symbol(advance))
        else:
            code.assign(advance, symbol(advance) + self.source.tile_stride, "on to the next tile")

    def switch_to_next_tile(self) -> Instructions:
        """If SCC is set, start again where the operand's pointer now is."""
        own, base = self.source.scalars, self.descriptor.part(0, 2)
        return (
            op.s_cselect_b64(base, self.source.tensor.pointer, base, note="after the last, the next tile's"),
            op.s_cselect_b32(self.descriptor[2], own.next_size, self.descriptor[2]),
            *(() if self.base else [op.s_cselect_b32(own.advance, 0, own.advance)]),
        )

    def addresses(self) -> tuple[Instructions, ...]:
        """Compute the lanes' addresses in independent pieces, so that each can wait until a load needs it."""
        return _addresses(self)

    def groups(self, buffer: int) -> Sequence[Sequence[Any]]:
        """List one tile's loads, in the groups that the atom's template is rendered for."""
        groups = groupby(self.source.fill.loads(), lambda load: load.address - load.immediate)
        return [[self.access(load, buffer) for load in group] for _, group in groups]

    def turns(self, buffer: int, hints: Sequence[str]) -> list[tuple[LdsSource, Sequence[Sequence[Any]]]]:
        """Pair one tile's groups with the source whose cache hint they take, out of A's and B's."""
        return [(self.source, self.groups(buffer))]

    def in_staging_buffer(self, number: int) -> "Copier":
        each = sum(map(staging_registers, self.source.operand.fills))
        return self._replace(staging=self.staging + number * each)

    def followed_by(self, source: LdsSource) -> "Copier":
        """Make the copier of the operand's scales, whose registers of each kind come next."""
        fill = self.source.fill
        return self._replace(
            source=source,
            offsets=self.offsets + fill.load_count,
            staging=self.staging + staging_registers(fill),
            write_bases=self.write_bases + windows(fill, self.buffers),
        )

    def memory_address(self, load: Load) -> tuple[Register, Register, Register | int]:
        own = self.source.scalars
        soffset = own.advance if self.source.operand.k_contiguous else 0
        descriptor, soffset = self.source.delayed_scalars if self.delayed else (own.descriptor, soffset)
        return v(self.offsets + load.number), descriptor, soffset

    def access(self, load: Load, buffer: int) -> BufferLoad:
        raise NotImplementedError

    def find_lds_address(self, code: Code) -> None:
        raise NotImplementedError

    def shortest_line(self, code: Code) -> Place:
        """Compute the least leading dimension, in bytes, at which it can load a strided operand."""
        raise NotImplementedError

    def immediate(self, load: Load) -> int:
        """Give the part of a load's address that is in its offset field."""
        return 0

    def with_waits(self, items: list[Item]) -> list[Item]:
        return items


class ToLds(Copier):
    def access(self, load: Load, buffer: int) -> BufferLoad:
        chunk = self.source.fill.chunk
        return BufferLoad(chunk, None, *self.memory_address(load), load.immediate, place=load)

    def find_lds_address(self, code: Code) -> None:
        source = self.source
        address = source.fill.wave_address(memory.wave_id(source.operand.waves)) + source.lds_offset
        code.assign(source.scalars.lds_base, address, f"where this wave's {source.name} goes in LDS")

    def shortest_line(self, code: Code) -> Place:
        return self.source.fill.image.width

    def immediate(self, load: Load) -> int:
        return load.immediate


class ThroughRegisters(Copier):
    def access(self, load: Load, buffer: int) -> BufferLoad:
        fill = self.source.fill
        staged = v(self.staging + load.number * fill.chunk // 4, fill.loaded // 4)
        window, offset = self.source.write_address(load, buffer)
        write = LdsOperands(fill.loaded, staged, v(self.write_bases + window), offset)
        return BufferLoad(fill.loaded, staged, *self.memory_address(load), write=write, place=load)

    def find_lds_address(self, code: Code) -> None:
        note = f"where this lane writes {self.source.name} in LDS"
        for window in range(windows(self.source.fill, self.buffers)):
            code.assign(v(self.write_bases + window), self.source.write_base(window), note)

    def shortest_line(self, code: Code) -> Place:
        """Keep a misaligned chunk within its line, since the descriptor may end there."""
        chunk = self.source.fill.loaded
        whole_chunks = code.value((self.source.extent(0)[1] + chunk - 1) // chunk * chunk)
        test_misaligned(code, [self.source], 4)
        return code.compute("s_cselect_b32", whole_chunks, chunk)

    def with_waits(self, items: list[Item]) -> list[Item]:
        """Let one wait serve a few writes to LDS in a wave of 32, which makes twice the loads."""
        if self.source.fill.wave_size == 64:
            return items
        writes = [x for x in items if isinstance(x, Instruction) and x.traits & Trait.LDS_WRITE]
        groups = (writes[first : first + WRITES_PER_WAIT] for first in range(0, len(writes), WRITES_PER_WAIT))
        waits: dict[Item, Item] = {
            group[0]: await_(reduce(or_, (x.reads for x in group))) for group in groups
        }
        return [each for item in items for each in ((waits[item], item) if item in waits else (item,))]


class Tensor(Copier):
    """Copies every operand and scale that passes through LDS: each wave's descriptor names one of them."""

    @classmethod
    def of(cls, own: list[Copier], scales: Mapping[LdsSource, LdsSource]) -> list[Copier]:
        return [own[0]._replace(others=(*(each.source for each in own[1:]), *scales.values()))]

    @property
    def _own(self) -> TensorDescriptor:
        return TensorDescriptor(self.source.scalars, scalars.OPERANDS[1 - self.source.operand.axis].lds_base)

    @property
    def base(self) -> Register:
        return self._own.base

    @property
    def descriptor(self) -> Register:
        return scalars.TENSOR_SHAPE

    def describe(self, k: Value, name: str) -> Items:
        return self._own.describe((self.source, *self.others), k, name)

    def open(self, code: Code) -> None:
        pass

    def addresses(self) -> tuple[Instructions, ...]:
        return ()

    def groups(self, buffer: int) -> Sequence[Sequence[Any]]:
        return [[self._own.load_into(buffer)]]

    def turns(self, buffer: int, hints: Sequence[str]) -> list[tuple[LdsSource, Sequence[Sequence[Any]]]]:
        """A hint is part of the instruction. With two, each wave runs both loads, and one copies nothing."""
        sources = self.source, *self.others
        if len({hints[each.operand.axis] for each in sources}) == 1:
            return super().turns(buffer, hints)
        loads = self._own.loads_by_operand(buffer, sources)
        return [(source, [[load]]) for source, load in zip(sources, loads, strict=False)]


COPIERS: dict[CopyAtom, type[Copier]] = {TO_LDS: ToLds, THROUGH_REGISTERS: ThroughRegisters, TENSOR: Tensor}


def test_misaligned(code: Code, sources: Sequence[LdsSource], alignment: int) -> None:
    """Set SCC unless all lines start on a multiple of `alignment`."""
    words: list[Place] = [word for x in sources for word in (x.tensor.pointer[0], x.tensor.ld)]
    code.compute("s_and_b32", reduce(partial(code.compute, "s_or_b32"), words), alignment - 1)


@memo.per_piece
def _addresses(copier: Copier) -> tuple[Instructions, ...]:
    source, ld = copier.source, copier.source.pitch
    line_bytes = None
    if not source.operand.k_contiguous:
        # A chunk may hang over the last row: the loop stops a line early then, and those rows are not stored.
        line_bytes = source.extent(0)[1] + source.fill.loaded - 1
    look_ups, pieces = Code(), []
    for chain in source.chains(source.fill.loads(), across_panels=line_bytes is None):
        code, first = Code(), v(copier.offsets + chain[0].number)
        source.look_up(look_ups, chain[0], first)
        source.lane_offset(code, chain[0], line_bytes, first, first)
        if immediate := copier.immediate(chain[0]):
            code.assign(first, symbol(first) - immediate)
        for last, load in pairwise(chain):
            step = ld * (load.line - last.line) + (load.panel - last.panel) * source.fill.image.width
            step += copier.immediate(last) - copier.immediate(load)
            code.emit("v_add_u32", v(copier.offsets + load.number), step, v(copier.offsets + last.number))
        pieces.append(code.finish())
    if indices := look_ups.finish():  # in one piece, or each would wait for the load before it
        pieces = [sum(pieces, indices)]
    code = Code()
    copier.find_lds_address(code)
    return (*pieces, code.finish())
