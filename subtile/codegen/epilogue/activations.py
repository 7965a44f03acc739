"""Activation functions, applied in place."""

from functools import lru_cache
from math import e, log2, pi, sqrt

from subtile.codegen import scalars
from subtile.codegen.code import Instructions
from subtile.codegen.conversions import float_bits, in_fours
from subtile.isa import Instruction, Register, op

_T = scalars.VECTOR_TEMPORARIES
_GELU_SLOPE = -2 * sqrt(2 / pi) * log2(e)
_GELU_CUBIC = 0.044715
_FLOOR = -1e4  # the sigmoid is 0 well above this, and 0 times minus infinity would be NaN


@lru_cache(maxsize=256)
def activate(kind: str, values: Register, integer: bool) -> Instructions:
    if integer:
        return tuple(op.v_max_i32(value, 0, value) for value in values)
    instructions: list[Instruction] = []
    if kind == "gelu":
        instructions.append(op.v_mov_b32(_T[4], float_bits(_GELU_SLOPE * _GELU_CUBIC)))
    for group in in_fours(list(values)):
        instructions += (
            _relu(group) if kind == "relu" else _times_sigmoid(kind, [value for value, _ in group])
        )
    return tuple(instructions)


def _relu(group: list[tuple[Register, Register]]) -> list[Instruction]:
    """A compare keeps NaN, where v_max would turn it into 0."""
    compares = [op.v_cmp_ngt_f32(mask, 0, value) for value, mask in group]
    return [*compares, *(op.v_cndmask_b32(value, 0, value, mask) for value, mask in group)]


def _times_sigmoid(kind: str, values: list[Register]) -> list[Instruction]:
    """x / (1 + 2**t). GELU's tanh form is that too, since (1 + tanh(u)) / 2 is the sigmoid of 2u."""

    def chain(x: Register, t: Register) -> list[Instruction]:
        if kind == "gelu":
            cubic = op.v_fmaak_f32(t, t, _T[4], float_bits(_GELU_SLOPE))
            exponent = [op.v_mul_f32(t, x, x), cubic, op.v_mul_f32(t, t, x)]
        else:
            exponent = [op.v_mul_f32(t, float_bits(-log2(e)), x)]
        sigmoid = op.v_exp_f32(t, t), op.v_add_f32(t, "1.0", t), op.v_rcp_f32(t, t)
        return [*exponent, *sigmoid, op.v_max_f32(x, float_bits(_FLOOR), x), op.v_mul_f32(x, x, t)]

    chains = [chain(value, _T[index]) for index, value in enumerate(values)]
    return [instruction for level in zip(*chains, strict=True) for instruction in level]
