"""Activation functions and their derivatives, applied in place. NaN survives each of them."""

from collections.abc import Callable
from math import e, log2, pi, sqrt

from subtile.base import memo
from subtile.codegen import scalars
from subtile.codegen.code import Instructions
from subtile.codegen.conversions import float_bits, in_fours
from subtile.isa import Instruction, Register, op

# Neighbouring values get neighbouring temporaries, and constants get registers, so that chains can be packed.
_TEMPORARIES, _CONSTANTS = scalars.VECTOR_TEMPORARIES.part(1, 4), scalars.VECTOR_TEMPORARIES.part(5, 2)
_SLOPE = scalars.SCALAR_TEMPORARIES[0]
_GELU_SLOPE = 2 * sqrt(2 / pi)
_GELU_CUBIC = 0.044715
# For u >= 0, log2 of the normal distribution's tail is u * P(u) - 1. P is a minimax fit, highest power first.
# The tail is then within 2**-25, and falls to 0 as u grows.
_TAIL = (
    -1.44859461e-06,
    2.41113585e-05,
    -1.20808762e-04,
    -2.76026455e-04,
    7.21905797e-03,
    -5.25850968e-02,
    -4.59185271e-01,
    -1.1511071,
)
_MAGNITUDE = 0x7FFFFFFF
_FLOOR = -1e4  # the sigmoid is 0 well above this, and 0 times minus infinity would be NaN
_FLAT = 100.0  # the sigmoid's slope is 0 beyond this, where x cubed might overflow

Chain = list[Instruction]


@memo.per_kernel
def activate(
    kind: str, values: Register, scratch: Register, bounds: tuple[Register, ...] = ()
) -> Instructions:
    """`bounds` are the scalars that a clamp takes, or a clamped SiLU's slope and limit."""
    if kind == "relu":
        return _replace_where("v_cmp_ngt_f32", 0, values, values)
    if kind == "relu2":
        return *activate("relu", values, scratch), *map(op.v_mul_f32, values, values, values)
    if kind == "gelu_erf":
        constants = map(op.s_mov_b32, scalars.SCALAR_TEMPORARIES, map(float_bits, _TAIL))
        return *constants, *_interleaved(_gelu_erf, values, 2, scratch if scratch.count > 4 else _TEMPORARIES)
    if kind == "clamp":
        return _clamp(values, bounds)
    if kind == "clamped_silu":
        slope, limit = _CONSTANTS
        return (
            *map(op.v_mov_b32, (slope, limit), bounds),
            op.v_mul_f32(slope, float_bits(-log2(e)), slope),
            *_replace_where("v_cmp_nlt_f32", limit, values, values),
            *_interleaved(_sloped_silu, values, 1),
        )
    chains = {"gelu": _gelu, "silu": _silu, "sigmoid": lambda x, t: _sigmoid(x, x)}
    first = _gelu_constants() if kind == "gelu" else [op.v_mov_b32(_CONSTANTS[0], float_bits(-log2(e)))]
    return *first, *_interleaved(chains[kind], values, 1)


@memo.per_kernel
def times_derivative(kind: str, values: Register, at: Register) -> Instructions:
    """Multiply by the derivative at `at`, overwriting that. As in PyTorch, ReLU's is 0 at 0."""
    if kind == "relu":
        return _replace_where("v_cmp_nge_f32", 0, at, values)
    slopes = _interleaved(_gelu_slope, at, 2)
    return *_gelu_constants(), *slopes, *map(op.v_mul_f32, values, values, at)


def clamp_and_add_one(values: Register, limit: Register) -> Instructions:
    """Make the second half of a clamped SiLU's gate."""
    low = scalars.SCALAR_TEMPORARIES[9]
    clamp = op.s_xor_b32(low, limit, _MAGNITUDE + 1), *_clamp(values, (low, limit))
    return *clamp, *(op.v_add_f32(value, "1.0", value) for value in values)


def _clamp(values: Register, bounds: tuple[Register, ...]) -> Instructions:
    low, high = _CONSTANTS
    return (
        *map(op.v_mov_b32, (low, high), bounds),
        *_replace_where("v_cmp_nlt_f32", high, values, values),
        *_replace_where("v_cmp_ngt_f32", low, values, values),
    )


