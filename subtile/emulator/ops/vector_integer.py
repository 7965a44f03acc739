"""The vector ALU's integer and bit opcodes."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from subtile.emulator.hardware import Array
from subtile.emulator.operation import Trait
from subtile.emulator.ops.vector_op import VectorOp, op

_TWO, _THREE = "u32 = u32 u32", "u32 = u32 u32 u32"
_ONE = np.uint32(1)
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint32)

COMPARISONS: dict[str, Callable[[Array, Array], Any]] = {
    "lt": np.less,
    "eq": np.equal,
    "le": np.less_equal,
    "gt": np.greater,
    "ne": np.not_equal,
    "ge": np.greater_equal,
    "f": lambda a, b: np.zeros((), bool),
    "t": lambda a, b: np.ones((), bool),
}


def wide(x: Array) -> Array:
    return x.astype(np.int64)


def median(a: Array, b: Array, c: Array) -> Any:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _u24(x: Array) -> Any:
    return x & 0xFFFFFF


def _i24(x: Array) -> Any:
    return x << 8 >> 8


def _joined(high: Array, low: Array) -> Any:
    return high.astype(np.uint64) << 32 | low


def _signed_field(value: Array, offset: Array, size: Array) -> Any:
    field = value >> (offset & 31) & (1 << (size & 31)) - 1
    sign = 1 << (size & 31) >> 1 & 0x7FFFFFFF
    return (field ^ sign) - sign


@functools.lru_cache(maxsize=256)
def _byte_moves(selectors: int) -> list[Callable[[tuple[Array, Array]], Any]]:
    """A selector that all lanes share, as one shift and mask for each distance that bytes move."""
    masks: dict[tuple[int, int], int] = defaultdict(int)
    for position, selector in enumerate(selectors.to_bytes(4, "little")):
        if selector < 8:
            masks[selector // 4, 8 * (position - selector % 4)] |= 0xFF << 8 * position
        elif selector != 12:
            return []

    def move(source: int, distance: int, mask: int) -> Callable[[tuple[Array, Array]], Any]:
        shift, by, kept = (
            np.left_shift if distance > 0 else np.right_shift,
            np.uint32(abs(distance)),
            np.uint32(mask),
        )
        return lambda pair: (shift(pair[source], by) if distance else pair[source]) & kept

    return [move(*key, mask) for key, mask in masks.items()]


def _permute(high: Array, low: Array, selectors: Array) -> Any:
    """Selector 0-7 is a byte, 8-11 the sign of a half, 12 is 0x00, and anything above is 0xFF."""
    if selectors.ndim == 0 and (moves := _byte_moves(int(selectors))):
        return functools.reduce(np.bitwise_or, [move((low, high)) for move in moves])
    pool = _joined(high, low)
    result: Any = np.uint64(0)
    for position in (0, 8, 16, 24):
        selector = selectors >> position & 0xFF
        byte = pool >> 8 * (selector & 7) & 0xFF
        if selector.max() > 7:
            sign = (pool >> 16 * (selector & 3) + 15 & 1) * 0xFF
            special = np.where(selector < 12, sign, (selector > 12) * np.uint64(0xFF))
            byte = np.where(selector < 8, byte, special)
        result = result | byte << position
    return result


def _reverse_bits(x: Array) -> Any:
    a, b, c, d = (_REVERSED_BYTES[x >> shift & 0xFF] for shift in (0, 8, 16, 24))
    return a << 24 | b << 16 | c << 8 | d


def _leading_zeros(x: Array) -> Array:
    return np.where(x == 0, -1, 32 - np.frexp(x.astype(np.float64))[1])


def truth_table(table: int) -> Callable[[Array, Array, Array], Array]:
    """`v_bitop3`: bit 4a + 2b + c of `table` is the result for input bits a, b and c."""

    def compute(a: Array, b: Array, c: Array) -> Array:
        result: Array = a & 0
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return compute


def _with_carry(total: Array) -> tuple[Array, Array]:
    return total, total >> 32 != 0


def _multiply_add_u64(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    total = a.astype(np.uint64) * b + c
    return total, total < c


def _multiply_add_i64(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The second result is bit 64 of the exact sum, which is its sign."""
    product = wide(a) * b
    total = product + c
    return total, np.where((product < 0) == (c < 0), c < 0, total < 0)


