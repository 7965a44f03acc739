"""A and B as the main loop and the tail loop both need them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop import local_reads
from subtile.codegen.mainloop.copiers import COPIERS, Copier
from subtile.codegen.mainloop.decoders import DECODERS, Decoder, DecoderRegisters
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.global_reads import LdsSource, ScaleSource
from subtile.codegen.mainloop.local_reads import Reader
from subtile.codegen.mainloop.multiply import Accumulators
from subtile.codegen.mainloop.spelling import Spelling
from subtile.codegen.mainloop.stagger import Stagger
from subtile.codegen.pointer_arrays import PointerArray, follow
from subtile.codegen.rows import Rows
from subtile.codegen.sizes import tiles_in
from subtile.geometry.budget import Pair, SharedRegisters
from subtile.geometry.operand import OperandPath
from subtile.isa import Instruction, Item, Label, Register, op
from subtile.target import Arch
from subtile.target.copy import CopyAtom


class InputPlan(NamedTuple):
    """The part of a plan that the loops depend on."""

    arch: Arch
    depth: int
    multiply_cycles: int
    operands: tuple[OperandPath, OperandPath]
    tensors: tuple[TensorRegisters, TensorRegisters]
    scale_tensors: tuple[TensorRegisters | None, ...]
    lds_offsets: tuple[int, ...]  # of A, B and their scales
    buffers: int
    shared: SharedRegisters
    accumulators: Accumulators
    rows: tuple[Rows, Rows]
    k: Register
    k_shift: Register | None = None  # of the scales whose K is an argument
    arrays: tuple[PointerArray | None, ...] = ()
    stagger: Stagger | None = None
    cluster: int = 0  # LDS reads that go together


class Inputs:
    def __init__(self, plan: InputPlan, spelling: Spelling) -> None:
        self.plan, self.spelling = plan, spelling
        self.operands, self.waves = plan.operands, plan.operands[0].waves
        self.tile_k = plan.operands[0].tile_k
        self._selectors = local_reads.selectors_for(plan.operands)
        self.sources = [
            LdsSource(x, plan.tensors[x.axis], plan.lds_offsets[x.axis], plan.rows[x.axis], own)
            for x, own in zip(plan.operands, scalars.OPERANDS, strict=True)
            if x.lds
        ]
        self.scale_sources: dict[LdsSource, LdsSource] = {
            source: ScaleSource.beside(source, tensor, plan.lds_offsets[2 + source.operand.axis])
            for source in self.sources
            if source.operand.fills[1:] and (tensor := plan.scale_tensors[source.operand.axis])
        }
        self.direct = [
            DirectSource(
                x, read, tensor, offsets[x.axis], plan.rows[x.axis], plan.k_shift if read.k_shift else None
            )
            for x in plan.operands
            for read, tensor, offsets in (
                (x.scales, plan.scale_tensors[x.axis], plan.shared.scale_offsets),
                (x.direct, plan.tensors[x.axis], plan.shared.direct_offsets),
            )
            if read and tensor
        ]
        self.by_lanes = [x for x in self.sources if x.operand.lds and not x.operand.lds.by_descriptor]
        self.descriptors = [x.scalars.descriptor for x in self.by_lanes] + [x.descriptor for x in self.direct]

    def copiers(
        self, atom: CopyAtom, firsts: Sequence[tuple[int, int, int]] = 2 * ((0, 0, 0),)
    ) -> list[Copier]:
        """Make the copiers, given where each operand's registers of each kind start."""
        kind, buffers = COPIERS[atom], self.plan.buffers
        return kind.of(
            [kind(atom, x, buffers, *firsts[x.operand.axis]) for x in self.sources], self.scale_sources
        )

    def decoders(self, scratch: Pair) -> list[Decoder[Any]]:
        """Make the decoders of A and B, for a loop whose scratch registers start here."""
        firsts = zip(self.plan.shared.constants, scratch, strict=True)
        return [
            DECODERS[type(x.decoding)](x.decoding, x, DecoderRegisters(*own, self.plan.accumulators))
            for x, own in zip(self.operands, firsts, strict=True)
        ]

    def reader(self, operand: OperandPath, permuting: int) -> Reader:
        plan, axis = self.plan, operand.axis
        bases = plan.shared.read_bases[axis]
        return Reader(operand, plan.lds_offsets[axis], plan.buffers, bases, permuting, self._selectors)

    @cached_property
    def read_addresses(self) -> Instructions:
        """The LDS addresses and constants, which need no argument and so are computed while those load."""
        instructions: list[Instruction] = []
        for source in self.sources:
            instructions += self.reader(source.operand, 0).addresses()
        instructions += local_reads.set_selectors(self._selectors)
        for decoder in self.decoders((0, 0)):
            instructions += decoder.set_up()
        return *instructions, *(memory.set_format(each, self.plan.arch) for each in self.descriptors)

    @cached_property
    def move_to_tile(self) -> tuple[Item, ...]:
        tensors = [(source.tensor, source.operand.bits) for source in self.sources]
        tensors += [(source.tensor, source.read.bits) for source in self.direct]
        batch, code, first_batch = Code(), Code(), Label("first_batch")
        for operand in (each for each in self.operands if each.tiled):
            step, ld = operand.lanes.groups * operand.lanes.run, self.plan.tensors[operand.axis].ld
            padded = tiles_in(self.plan.k, step) * step
            code.assign(ld, padded, "hipBLASLt passes the leading dimension from before tiling")
        for tensor, bits in tensors:
            memory.move_to_batch(batch, tensor, bits)
            memory.ld_to_bytes(code, tensor, bits)
        for source in self.sources:
            source.move_to_tile(code)
        skip = op.s_cmp_eq_u32(scalars.BATCH, 0), op.s_cbranch_scc1(first_batch)
        return (*follow(self.plan.arrays), *skip, *batch.finish(), first_batch, *code.finish())

    @cached_property
    def direct_addresses(self) -> Instructions:
        instructions: Instructions = ()
        for source in self.direct:
            lds_offset = self.plan.lds_offsets[2 + source.operand.axis]
            instructions += source.lds_addresses(lds_offset) if source.read.fill else source.addresses()
        return instructions