def _replace_where(keep: str, bound: Register | int, tested: Register, values: Register) -> Instructions:
    """Replace each value by `bound` unless the compare holds. v_max and v_min would lose a NaN."""
    instructions: Chain = []
    for tests, group in zip(in_fours(list(tested)), in_fours(list(values)), strict=True):
        instructions += [op[keep](mask, bound, each) for each, mask in tests]
        instructions += [op.v_cndmask_b32(value, bound, value, mask) for value, mask in group]
    return tuple(instructions)


def _interleaved(
    chain: Callable[..., Chain], values: Register, each: int, pool: Register = _TEMPORARIES
) -> Chain:
    """Interleave a few values' chains, with `each` temporaries for one, so that none needs a nop."""
    every, width, instructions = list(values), pool.count // each, list[Instruction]()
    for first in range(0, len(every), width):
        group = enumerate(every[first : first + width])
        chains = [chain(value, *(pool[at + width * own] for own in range(each))) for at, value in group]
        instructions += [step for level in zip(*chains, strict=True) for step in level]
    return instructions


def _gelu_constants() -> Chain:
    slope = -_GELU_SLOPE * log2(e)
    return [
        op.v_mov_b32(_CONSTANTS[0], float_bits(slope * _GELU_CUBIC)),
        op.s_mov_b32(_SLOPE, float_bits(slope)),
    ]


def _logistic(t: Register) -> Chain:
    """1 / (1 + 2**t)."""
    return [op.v_exp_f32(t, t), op.v_add_f32(t, "1.0", t), op.v_rcp_f32(t, t)]


def _sigmoid(x: Register, t: Register) -> Chain:
    return [op.v_mul_f32(t, _CONSTANTS[0], x), *_logistic(t)]


def _gelu_sigmoid(x: Register, t: Register) -> Chain:
    """GELU's (1 + tanh(u)) / 2 is the sigmoid of 2u."""
    cubic = op.v_fma_f32(t, t, _CONSTANTS[0], _SLOPE)
    return [op.v_mul_f32(t, x, x), cubic, op.v_mul_f32(t, t, x), *_logistic(t)]


def _times(x: Register, t: Register) -> Chain:
    return [op.v_max_f32(x, float_bits(_FLOOR), x), op.v_mul_f32(x, x, t)]


def _silu(x: Register, t: Register) -> Chain:
    return [*_sigmoid(x, t), *_times(x, t)]


def _sloped_silu(x: Register, t: Register) -> Chain:
    """Compute x * sigmoid(slope * x). Any floor above the least f32 would be wrong for a gentle slope."""
    floor = op.v_max_f32(x, float_bits(-3.4e38), x)
    return [*_sigmoid(x, t), floor, op.v_mul_f32(x, x, t)]


def _gelu(x: Register, t: Register) -> Chain:
    return [*_gelu_sigmoid(x, t), *_times(x, t)]


def _gelu_erf(x: Register, u: Register, tail: Register) -> Chain:
    """Compute |x| (1 - tail) for a positive x, and |x| (0 - tail) for a negative one."""
    highest, *lower = scalars.SCALAR_TEMPORARIES.part(0, len(_TAIL))
    return [
        op.v_and_b32(u, _MAGNITUDE, x),
        op.v_mov_b32(tail, highest),
        *(op.v_fma_f32(tail, tail, u, each) for each in (*lower, "-1.0")),
        op.v_exp_f32(tail, tail),
        op.v_ashrrev_i32(u, 31, x),
        op.v_bfi_b32(u, u, 0, "1.0"),
        op.v_sub_f32(tail, u, tail),
        op.v_max_f32(x, float_bits(_FLOOR), x),
        op.v_and_b32(x, _MAGNITUDE, x),
        op.v_mul_f32(x, x, tail),
    ]


def _gelu_slope(x: Register, s: Register, t: Register) -> Chain:
    """Compute GELU's derivative, s + s (1 - s) x 2u', where s is the sigmoid of 2u."""
    return [
        *_gelu_sigmoid(x, s),
        op.v_min_f32(x, float_bits(_FLAT), x),
        op.v_max_f32(x, float_bits(-_FLAT), x),
        op.v_mul_f32(t, x, x),
        op.v_mul_f32(t, float_bits(3 * _GELU_CUBIC * _GELU_SLOPE), t),
        op.v_add_f32(t, float_bits(_GELU_SLOPE), t),
        op.v_mul_f32(x, x, t),
        op.v_sub_f32(t, "1.0", s),
        op.v_mul_f32(t, t, s),
        op.v_fma_f32(x, x, t, s),
    ]
