"""Runs a vector ALU instruction whose operands are bound: on values, and on uninitialised bits."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Action, Runnable
from subtile.emulator.hardware import (
    F16_DENORMAL_SHIFT,
    F32_DENORMAL_SHIFT,
    FP16_OVERFLOW,
    KEEP_DENORMALS,
    VGPR,
    Array,
)
from subtile.emulator.operation import Trait, Unit
from subtile.emulator.ops.spread import bitwise_spread
from subtile.emulator.ops.vector_float import clamp_to_f16, double, flush
from subtile.emulator.ops.vector_op import VALUE_TYPES, VectorOp
from subtile.emulator.ops.vector_operands import Destination, Registers, Source
from subtile.emulator.waves import Waves

Enable = Callable[[Registers], Array | None]
"""The lanes that an instruction writes, where that is not simply EXEC."""

_KEEP_INPUT_DENORMALS, _KEEP_OUTPUT_DENORMALS = 1, 2
_DENORMAL_SHIFTS = {"f32": F32_DENORMAL_SHIFT, "f16": F16_DENORMAL_SHIFT, "f64": F16_DENORMAL_SHIFT}
_SMALLEST_NORMAL: dict[str, Any] = {
    "f32": np.finfo(np.float32).smallest_normal,
    "f64": np.finfo(np.float64).smallest_normal,
    "f16": np.finfo(np.float16).smallest_normal,
}


class Part(NamedTuple):
    """One evaluation of an opcode. A packed instruction has two."""

    op: VectorOp
    sources: Sequence[Source]
    destinations: Sequence[Destination]


def _denormal_mode(waves: Waves, kind: str) -> int:
    return waves.mode >> _DENORMAL_SHIFTS[kind] if kind in _DENORMAL_SHIFTS else 3


def evaluate(waves: Waves, part: Part) -> list[Array]:
    """An opcode's raw results under any MODE."""
    op, clamps = part.op, waves.mode & FP16_OVERFLOW
    values = [
        source.read(waves)
        if _denormal_mode(waves, source.kind) & _KEEP_INPUT_DENORMALS
        else flush(source.read(waves), _SMALLEST_NORMAL[source.kind])
        for source in part.sources
    ]
    if clamps and op.results == ("f16",):  # so that an overflow can be told from an infinity
        values = [double(value) if value.dtype == np.float16 else value for value in values]
    computed = (op.without_overflow if clamps and op.without_overflow else op.compute)(*values)
    results = []
    for kind, result in zip(op.results, computed if type(computed) is tuple else [computed], strict=True):
        if clamps and kind == "f16":
            result = clamp_to_f16(result)
        if not _denormal_mode(waves, kind) & _KEEP_OUTPUT_DENORMALS:
            result = flush(result.astype(_SMALLEST_NORMAL[kind].dtype), _SMALLEST_NORMAL[kind])
        encode = VALUE_TYPES[kind].encode
        results.append(encode(result) if encode else result)
    return results


def _general(parts: Sequence[Part], enable: Enable | None) -> Action:
    def run(waves: Waves) -> None:
        lanes = enable(waves) if enable else waves.lanes
        results = [evaluate(waves, part) for part in parts]
        if len(parts) > 1:  # a moved value may still be a view of a register that the other part writes
            results = [[np.array(bits) for bits in part_results] for part_results in results]
        for part, part_results in zip(parts, results, strict=True):
            for destination, bits in zip(part.destinations, part_results, strict=True):
                destination.write(waves, bits, lanes)

    return run


def _simple(part: Part, general: Action) -> Action:
    """The common case, without loops: one result, written under EXEC, in the usual MODE."""
    compute, write, encode = (
        part.op.compute,
        part.destinations[0].write,
        VALUE_TYPES[part.op.results[0]].encode,
    )
    readers = [source.read for source in part.sources]
    has_floats = not _SMALLEST_NORMAL.keys().isdisjoint(part.op.results + part.op.sources)

    def run(waves: Waves) -> None:
        if has_floats and waves.mode != KEEP_DENORMALS:
            general(waves)
            return
        result = compute(*[read(waves) for read in readers])
        write(waves, encode(result) if encode else result, waves.lanes)

    return run


