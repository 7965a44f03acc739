"""CDNA's matrix opcodes. `matrix_batch` runs them."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Factor
from subtile.emulator.ops import formats
from subtile.emulator.ops.matrix_batch import matrix_operation
from subtile.emulator.ops.mfma_layout import InputFormat, shared_layout
from subtile.emulator.syntax import Statement
from subtile.emulator.targets import CDNA2, CDNA4

_F8F6F4 = (formats.E4M3, formats.E5M2, formats.E2M3, formats.E3M2, formats.E2M1)
_EIGHT_BIT = ("fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8")
_LANE = np.arange(64)
_PIPELINES: dict[str, Literal["f32", "f64"]] = {"f32": "f32", "f64": "f64"}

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
    (16, 4, 8, ("f32", "f64")),
    (32, 2, 16, ("f32",)),
    (4, 4, 2, ("f16", "bf16", "i8")),
    (4, 1, 2, ("f32",)),
    (4, 4, 4, ("f64",)),
]
_CDNA2_OPCODES = [
    (16, 16, 8, ("f16", "bf16_1k", "i8")),
    (32, 8, 16, ("f16", "bf16_1k", "i8")),
    (16, 8, 8, ("bf16",)),
    (32, 4, 16, ("bf16",)),
    (16, 4, 8, ("f32", "f64")),
    (32, 2, 16, ("f32",)),
    (4, 4, 2, ("f16", "bf16_1k", "i8")),
    (4, 2, 2, ("bf16",)),
    (4, 1, 2, ("f32",)),
    (4, 4, 4, ("f64",)),
]


def _result_of(inputs: str) -> str:
    return {"i8": "i32", "f64": "f64"}.get(inputs, "f32")


def _blocks(size: int, inputs: str) -> int:
    return 1 if size > 4 else 4 if inputs == "f64" else 16


def _broadcasts(statement: Statement, blocks: int) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    """`cbsz` and `abid` share one block's A among 2^cbsz blocks. `blgp` rearranges B's lanes."""
    share, chosen, pattern = 1 << statement.number("cbsz"), statement.number("abid"), statement.number("blgp")
    if share > blocks or chosen >= share:
        raise Unmodelled("a broadcast of A over more blocks than the opcode has")
    lane, per_block = _LANE, len(_LANE) // blocks
    a_lanes = (lane // per_block // share * share + chosen) * per_block + lane % per_block
    b_lanes = [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *(lane % 16 + 16 * i for i in range(4))]
    a = tuple(a_lanes.tolist()) if share > 1 else None
    return a, tuple(b_lanes[pattern].tolist()) if pattern else None


def _bind(size: int, depth: int, passes: int, inputs: str, statement: Statement) -> Runnable:
    d, a, b, c, *scales = statement.operands
    architecture, blocks = statement.architecture, _blocks(size, inputs)
    forms: Sequence[InputFormat] = [inputs] * 2
    lanes: tuple[tuple[int, ...] | None, ...] = (None, None)
    if inputs == "f8f6f4":
        codes = statement.number("cbsz"), statement.number("blgp")
        if max(codes) >= len(_F8F6F4):
            raise Unmodelled(f"f8f6f4 format {max(codes)}")
        forms = [_F8F6F4[code] for code in codes]
        passes *= 2 if min(codes) < 2 else 1
    elif inputs == "f64":
        passes *= 2 if architecture is CDNA4 else 1
    elif statement.modifiers:
        lanes = _broadcasts(statement, blocks)
    if inputs in _EIGHT_BIT:
        forms = [formats.eight_bit(name, architecture) for name in inputs.split("_")]
    if not all(operand.is_vector for operand in scales):
        raise Unmodelled("a scalar or constant scale of an MFMA")
    factors = [Factor(a.registers), Factor(b.registers)]
    if scales:
        low, high = statement.numbers("op_sel"), statement.numbers("op_sel_hi")
        factors = [
            Factor(x.registers, scales[i].registers, low[i] + 2 * high[i]) for i, x in enumerate((a, b))
        ]
    layout = shared_layout(
        size,
        depth,
        blocks,
        *forms,
        _result_of(inputs),
        result_run=1 if inputs == "f64" else 4,
        flushes=architecture is CDNA2 and inputs in ("f16", "bf16"),
        scaled=bool(scales),
        a_lanes=lanes[0],
        b_lanes=lanes[1],
    )
    return matrix_operation(statement, layout, _PIPELINES.get(inputs, "xdl"), passes, d, factors, c)


def _binders() -> dict[str, Callable[[Statement], Runnable]]:
    binders: dict[str, Callable[[Statement], Runnable]] = {}
    for size, depth, passes, all_inputs in _OPCODES:
        for inputs in all_inputs:
            blocks = f"{_blocks(size, inputs)}b_" * (size == 4)
            name = f"{_result_of(inputs)}_{size}x{size}x{depth}_{blocks}{inputs}"
            binders[f"v_mfma_{name}"] = functools.partial(_bind, size, depth, passes, inputs)
            if inputs == "f8f6f4":
                binders[f"v_mfma_scale_{name}"] = binders[f"v_mfma_{name}"]
    for size, depth, passes, all_inputs in _CDNA2_OPCODES:
        for inputs in all_inputs:
            name = f"v_mfma_{_result_of(inputs)}_{size}x{size}x{depth}{inputs}"
            binders[name] = functools.partial(_bind, size, depth, passes, inputs.removesuffix("_1k"))
    return binders


BINDERS = _binders()
