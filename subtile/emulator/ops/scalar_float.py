"""The floating-point opcodes of the scalar ALU (RDNA3.5 on) and of the pseudo-scalar unit (RDNA4)."""

import functools
from collections.abc import Callable

import numpy as np

from subtile.emulator import taint
from subtile.emulator.action import Runnable
from subtile.emulator.hardware import SCC, U32, Array
from subtile.emulator.operation import Unit
from subtile.emulator.ops import vector_float
from subtile.emulator.ops.vector_engine import Part, evaluate
from subtile.emulator.ops.vector_op import VectorOp
from subtile.emulator.ops.vector_operands import source
from subtile.emulator.syntax import Statement
from subtile.emulator.waves import Waves

_ARITHMETIC = ("add", "sub", "mul", "min", "max", "fmac", "ceil", "floor", "trunc", "rndne")
_COMPARISONS = ("lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt")
_CONVERSIONS = ("f32_i32", "f32_u32", "i32_f32", "u32_f32", "f16_f32", "f32_f16")


def _bind(op: VectorOp, unit: Unit, statement: Statement) -> Runnable:
    """Each computes what the vector opcode of that name does."""
    inputs = statement.operands
    (result,) = (SCC,) if op.results == ("mask",) else inputs[0].registers
    if result != SCC:
        inputs = inputs[1:] + inputs[: op.accumulates]
    part = Part(op, list(map(source, inputs, op.sources)), ())
    reads = tuple(register for operand in inputs for register in operand.registers)

    def run(waves: Waves) -> None:
        (bits,) = evaluate(waves, part)
        waves.s[result] = np.broadcast_to(bits, (waves.count, 1))[:, 0].astype(np.uint32).tolist()

    def run_tainted(waves: Waves) -> None:
        spoiled: Array = np.zeros(waves.count, bool)
        for register in reads:
            spoiled |= taint.bits_of(waves, register) != 0
        taint.assign(waves, result, spoiled * np.uint32(U32), taint.origin_of(waves, reads))
        run(waves)

    return Runnable(unit, run, run_tainted, reads=reads, writes=(result,), traits=op.traits)


_SCALAR = [
    *(f"{name}_{kind}" for name in _ARITHMETIC for kind in ("f32", "f16")),
    *(f"cmp_{name}_{kind}" for name in _COMPARISONS for kind in ("f32", "f16")),
    *(f"cvt_{kinds}" for kinds in _CONVERSIONS),
    *("fmaak_f32", "fmamk_f32"),
]
_PSEUDO_SCALAR = [
    f"{name}_{kind}" for name in ("exp", "log", "rcp", "rsq", "sqrt") for kind in ("f32", "f16")
]

BINDERS: dict[str, Callable[[Statement], Runnable]] = {
    f"{prefix}_{name}": functools.partial(_bind, vector_float.OPS[f"v_{name}"], unit)
    for prefix, names, unit in (("s", _SCALAR, Unit.SALU), ("v_s", _PSEUDO_SCALAR, Unit.VALU))
    for name in names
}