def dot(bits: int, a_sign: str, b_sign: str, sign: str) -> VectorOp:
    """A sign is `i` or `u`."""

    def compute(a: Array, b: Array, addend: Array) -> Any:
        tops = range(0, 32, bits)
        return wide(addend) + sum(wide(a << top >> 32 - bits) * (b << top >> 32 - bits) for top in tops)

    signature = f"{sign}32 = {a_sign}32 {b_sign}32 {sign}32"
    return op(signature, compute, saturating=_clamped(f"{sign}32", compute), traits=Trait.DOT)


def lane_count(wave_size: int, is_high: bool) -> VectorOp:
    """`v_mbcnt`: the bits of one half of a mask that belong to lower lanes, plus an addend."""
    below = (np.uint64(1) << np.arange(wave_size, dtype=np.uint64)) - np.uint64(1) >> 32 * is_high
    return op(_TWO, lambda x, addend: np.bitwise_count(x & below) + addend)


def _clamped(kind: str, exact: Callable[..., Any]) -> Callable[..., Any]:
    limits = np.iinfo(f"{kind[0]}{int(kind[1:]) // 8}")
    return lambda *sources: np.clip(exact(*sources), limits.min, limits.max)


def _carrying(signature: str, compute: Callable[..., Any], **details: Any) -> VectorOp:
    """A sum or product. Unless `bitwise` says otherwise, every source is a term or a factor."""
    terms = tuple(index for index, kind in enumerate(signature.split("=")[1].split()) if kind != "mask")
    return op(signature, compute, carries=True, **{"bitwise": terms} | details)


def _sums(kind: str) -> dict[str, VectorOp]:
    def entry(compute: Callable[[Array, Array], Any]) -> VectorOp:
        saturating = _clamped(kind, lambda a, b: compute(wide(a), wide(b)))
        newer = kind == "i16"
        return _carrying(
            f"{kind} = {kind} {kind}",
            compute,
            saturating=saturating,
            keeps_other_half=newer,
        )

    return {
        f"v_add_{kind}": entry(np.add),
        f"v_sub_{kind}": entry(np.subtract),
        f"v_subrev_{kind}": entry(lambda a, b: b - a),
    }


def _orderings(kind: str) -> dict[str, VectorOp]:
    two, three = f"{kind} = {kind} {kind}", f"{kind} = {kind} {kind} {kind}"
    return {
        f"v_min_{kind}": op(two, np.minimum),
        f"v_max_{kind}": op(two, np.maximum),
        f"v_min3_{kind}": op(three, lambda a, b, c: np.minimum(np.minimum(a, b), c), keeps_other_half=True),
        f"v_max3_{kind}": op(three, lambda a, b, c: np.maximum(np.maximum(a, b), c), keeps_other_half=True),
        f"v_maxmin_{kind}": op(three, lambda a, b, c: np.minimum(np.maximum(a, b), c)),
        f"v_minmax_{kind}": op(three, lambda a, b, c: np.maximum(np.minimum(a, b), c)),
        f"v_med3_{kind}": op(three, median, keeps_other_half=True),
    }


def _shifts(n: int) -> dict[str, VectorOp]:
    count = "16" if n == 16 else "32"
    unsigned, signed = f"u{n} = u{count} u{n}", f"i{n} = i{count} i{n}"
    return {
        f"v_lshlrev_b{n}": op(unsigned, lambda shift, x: x << (shift & n - 1), bitwise=(1,)),
        f"v_lshrrev_b{n}": op(unsigned, lambda shift, x: x >> (shift & n - 1), bitwise=(1,)),
        f"v_ashrrev_i{n}": op(signed, lambda shift, x: x >> (shift & n - 1), bitwise=(1,)),
    }


def _bits(signature: str, compute: Callable[..., Any], *sources: int) -> VectorOp:
    return op(signature, compute, bitwise=sources)


_MOVE = _bits("u32 = u32", lambda x: x, 0)
_CARRY_OUT, _CARRY_IN = "u32 mask = u32 u32", "u32 mask = u32 u32 mask"

