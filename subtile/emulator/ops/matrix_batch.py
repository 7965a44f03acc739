"""Runs matrix instructions in batches, since one of them is too small a job for NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import F32_DENORMAL_SHIFT, MODE, VGPR, Array, mask_of, register_name
from subtile.emulator.operation import Factor, Instruction, Matrix, Pipeline, Trait, Unit
from subtile.emulator.ops import formats, mfma_layout
from subtile.emulator.ops.mfma_layout import SCALE_BLOCK, InputFormat, MatrixLayout
from subtile.emulator.ops.vector_float import flush
from subtile.emulator.ops.vector_op import VALUE_TYPES
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.waves import Waves

_LARGEST_BATCH = 32
_SMALLEST_NORMAL_F16 = np.float32(2**-14)


@dataclass(frozen=True, slots=True)
class Mfma(Matrix):
    shape: MatrixLayout
    constant: int
    """The bits of C, if it is not registers."""


def matrix_operation(
    statement: Statement,
    shape: MatrixLayout,
    pipeline: Pipeline,
    passes: int,
    d: Operand,
    factors: Sequence[Factor],
    c: Operand,
) -> Runnable:
    a, b = factors
    inputs = a.registers + b.registers + a.scale + b.scale
    if not (a.registers and b.registers) or min(inputs + c.registers) < VGPR:
        raise Unmodelled("a scalar operand or a constant factor of a matrix instruction")
    mfma = Mfma(
        statement.mnemonic,
        pipeline,
        shape.size,
        passes,
        a,
        b,
        c.registers,
        d.registers,
        factor_mask=mask_of(inputs),
        c_mask=mask_of(c.registers),
        shape=shape,
        constant=0 if c.registers else _constant(c, shape.result),
    )
    return Runnable(
        Unit.MFMA,
        reads=inputs + c.registers,
        writes=d.registers,
        merges=() if shape.result_half is None else d.registers,
        traits=Trait.F64_MFMA if pipeline == "f64" else 0,
        mfma=mfma,
    )


def _constant(c: Operand, result: str) -> int:
    if result == "bf16" and isinstance(c.constant, float):
        return c.bits() >> 16
    return c.bits(VALUE_TYPES[result].width)


def _rows(tuples: Sequence[tuple[int, ...]]) -> Array:
    return np.array(tuples, np.intp) - VGPR


class _Side:
    """The distinct A operands of a batch, or its B operands, so that each is decoded once."""

    def __init__(
        self, factors: Sequence[Factor], shape: MatrixLayout, form: InputFormat, lanes: tuple[int, ...] | None
    ) -> None:
        distinct = {factor: index for index, factor in enumerate(dict.fromkeys(factors))}
        self._shape, self._form, self._lanes = shape, form, lanes
        self._choice = np.array([distinct[factor] for factor in factors])
        self._rows = _rows([factor.registers for factor in distinct])
        self._scale_rows = _rows([factor.scale for factor in distinct]).ravel()
        self._scale_bytes = np.array([factor.scale_byte for factor in distinct], np.uint32)

    def matrices(self, waves: Waves) -> Array:
        shape, registers = self._shape, waves.v
        words = registers[self._rows]
        if shape.copies > 1 and (words[..., :16] != words[..., 16:]).any():
            self._require_copies(waves, words)
        values = mfma_layout.values_of(mfma_layout.rows_of(words, shape, self._form, self._lanes), self._form)
        if shape.flushes:
            values = flush(values, _SMALLEST_NORMAL_F16) if self._form == "f16" else flush(values)
        if shape.scaled:  # in f64, as the two scales may each be beyond f32 while their product is not
            codes = mfma_layout.scale_bytes(registers[self._scale_rows], self._scale_bytes, shape)
            blocks = values.reshape(*codes.shape, SCALE_BLOCK) * formats.E8M0_VALUES[codes][..., None]
            values = blocks.reshape(values.shape)
        chosen: Array = values[self._choice]
        return chosen

    def _require_copies(self, waves: Waves, words: Array) -> None:
        """Garbage may differ between the halves, since it spoils the result anyway."""
        registers = (self._rows + VGPR).ravel().tolist()
        garbage = taint.stacked_bits(waves, registers)
        words = words.reshape(garbage.shape)
        differs = (words[..., :16] ^ words[..., 16:]) & ~(garbage[..., :16] | garbage[..., 16:])
        for index, row, lane in np.argwhere(differs)[:1].tolist():
            name = register_name(registers[index])
            waves.uncertain(
                f"a WMMA's result is uncertain: lane {lane + 16} of {name} must repeat lane {lane}", row
            )

    def spoiled_rows(self, waves: Waves) -> Array:
        """For a batch of one: the rows that hold any garbage."""
        words = taint.stacked_bits(waves, (self._rows[0] + VGPR).tolist())[None]
        if self._shape.copies > 1:
            words = words[..., :16] | words[..., 16:]
        spoiled = np.asarray(mfma_layout.rows_of(words, self._shape, self._form, self._lanes).any(axis=-1))
        if self._shape.scaled:
            scales = taint.stacked_bits(waves, (self._scale_rows + VGPR).tolist())
            spoiled |= mfma_layout.scale_bytes(scales, self._scale_bytes, self._shape).any(axis=-1)
        return spoiled


@dataclass(frozen=True)
class _Round:
    """Consecutive MFMAs of a batch whose results can be added at once, as none needs another's."""

    members: slice
    c: Array | None
    constant: int
    d: Array


