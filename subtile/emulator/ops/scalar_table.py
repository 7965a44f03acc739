"""The scalar ALU's opcodes, as functions of Python integers. A result is cut to its destination's width."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from subtile.emulator.hardware import U32


@dataclass(frozen=True)
class ScalarOp:
    kinds: str
    """The destination's kind, then each source's: u32, i32, u64, i64, or the unnamed scc."""
    compute: Callable[..., int]
    scc: Callable[[int], int] | None = None
    """SCC from the result before it is cut."""
    bitwise: int = 0
    """How many leading sources reach the result bit by bit."""
    accumulates: bool = False
    """Whether the destination is also the first source."""


def _nonzero(width: int) -> Callable[[int], int]:
    mask = (1 << width) - 1
    return lambda result: 1 if result & mask else 0


def _carry(result: int) -> int:
    return 1 if result >> 32 else 0


def _overflow(result: int) -> int:
    return 0 if -(1 << 31) <= result < 1 << 31 else 1


def _pick(first_wins: Callable[[int, int], bool]) -> Callable[[int, int], int]:
    """Minimum or maximum, with bit 32 set when the first source is chosen."""
    return lambda a, b: a & U32 | 1 << 32 if first_wins(a, b) else b & U32


def _field(width: int, signed: bool) -> Callable[[int, int], int]:
    def extract(value: int, control: int) -> int:
        size = control >> 16 & 0x7F
        field = value >> (control & width - 1) & (1 << size) - 1
        return field - (1 << size) if signed and size and field >> size - 1 else field

    return extract


def _sign_extend(width: int) -> Callable[[int], int]:
    sign = 1 << width - 1
    return lambda value: (value & 2 * sign - 1 ^ sign) - sign


def _shift_add(shift: int) -> ScalarOp:
    return ScalarOp("u32 u32 u32", lambda a, b: (a << shift) + b, _carry)


LOGIC: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
_COMPARISONS = {
    "eq": operator.eq,
    "lg": operator.ne,
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
}


def _of_width(n: int) -> dict[str, ScalarOp]:
    """The opcodes that come in 32 and in 64 bits."""
    u, i, nonzero, last = f"u{n}", f"i{n}", _nonzero(n), n - 1
    return {
        **{f"s_{name}_b{n}": ScalarOp(f"{u} {u} {u}", logic, nonzero, 2) for name, logic in LOGIC.items()},
        f"s_mov_b{n}": ScalarOp(f"{u} {u}", operator.pos, bitwise=1),
        f"s_not_b{n}": ScalarOp(f"{u} {u}", operator.invert, nonzero, 1),
        f"s_cselect_b{n}": ScalarOp(f"{u} {u} {u} scc", lambda a, b, scc: a if scc else b, bitwise=2),
        f"s_cmov_b{n}": ScalarOp(f"{u} {u} {u} scc", lambda old, a, scc: a if scc else old, None, 2, True),
        f"s_lshl_b{n}": ScalarOp(f"{u} {u} u32", lambda a, b: a << (b & last), nonzero, 1),
        f"s_lshr_b{n}": ScalarOp(f"{u} {u} u32", lambda a, b: a >> (b & last), nonzero, 1),
        f"s_ashr_i{n}": ScalarOp(f"{u} {i} u32", lambda a, b: a >> (b & last), nonzero, 1),
        f"s_bfm_b{n}": ScalarOp(f"{u} u32 u32", lambda size, low: (1 << (size & last)) - 1 << (low & last)),
        f"s_bfe_u{n}": ScalarOp(f"{u} {u} u32", _field(n, signed=False), nonzero, 1),
        f"s_bfe_i{n}": ScalarOp(f"{u} {i} u32", _field(n, signed=True), nonzero, 1),
        f"s_brev_b{n}": ScalarOp(f"{u} {u}", lambda a: int(f"{a:0{n}b}"[::-1], 2), bitwise=1),
        f"s_bcnt0_i32_b{n}": ScalarOp(f"u32 {u}", lambda a: n - a.bit_count(), nonzero),
        f"s_bcnt1_i32_b{n}": ScalarOp(f"u32 {u}", int.bit_count, nonzero),
        f"s_ff1_i32_b{n}": ScalarOp(f"u32 {u}", lambda a: (a & -a).bit_length() - 1),
        f"s_flbit_i32_b{n}": ScalarOp(f"u32 {u}", lambda a: n - a.bit_length() if a else -1),
        f"s_bitset0_b{n}": ScalarOp(f"{u} {u} u32", lambda old, b: old & ~(1 << (b & last)), None, 1, True),
        f"s_bitset1_b{n}": ScalarOp(f"{u} {u} u32", lambda old, b: old | 1 << (b & last), None, 1, True),
        f"s_bitcmp0_b{n}": ScalarOp(f"scc {u} u32", lambda a, b: ~a >> (b & last) & 1, bitwise=1),
        f"s_bitcmp1_b{n}": ScalarOp(f"scc {u} u32", lambda a, b: a >> (b & last) & 1, bitwise=1),
    }


OPS: dict[str, ScalarOp] = {
    **_of_width(32),
    **_of_width(64),
    **{
        f"s_{family}_{name}_{kind}": ScalarOp(f"scc {kind} {kind}", compare)
        for family in ("cmp", "cmpk")
        for name, compare in _COMPARISONS.items()
        for kind in ("i32", "u32")
    },
    **{f"s_cmp_{name}_u64": ScalarOp("scc u64 u64", _COMPARISONS[name]) for name in ("eq", "lg")},
    **{f"s_lshl{shift}_add_u32": _shift_add(shift) for shift in (1, 2, 3, 4)},
    **{
        f"s_min_{kind}": ScalarOp(f"u32 {kind} {kind}", _pick(operator.lt), _carry) for kind in ("i32", "u32")
    },
    **{
        f"s_max_{kind}": ScalarOp(f"u32 {kind} {kind}", _pick(operator.ge), _carry) for kind in ("i32", "u32")
    },
    "s_add_u32": ScalarOp("u32 u32 u32", operator.add, _carry),
    "s_sub_u32": ScalarOp("u32 u32 u32", operator.sub, _carry),
    "s_addc_u32": ScalarOp("u32 u32 u32 scc", lambda a, b, carry: a + b + carry, _carry),
    "s_subb_u32": ScalarOp("u32 u32 u32 scc", lambda a, b, borrow: a - b - borrow, _carry),
    "s_add_i32": ScalarOp("u32 i32 i32", operator.add, _overflow),
    "s_sub_i32": ScalarOp("u32 i32 i32", operator.sub, _overflow),
    "s_mul_i32": ScalarOp("u32 u32 u32", operator.mul),
    "s_mul_hi_u32": ScalarOp("u32 u32 u32", lambda a, b: a * b >> 32),
    "s_mul_hi_i32": ScalarOp("u32 i32 i32", lambda a, b: a * b >> 32),
    "s_abs_i32": ScalarOp("u32 i32", abs, _nonzero(32)),
    "s_absdiff_i32": ScalarOp("u32 u32 u32", lambda a, b: abs(_sign_extend(32)(a - b)), _nonzero(32)),
    "s_flbit_i32": ScalarOp("u32 i32", lambda a: 32 - max(a, ~a).bit_length() if a not in (0, -1) else -1),
    "s_sext_i32_i8": ScalarOp("u32 u32", _sign_extend(8), bitwise=1),
    "s_sext_i32_i16": ScalarOp("u32 u32", _sign_extend(16), bitwise=1),
    "s_pack_ll_b32_b16": ScalarOp("u32 u32 u32", lambda a, b: a & 0xFFFF | b << 16, bitwise=2),
    "s_pack_lh_b32_b16": ScalarOp("u32 u32 u32", lambda a, b: a & 0xFFFF | b & 0xFFFF0000, bitwise=2),
    "s_pack_hh_b32_b16": ScalarOp("u32 u32 u32", lambda a, b: a >> 16 | b & 0xFFFF0000, bitwise=2),
    "s_pack_hl_b32_b16": ScalarOp("u32 u32 u32", lambda a, b: a >> 16 | b << 16, bitwise=2),
    "s_add_u64": ScalarOp("u64 u64 u64", operator.add),
    "s_sub_u64": ScalarOp("u64 u64 u64", operator.sub),
    "s_mul_u64": ScalarOp("u64 u64 u64", operator.mul),
    "s_movk_i32": ScalarOp("u32 i32", operator.pos),
    "s_cmovk_i32": ScalarOp("u32 u32 i32 scc", lambda old, a, scc: a if scc else old, None, 2, True),
    "s_addk_i32": ScalarOp("u32 i32 i32", operator.add, _overflow, accumulates=True),
    "s_mulk_i32": ScalarOp("u32 i32 i32", operator.mul, accumulates=True),
}

WITH_16_BIT_IMMEDIATE = {"s_movk_i32", "s_cmovk_i32", "s_addk_i32", "s_mulk_i32"} | {
    name for name in OPS if name.startswith("s_cmpk_")
}