OPS: dict[str, VectorOp] = {
    **{name: entry for kind in ("u32", "i32", "u16", "i16") for name, entry in _sums(kind).items()},
    **{name: entry for kind in ("u32", "i32", "u16", "i16") for name, entry in _orderings(kind).items()},
    **{name: entry for width in (16, 32, 64) for name, entry in _shifts(width).items()},
    **{
        f"v_cmp_{name}_{kind}": op(f"mask = {kind} {kind}", compare)
        for name, compare in COMPARISONS.items()
        for kind in ("u16", "i16", "u32", "i32", "u64", "i64")
    },
    **dict.fromkeys(("v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"), _MOVE),
    "v_mov_b64": _bits("u64 = u64", lambda x: x, 0),
    "v_cndmask_b32": _bits("u32 = b32 b32 mask", lambda a, b, mask: np.where(mask, b, a), 0, 1),
    "v_not_b32": _bits("u32 = u32", np.invert, 0),
    "v_and_b32": _bits(_TWO, np.bitwise_and, 0, 1),
    "v_or_b32": _bits(_TWO, np.bitwise_or, 0, 1),
    "v_xor_b32": _bits(_TWO, np.bitwise_xor, 0, 1),
    "v_xnor_b32": _bits(_TWO, lambda a, b: ~(a ^ b), 0, 1),
    "v_xor3_b32": _bits(_THREE, lambda a, b, c: a ^ b ^ c, 0, 1, 2),
    "v_mov_b16": _bits("b16 = b16", lambda x: x, 0),
    "v_not_b16": _bits("u16 = u16", np.invert, 0),
    "v_and_b16": _bits("u16 = u16 u16", np.bitwise_and, 0, 1),
    "v_or_b16": _bits("u16 = u16 u16", np.bitwise_or, 0, 1),
    "v_xor_b16": _bits("u16 = u16 u16", np.bitwise_xor, 0, 1),
    "v_cndmask_b16": _bits("b16 = b16 b16 mask", lambda a, b, mask: np.where(mask, b, a), 0, 1),
    "v_cvt_u32_u16": _bits("u32 = u16", lambda x: x, 0),
    "v_cvt_i32_i16": _bits("i32 = i16", lambda x: x, 0),
    "v_or3_b32": _bits(_THREE, lambda a, b, c: a | b | c, 0, 1, 2),
    "v_and_or_b32": _bits(_THREE, lambda a, b, c: a & b | c, 0, 1, 2),
    "v_lshl_or_b32": _bits(_THREE, lambda a, shift, c: a << (shift & 31) | c, 0, 2),
    "v_bfi_b32": _bits(_THREE, lambda mask, a, b: mask & a | ~mask & b, 0, 1, 2),
    "v_bfm_b32": op(_TWO, lambda size, low: (_ONE << (size & 31)) - _ONE << (low & 31)),
    "v_bfe_u32": _bits(_THREE, lambda x, low, size: x >> (low & 31) & (_ONE << (size & 31)) - _ONE, 0),
    "v_bfe_i32": _bits("i32 = i32 i32 i32", _signed_field, 0),
    "v_bfrev_b32": _bits("u32 = u32", _reverse_bits, 0),
    "v_perm_b32": _bits(_THREE, _permute, 0, 1),
    "v_alignbit_b32": _bits(_THREE, lambda high, low, shift: _joined(high, low) >> (shift & 31), 0, 1),
    "v_alignbyte_b32": _bits(_THREE, lambda high, low, shift: _joined(high, low) >> 8 * (shift & 3), 0, 1),
    "v_ffbh_u32": op("u32 = u32", _leading_zeros),
    "v_ffbh_i32": op("u32 = i32", lambda x: _leading_zeros(np.maximum(x, ~x))),
    "v_ffbl_b32": op("u32 = u32", lambda x: np.where(x == 0, -1, wide(np.bitwise_count(~x & x - _ONE)))),
    "v_bcnt_u32_b32": op(_TWO, lambda x, addend: np.bitwise_count(x) + addend),
    "v_add3_u32": _carrying(_THREE, lambda a, b, c: a + b + c),
    "v_xad_u32": _carrying(_THREE, lambda a, b, c: (a ^ b) + c),
    "v_lshl_add_u32": _carrying(_THREE, lambda a, shift, c: (a << (shift & 31)) + c, bitwise=(0, 2)),
    "v_add_lshl_u32": _carrying(_THREE, lambda a, b, shift: a + b << (shift & 31), bitwise=(0, 1)),
    "v_lshl_add_u64": _carrying(
        "u64 = u64 u32 u64", lambda a, shift, c: (a << (shift & 7)) + c, bitwise=(0, 2)
    ),
    "v_add_co_u32": _carrying(_CARRY_OUT, lambda a, b: _with_carry(wide(a) + b)),
    "v_sub_co_u32": _carrying(_CARRY_OUT, lambda a, b: _with_carry(wide(a) - b)),
    "v_subrev_co_u32": _carrying(_CARRY_OUT, lambda a, b: _with_carry(wide(b) - a)),
    "v_addc_co_u32": _carrying(_CARRY_IN, lambda a, b, carry: _with_carry(wide(a) + b + carry)),
    "v_subb_co_u32": _carrying(_CARRY_IN, lambda a, b, borrow: _with_carry(wide(a) - b - borrow)),
    "v_subbrev_co_u32": _carrying(_CARRY_IN, lambda a, b, borrow: _with_carry(wide(b) - a - borrow)),
    "v_mul_lo_u32": _carrying(_TWO, np.multiply),
    "v_mul_lo_u16": _carrying("u16 = u16 u16", np.multiply),
    "v_mul_hi_u32": op(_TWO, lambda a, b: a.astype(np.uint64) * b >> 32),
    "v_mul_hi_i32": op("i32 = i32 i32", lambda a, b: wide(a) * b >> 32),
    "v_mul_u32_u24": _carrying(_TWO, lambda a, b: _u24(a) * _u24(b)),
    "v_mul_i32_i24": _carrying("i32 = i32 i32", lambda a, b: _i24(a) * _i24(b)),
    "v_mul_hi_u32_u24": op(_TWO, lambda a, b: wide(_u24(a)) * _u24(b) >> 32),
    "v_mul_hi_i32_i24": op("i32 = i32 i32", lambda a, b: wide(_i24(a)) * _i24(b) >> 32),
    "v_mad_u32_u24": _carrying(_THREE, lambda a, b, c: _u24(a) * _u24(b) + c),
    "v_mad_i32_i24": _carrying("i32 = i32 i32 i32", lambda a, b, c: _i24(a) * _i24(b) + c),
    "v_mad_legacy_u16": _carrying("u16 = u16 u16 u16", lambda a, b, c: a * b + c),
    "v_mad_u16": _carrying("u16 = u16 u16 u16", lambda a, b, c: a * b + c, keeps_other_half=True),
    "v_mad_i16": _carrying("i16 = i16 i16 i16", lambda a, b, c: a * b + c, keeps_other_half=True),
    "v_mad_u32_u16": _carrying("u32 = u16 u16 u32", lambda a, b, c: wide(a) * b + c),
    "v_mad_i32_i16": _carrying("i32 = i16 i16 i32", lambda a, b, c: wide(a) * b + c),
    "v_mad_u64_u32": _carrying("u64 mask = u32 u32 u64", _multiply_add_u64),
    "v_mad_i64_i32": _carrying("i64 mask = i32 i32 i64", _multiply_add_i64),
    "v_sad_u32": op(_THREE, lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
    "v_cvt_pk_u16_u32": op(_TWO, lambda a, b: np.minimum(a, 0xFFFF) | np.minimum(b, 0xFFFF) << 16),
    "v_cvt_pk_i16_i32": op(
        "i32 = i32 i32", lambda a, b: np.clip(a, -32768, 32767) & 0xFFFF | np.clip(b, -32768, 32767) << 16
    ),
    **{
        f"v_dot{32 // bits}_{sign}32_{sign}{bits}": dot(bits, sign, sign, sign)
        for sign in "iu"
        for bits in (4, 8, 16)
    },
    **{
        f"v_dot{32 // bits}c_i32_i{bits}": dataclasses.replace(dot(bits, "i", "i", "i"), accumulates=True)
        for bits in (4, 8, 16)
    },
}