class _TaintRegisters:
    """The uninitialised bits of the registers that one instruction names, in the shape of registers."""

    def __init__(self, waves: Waves, registers: Sequence[int]) -> None:
        self.shape, self.lanes = waves.shape, waves.lanes
        self.v = {index - VGPR: taint.bits_of(waves, index) for index in registers if index >= VGPR}
        self.s = {index: taint.bits_of(waves, index).tolist() for index in registers if index < VGPR}

    def exec_changed(self) -> None:
        """EXEC itself is never tainted."""

    def bits(self, register: int) -> Array:
        if register < VGPR:
            return np.array(self.s[register], np.uint32)
        return np.broadcast_to(self.v[register - VGPR], self.shape)


def _spoiled(anywhere: Any, width: int) -> Array:
    if width == 1:
        return np.asarray(anywhere)
    bits: Array = anywhere * (np.uint64 if width == 64 else np.uint32)((1 << width) - 1)
    return bits


def _raw_compute(part: Part) -> Callable[..., Any]:
    """The opcode's first result, from raw bits to raw bits."""
    encode = VALUE_TYPES[part.op.results[0]].encode

    def compute(*raws: Array) -> Any:
        pairs = zip(part.sources, raws, strict=True)
        computed = part.op.compute(*[source.decode(raw) if source.decode else raw for source, raw in pairs])
        result = computed[0] if type(computed) is tuple else computed
        return encode(result) if encode else result

    return compute


def _result_taints(waves: Waves, file: Registers, part: Part) -> list[Array]:
    op = part.op
    taints = {
        index: source.raw(file) & 0xFFFF if VALUE_TYPES[source.kind].width == 16 else source.raw(file)
        for index, source in enumerate(part.sources)
        if any(waves.tainted >> register & 1 for register in source.registers)
    }
    width = VALUE_TYPES[op.results[0]].width
    first, anywhere = _spoiled(np.False_, width), np.False_
    for index, bits in taints.items():
        anywhere = anywhere | (bits != 0)
        if op.part_width and index < 2:
            first = first | _spoiled(bits != 0, op.part_width) << op.part_width * index
        elif index not in op.bitwise:
            first = first | _spoiled(bits != 0, width)
    if exact := {index: bits for index, bits in taints.items() if index in op.bitwise}:
        spread = bitwise_spread(_raw_compute(part), [source.raw(waves) for source in part.sources], exact)
        first = first | (spread | -spread & _spoiled(np.True_, width) if op.carries else spread)
    return [first, *(_spoiled(anywhere, VALUE_TYPES[kind].width) for kind in op.results[1:])]


def build(parts: Sequence[Part], traits: int = 0, enable: Enable | None = None) -> Runnable:
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    merges: tuple[int, ...] = ()
    for part in parts:
        for source in part.sources:
            reads += source.registers
        for destination in part.destinations:
            writes += destination.registers
            if destination.merges or enable:
                merges += destination.registers
    run = _general(parts, enable)
    if len(parts) == len(parts[0].destinations) == 1 and not enable:
        run = _simple(parts[0], run)

    def run_tainted(waves: Waves) -> None:
        file = _TaintRegisters(waves, reads + writes)
        lanes = enable(waves) if enable else waves.lanes
        results = [_result_taints(waves, file, part) for part in parts]
        for part, part_results in zip(parts, results, strict=True):
            for destination, bits in zip(part.destinations, part_results, strict=True):
                destination.write(file, bits, lanes)
        origin = taint.origin_of(waves, reads + writes)
        for register in writes:
            taint.assign(waves, register, file.bits(register), origin)
        run(waves)

    op = parts[0].op
    addend = parts[0].sources[-1].registers if op.traits & Trait.DOT else ()
    return Runnable(
        Unit.VALU,
        run,
        run_tainted,
        reads=reads,
        writes=writes,
        merges=merges,
        traits=traits | op.traits,
        data=addend,
    )