class MfmaBatch:
    """MFMAs of one shape, none of which takes another's result as a factor."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._members: list[Mfma] = []
        self.inputs = 0
        self.outputs = 0

    def takes(self, mfma: Matrix) -> bool:
        assert isinstance(mfma, Mfma)
        fits = len(self._members) < _LARGEST_BATCH and mfma.shape is self._members[0].shape
        return fits and not mfma.factor_mask & self.outputs

    def commutes_with(self, inputs: int, outputs: int) -> bool:
        return not (outputs & (self.inputs | self.outputs | 1 << MODE) or inputs & self.outputs)

    def add(self, instruction: Instruction) -> None:
        operation = instruction.operation
        assert isinstance(operation.mfma, Mfma)
        self.instructions.append(instruction)
        self._members.append(operation.mfma)
        self.inputs |= operation.input_mask & ~self.outputs
        self.outputs |= operation.write_mask

    @functools.cached_property
    def _plan(self) -> tuple[_Side, _Side, list[_Round]]:
        members: list[Mfma] = []
        rounds = []
        for group in self._independent_groups():
            c = _rows([mfma.c for mfma in group]) if group[0].c else None
            span = slice(len(members), len(members) + len(group))
            rounds.append(_Round(span, c, group[0].constant, _rows([mfma.d for mfma in group])))
            members += group
        shape = members[0].shape
        a = _Side([mfma.a for mfma in members], shape, shape.a, shape.a_lanes)
        b = _Side([mfma.b for mfma in members], shape, shape.b, shape.b_lanes)
        return a, b, rounds

    def _independent_groups(self) -> list[list[Mfma]]:
        """Puts each MFMA in the first group after every one that touches its C or D."""
        groups: list[list[Mfma]] = []
        touched: list[int] = []
        for mfma, instruction in zip(self._members, self.instructions, strict=True):
            mask = mfma.c_mask | instruction.operation.write_mask
            index = len(groups)
            for earlier in range(len(groups) - 1, -1, -1):
                if touched[earlier] & mask:
                    break
                other = groups[earlier][0]
                if (bool(other.c), other.constant) == (bool(mfma.c), mfma.constant):
                    index = earlier
            if index == len(groups):
                groups.append([])
                touched.append(0)
            groups[index].append(mfma)
            touched[index] |= mask
        return groups

    def run(self, waves: Waves) -> None:
        a, b, rounds = self._plan
        shape = self._members[0].shape
        left, right = a.matrices(waves), b.matrices(waves)
        if shape.a == "f32" and not waves.mode >> F32_DENORMAL_SHIFT & 1:  # only these inputs follow MODE
            left, right = flush(left), flush(right)
        products = left @ right.swapaxes(-1, -2)
        is_integer = shape.result == "i32"
        products = mfma_layout.to_registers(products.astype(np.int32) if is_integer else products, shape)
        if shape.result not in ("f32", "i32") or shape.saturates:
            for step in rounds:
                _accumulate(waves, step, products[step.members], shape)
            return
        registers = waves.typed[shape.result]
        for step in rounds:
            if step.c is None:
                total = np.full((*step.d.shape, *waves.shape), step.constant, np.uint32).view(registers.dtype)
            else:
                total = registers[step.c]
            addends = products[step.members]
            sums = total.reshape(addends.shape)
            np.add(sums, addends, out=sums, casting="same_kind")
            registers[step.d] = total

    def run_tainted(self, waves: Waves) -> None:
        """Garbage in a row of A or a column of B spoils only that row or column of D."""
        for single in self._singles:
            waves.at = single.instructions[0]
            if waves.tainted & single.inputs:
                single._spread_garbage(waves)
            else:
                waves.tainted &= ~single.outputs
        self.run(waves)

    @functools.cached_property
    def _singles(self) -> list[MfmaBatch]:
        singles = [MfmaBatch() for _ in self.instructions]
        for single, instruction in zip(singles, self.instructions, strict=True):
            single.add(instruction)
        return singles

    def _spread_garbage(self, waves: Waves) -> None:
        (mfma,), (a, b, _) = self._members, self._plan
        spoiled = a.spoiled_rows(waves)[..., :, None] | b.spoiled_rows(waves)[..., None, :]
        shape = mfma.shape
        spoiled = mfma_layout.to_registers(spoiled, shape).reshape(1, -1, *waves.shape)
        if mfma.c:
            spoiled = spoiled | (
                mfma_layout.result_items(taint.stacked_bits(waves, mfma.c)[None], shape) != 0
            )
        width = VALUE_TYPES[shape.result].width
        items = spoiled * (np.uint64 if width == 64 else np.uint32)((1 << width) - 1)
        words = mfma_layout.result_words(items, taint.stacked_bits(waves, mfma.d)[None], shape)
        operation = self.instructions[0].operation
        origin = taint.origin_of(waves, operation.reads + operation.merges)
        for register, bits in zip(mfma.d, words[0], strict=True):
            taint.assign(waves, register, bits, origin)


def _accumulate(waves: Waves, step: _Round, products: Array, shape: MatrixLayout) -> None:
    """Adds C and writes D, for any type of result."""
    kind = VALUE_TYPES[shape.result]
    assert kind.decode and kind.encode
    if step.c is None:
        c = np.array([step.constant], np.uint64 if kind.width == 64 else np.uint32)
    else:
        c = mfma_layout.result_items(waves.v[step.c], shape)
    products = products.reshape(len(products), -1, *waves.shape)
    if shape.saturates:
        sums = np.clip(products.astype(np.int64) + kind.decode(c), -(1 << 31), (1 << 31) - 1)
    else:
        sums = products + kind.decode(c)
    waves.v[step.d] = mfma_layout.result_words(kind.encode(sums), waves.v[step.d], shape)
