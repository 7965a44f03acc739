"""Matrix instructions. They are run in batches, since one of them is too small a job for NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.hardware import F32_DENORMAL_SHIFT, MODE, U32, VGPR, Array, mask_of
from subtile.emulator.operation import Factor, Instruction, Matrix, Unit
from subtile.emulator.ops import formats, mfma_layout
from subtile.emulator.ops.mfma_layout import SCALE_BLOCK, InputFormat, MatrixLayout
from subtile.emulator.ops.vector_float import flush
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves

_LARGEST_BATCH = 32
_F8F6F4 = (formats.E4M3, formats.E5M2, formats.E2M3, formats.E3M2, formats.E2M1)
_EIGHT_BIT = ("fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8")

# Size, depth, passes and input types. LLVM decodes only the opcodes that the target has.
_OPCODES = [
    (16, 32, 4, ("f16", "bf16", "i8", *_EIGHT_BIT)),
    (32, 16, 8, ("f16", "bf16", "i8", *_EIGHT_BIT)),
    (16, 16, 4, ("f16", "bf16")),
    (32, 8, 8, ("f16", "bf16")),
    (16, 64, 4, ("i8",)),
    (32, 32, 8, ("i8",)),
    (16, 128, 4, ("f8f6f4",)),
    (32, 64, 8, ("f8f6f4",)),
    (16, 8, 4, ("xf32",)),
    (32, 4, 8, ("xf32",)),
    (16, 4, 8, ("f32",)),
    (32, 2, 16, ("f32",)),
    (4, 4, 2, ("f16", "bf16", "i8")),
    (4, 1, 2, ("f32",)),
]


@dataclass(frozen=True, slots=True)
class Mfma(Matrix):
    shape: MatrixLayout
    constant: int
    """C, if it is not registers."""


def _broadcasts(statement: Statement, blocks: int) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    """`cbsz` and `abid` share one block's A among 2^cbsz blocks. `blgp` rearranges B's lanes."""
    share, chosen, pattern = 1 << statement.number("cbsz"), statement.number("abid"), statement.number("blgp")
    if share > blocks or chosen >= share:
        raise Unmodelled("a broadcast of A over more blocks than the opcode has")
    lane, per_block = np.arange(64), 64 // blocks
    a_lanes = (lane // per_block // share * share + chosen) * per_block + lane % per_block
    b_lanes = [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *(lane % 16 + 16 * i for i in range(4))]
    return tuple(a_lanes.tolist()) if share > 1 else None, tuple(
        b_lanes[pattern].tolist()
    ) if pattern else None


_shape = functools.cache(MatrixLayout)


def _bind(size: int, depth: int, passes: int, inputs: str, statement: Statement) -> Runnable:
    d, a, b, c, *scales = statement.operands
    blocks = 16 if size == 4 else 1
    forms: Sequence[InputFormat]
    lanes: tuple[tuple[int, ...] | None, ...] = (None, None)
    if inputs == "f8f6f4":
        codes = statement.number("cbsz"), statement.number("blgp")
        if max(codes) >= len(_F8F6F4):
            raise Unmodelled(f"f8f6f4 format {max(codes)}")
        forms = [_F8F6F4[code] for code in codes]
        passes *= 2 if min(codes) < 2 else 1
    else:
        forms = (
            [formats.eight_bit(n, statement.architecture) for n in inputs.split("_")]
            if "_" in inputs
            else [inputs] * 2
        )
        if statement.modifiers:
            lanes = _broadcasts(statement, blocks)
    if not all(operand.is_vector for operand in (a, b, *scales)) or (c.registers and not c.is_vector):
        raise Unmodelled("a scalar or constant factor or scale of an MFMA")
    factors = [Factor(a.registers), Factor(b.registers)]
    if scales:
        low, high = statement.numbers("op_sel"), statement.numbers("op_sel_hi")
        factors = [
            Factor(x.registers, scales[i].registers, low[i] + 2 * high[i]) for i, x in enumerate((a, b))
        ]
    factor_registers = a.registers + b.registers + factors[0].scale + factors[1].scale
    mfma = Mfma(
        statement.mnemonic,
        "f32" if inputs == "f32" else "xdl",
        size,
        passes,
        shape=_shape(size, depth, blocks, *forms, bool(scales), *lanes),
        a=factors[0],
        b=factors[1],
        c=c.registers,
        constant=0 if c.registers else c.bits(),
        d=d.registers,
        factor_mask=mask_of(factor_registers),
        c_mask=mask_of(c.registers),
    )
    return Runnable(Unit.MFMA, reads=factor_registers + c.registers, writes=d.registers, mfma=mfma)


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

    def matrices(self, registers: Array) -> Array:
        shape = self._shape
        rows = mfma_layout.rows_of(registers[self._rows], shape, self._form, self._lanes)
        values = mfma_layout.values_of(rows, self._form)
        if shape.scaled:  # in f64, as the two scales may each be beyond f32 while their product is not
            codes = mfma_layout.scale_bytes(registers[self._scale_rows], self._scale_bytes, shape)
            blocks = values.reshape(*codes.shape, SCALE_BLOCK) * formats.E8M0_VALUES[codes][..., None]
            values = blocks.reshape(values.shape)
        chosen: Array = values[self._choice]
        return chosen

    def spoiled_rows(self, waves: Waves) -> Array:
        """For a batch of one: the rows that hold any garbage."""
        words = taint.stacked_bits(waves, (self._rows[0] + VGPR).tolist())[None]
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
        self.inputs |= operation.read_mask & ~self.outputs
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
        left, right = a.matrices(waves.v), b.matrices(waves.v)
        if shape.a == "f32" and not waves.mode >> F32_DENORMAL_SHIFT & 1:  # only these inputs follow MODE
            left, right = flush(left), flush(right)
        products = left @ right.swapaxes(-1, -2)
        is_integer = shape.a == "i8"
        registers = waves.v.view(np.int32 if is_integer else np.float32)
        products = mfma_layout.to_registers(products.astype(np.int32) if is_integer else products, shape)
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
        spoiled = mfma_layout.to_registers(spoiled, mfma.shape).reshape(-1, *waves.shape)
        if mfma.c:
            spoiled = spoiled | (taint.stacked_bits(waves, mfma.c) != 0)
        origin = taint.origin_of(waves, self.instructions[0].operation.reads)
        for register, lanes in zip(mfma.d, spoiled * np.uint32(U32), strict=True):
            taint.assign(waves, register, lanes, origin)


def _binders() -> dict[str, Callable[[Statement], Runnable]]:
    binders: dict[str, Callable[[Statement], Runnable]] = {}
    for size, depth, passes, all_inputs in _OPCODES:
        for inputs in all_inputs:
            result = "i32" if inputs == "i8" else "f32"
            name = f"{result}_{size}x{size}x{depth}_{'16b_' * (size == 4)}{inputs}"
            binders[f"v_mfma_{name}"] = functools.partial(_bind, size, depth, passes, inputs)
            if inputs == "f8f6f4":
                binders[f"v_mfma_scale_{name}"] = binders[f"v_mfma_{name}"]
    return binders


BINDERS = _binders()
