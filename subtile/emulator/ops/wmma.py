"""RDNA's matrix opcodes, for waves of 32. `matrix_batch` runs them."""

import functools
from collections.abc import Callable, Sequence

from subtile.emulator.action import Runnable
from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Factor
from subtile.emulator.ops import formats
from subtile.emulator.ops.matrix_batch import matrix_operation
from subtile.emulator.ops.mfma_layout import InputFormat, shared_layout
from subtile.emulator.syntax import Statement
from subtile.emulator.targets import RDNA3

# The result's type, the depth and the inputs' type; then passes of four cycles on RDNA3 and on RDNA4.
_OPCODES = [
    ("f32", 16, "f16", 8, 4),
    ("f32", 16, "bf16", 8, 4),
    ("f16", 16, "f16", 8, 4),
    ("bf16", 16, "bf16", 8, 4),
    ("i32", 16, "iu8", 8, 2),
    ("i32", 16, "iu4", 4, 2),
    ("i32", 32, "iu4", 0, 2),
    *(("f32", 16, f"{a}_{b}", 0, 2) for a in ("fp8", "bf8") for b in ("fp8", "bf8")),
]


def _input_formats(inputs: str, statement: Statement) -> Sequence[InputFormat]:
    if inputs.startswith("iu"):
        # The guides want the third bit clear, but AMD's own RDNA3 kernels set it, and C is still added.
        return [f"{'i' if signed else 'u'}{inputs[2:]}" for signed in statement.numbers("neg_lo")[:2]]
    if "_" in inputs:
        return [formats.eight_bit(name, statement.architecture) for name in inputs.split("_")]
    return [inputs] * 2


def _bind(result: str, depth: int, inputs: str, passes: Sequence[int], statement: Statement) -> Runnable:
    d, a, b, c = statement.operands
    is_rdna3, half = statement.architecture is RDNA3, None
    if is_rdna3 and result in ("f16", "bf16"):
        *others, half, _ = statement.numbers("op_sel")
        if any(others):
            raise Unmodelled("op_sel on a WMMA's A or B")
    layout = shared_layout(
        16,
        depth,
        1,
        *_input_formats(inputs, statement),
        result,
        wave_size=32,
        copies=2 if is_rdna3 else 1,
        result_run=1 if is_rdna3 else 8,
        result_half=half,
        flushes=is_rdna3 and inputs == "bf16",
        saturates=result == "i32" and statement.flag("clamp"),
    )
    factors = [Factor(a.registers), Factor(b.registers)]
    return matrix_operation(statement, layout, "wmma", passes[not is_rdna3], d, factors, c)


BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    f"v_wmma_{result}_16x16x{depth}_{inputs}": functools.partial(_bind, result, depth, inputs, passes)
    for result, depth, inputs, *passes in _OPCODES
}
