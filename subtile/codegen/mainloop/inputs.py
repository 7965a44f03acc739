"""A and B as the main loop and the guarded loop both need them."""

from functools import cached_property
from typing import NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions
from subtile.codegen.mainloop import local_reads
from subtile.codegen.mainloop.direct_reads import DirectSource
from subtile.codegen.mainloop.global_reads import Source
from subtile.codegen.mainloop.local_reads import Reader
from subtile.codegen.mainloop.multiply import UNIT_SCALES, Accumulators, Input
from subtile.codegen.scalars import Tensor
from subtile.codegen.symbolic import symbol
from subtile.codegen.templating import Templates
from subtile.geometry.budget import SharedRegisters
from subtile.geometry.local_read import Route
from subtile.geometry.operand import Operand
from subtile.isa import Instruction, Item, Label, op, v


class InputPlan(NamedTuple):
    """The part of a plan that the loops depend on. It leaves out the epilogue and number formats."""

    depth: int
    multiply_cycles: int
    operands: tuple[Operand, Operand]
    tensors: tuple[Tensor, Tensor]
    scale_tensors: tuple[Tensor, ...]
    lds_offsets: tuple[int, int]
    buffers: int
    shared: SharedRegisters
    accumulators: Accumulators


class Inputs:
    def __init__(self, plan: InputPlan, templates: Templates) -> None:
        self.plan, self.templates = plan, templates
        self.operands, self.waves = plan.operands, plan.operands[0].waves
        self.tile_k = plan.operands[0].tile_k
        self.sources = [
            Source(x, plan.tensors[x.axis], plan.lds_offsets[x.axis]) for x in plan.operands if x.lds
        ]
        self.direct = [
            DirectSource(operand, read, tensors[operand.axis], offsets[operand.axis])
            for operand in plan.operands
            for read, tensors, offsets in (
                (operand.scales, plan.scale_tensors, plan.shared.scale_offsets),
                (operand.tiled, plan.tensors, plan.shared.direct_offsets),
            )
            if read
        ]

    def reader(self, operand: Operand, permuting: int) -> Reader:
        plan, axis = self.plan, operand.axis
        return Reader(operand, plan.lds_offsets[axis], plan.buffers, plan.shared.read_bases[axis], permuting)

    def input(self, operand: Operand, first: int, scales: int, tile: int, step: int) -> Input:
        mask = v(first, operand.lanes.registers).mask
        if operand.scales is None:
            return Input(tile, first, self.plan.shared.unit_scale, 0, mask)
        register, byte = operand.scales.slot(tile, step)
        return Input(tile, first, scales + register, byte, mask | v(scales + register).mask)

    @cached_property
    def read_addresses(self) -> Instructions:
        """Needs no argument, so it runs while they load."""
        instructions: list[Instruction] = []
        for source in self.sources:
            instructions += self.reader(source.operand, 0).addresses()
        if any(operand.lds and operand.lds.read.route is Route.PERMUTED for operand in self.operands):
            instructions += local_reads.selectors(self.operands[0].element.bits)
        if sum(operand.scales is not None for operand in self.operands) == 1:
            instructions.append(op.v_mov_b32(v(self.plan.shared.unit_scale), UNIT_SCALES, note="scales of 1"))
        for descriptor in (
            *(s.scalars.descriptor for s in self.sources),
            *(d.descriptor for d in self.direct),
        ):
            instructions.append(memory.set_format(descriptor))
        return tuple(instructions)

    @cached_property
    def move_to_tile(self) -> tuple[Item, ...]:
        tensors = [(source.tensor, source.operand.element.bits) for source in self.sources]
        tensors += [(source.tensor, source.read.bits) for source in self.direct]
        batch, code, first_batch = Code(), Code(), Label("first_batch")
        for tensor, bits in tensors:
            memory.move_to_batch(batch, tensor, bits)
            memory.ld_to_bytes(code, tensor, bits)
        for source in self.sources:
            pointer, operand = source.tensor.pointer, source.operand
            row_bytes = symbol(source.tensor.ld) if operand.k_contiguous else operand.element.bits // 8
            memory.add_product(code, pointer, pointer, symbol(source.scalars.first_row), row_bytes)
        skip = op.s_cmp_eq_u32(scalars.BATCH, 0), op.s_cbranch_scc1(first_batch)
        return (*skip, *batch.finish(), first_batch, *code.finish())

    @cached_property
    def direct_addresses(self) -> Instructions:
        return tuple(instruction for source in self.direct for instruction in source.addresses())
