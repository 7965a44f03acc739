"""The instructions with which each architecture turns one dword of narrow elements into bf16 or f16.

Every result is the element's true value, times its scale, rounded once to nearest even. Operands are named:

    w            the loaded dword            o0 to o3   the results, two elements in each
    s            the register of its scale   {byte}     where an 8-bit scale is in it; {bit} too
    t0 to t7     temporaries; t01 is a pair  p0 to p2   what `prepare` has made of the scale
    #0x64006400  a constant that a VGPR holds, since CDNA's three-operand forms take no literal

Instructions go stage by stage across a dword's pairs, so that none needs the result of the one before it.
"""

import re
from functools import cache
from typing import NamedTuple

from subtile.target.arch import Arch

WIDE_TYPES = ("bf16", "f16")
Lines = list[str]
_WHOLE_RESULT = "dst_sel:DWORD dst_unused:UNUSED_PAD"  # by default, SDWA would read the result's old value


class Widening(NamedTuple):
    prepare: tuple[str, ...]  # once for each scale
    convert: tuple[str, ...]  # once for each dword
    constants: tuple[str, ...]
    temporaries: int
    prepared: int


@cache
def widening(arch: Arch, narrow: str, wide: str) -> Widening | None:
    """Find the conversion, or None. Every architecture has one for all but the FNUZ types."""
    if wide not in WIDE_TYPES or narrow not in _BY_TYPE or not (found := _BY_TYPE[narrow](arch, wide)):
        return None
    return _widening(*found)


@cache
def centred_u4(wide: str) -> Widening:
    """Make each code less its zero point, which is exact, and leave the scale for the sum of its products.

    bf16 takes the scale's power of two at no cost. Without it, that sum could overflow where D does not.
    """
    if wide == "f16":
        return _widening(_U4_ZEROS, _U4_CENTRED)
    prepare = ["v_lshlrev_b32 p0, 16, s", "v_and_b32 p0, 0x7f800000, p0", _U4_ADDENDS[0]]
    prepare.append("v_fma_f32 p2, p0, #0x44700000, p1")  # by 960: gfx90a has no v_fmamk_f32
    centred = _widening(prepare, _U4_BIASED + _mixed(["p0"] * 4, ["p1", "p2"] * 2) + _each(4, _HIGH_HALVES))
    return centred._replace(constants=(*centred.constants, "#0x807fffff"))  # masks the rest of the scale


def _widening(prepare: Lines, convert: Lines) -> Widening:
    text = " ".join(prepare + convert)

    def count(letter: str) -> int:
        return 1 + max(map(int, re.findall(rf"\b{letter}\d?(\d)\b", text)), default=-1)

    constants = tuple(dict.fromkeys(re.findall(r"#\w+", text)))
    return Widening(tuple(prepare), tuple(convert), constants, count("t"), count("p"))


def _each(pairs: int, *stages: str) -> Lines:
    """Repeat lines for each pair: `{o}` is its result, and `{low}` and `{high}` its temporaries."""
    return [
        stage.format(o=f"o{pair}", low=f"t{2 * pair}", high=f"t{2 * pair + 1}", pair=pair)
        for stage in stages
        for pair in range(pairs)
    ]


def _mixed(factors: list[str], addends: list[str]) -> Lines:
    """Multiply each f16 element by its pair's factor and add its addend, in f32. `t` adds what is there."""
    return [
        f"v_fma_mix_f32 t{at}, o{at // 2}, {factors[at // 2]}, {addend if addend != 't' else f't{at}'}"
        f" op_sel:[{at % 2},0,0] op_sel_hi:[1,0,0]"
        for at, addend in enumerate(each for each in addends for _ in range(2))
    ]


_HIGH_HALVES = "v_perm_b32 {o}, {high}, {low}, #0x07060302"  # bf16 from f32 that needs no rounding


def _to_bf16(pairs: int, factor: str, addend: str = "0") -> Lines:
    return _mixed([factor] * pairs, [addend] * pairs) + _each(pairs, _HIGH_HALVES)


def _has_scaled_converts(arch: Arch) -> bool:
    return arch.has("v_cvt_scalef32_pk_bf16_fp4")


# A nibble in the mantissa of 1024 or of 64 makes the f16 that is so much more.
_U4_BIASED = [
    "v_lshrrev_b32 o3, 8, w",
    "v_and_or_b32 o0, w, #0x000f000f, #0x64006400",
    "v_and_or_b32 o1, w, #0x00f000f0, #0x54005400",
    "v_and_or_b32 o2, o3, #0x000f000f, #0x64006400",
    "v_and_or_b32 o3, o3, #0x00f000f0, #0x54005400",
]
_U4_ZEROS = ["v_pk_add_f16 p0, s, #0x63806380"]  # `s` has -(1024 + zero), and 960 more is -(64 + zero)
_U4_CENTRED = _U4_BIASED + [
    f"v_pk_add_f16 o{pair}, o{pair}, {zero} op_sel:[0,1]" for pair, zero in enumerate(["s", "p0"] * 2)
]
# Those two in f32, times the factor in p0.
_U4_ADDENDS = ["v_fma_mix_f32 p1, s, p0, 0 op_sel:[1,0,0] op_sel_hi:[1,0,0]", "v_fmamk_f32 p2, p0, 960.0, p1"]


def _u4(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    if wide == "f16":
        return _U4_ZEROS, _U4_CENTRED + _each(4, "v_pk_mul_f16 {o}, {o}, s op_sel_hi:[1,0]")
    if arch.has("v_cvt_pk_bf16_f32"):
        rounded = _mixed(["p0"] * 4, ["p1", "p2"] * 2) + _each(4, "v_cvt_pk_bf16_f32 {o}, {low}, {high}")
        return ["v_lshlrev_b32 p0, 16, s", *_U4_ADDENDS], _U4_BIASED + rounded
    # Veltkamp's split: f32 rounds 65537 x at the last place of x as a bf16. Then 65536 x comes off.
    prepare = [
        *_U4_ZEROS,
        "v_lshlrev_b32 p2, 16, s",
        "v_mul_f32 p1, 65537.0, p2",
        "v_mul_f32 p2, -65536.0, p2",
    ]
    return prepare, _U4_CENTRED + _mixed(["p1"] * 4, ["0"] * 4) + _to_bf16(4, "p2", "t")


def _fp4(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    prepare = ["v_bfe_u32 p0, s, {bit}, 8", "v_lshlrev_b32 p0, 23, p0"]
    if arch.sdwa:  # LLVM never gives SDWA a constant, so a register holds the 23
        prepare = ["v_lshlrev_b32_sdwa p0, #0x17, s " + _WHOLE_RESULT + " src1_sel:BYTE_{byte}"]
    if _has_scaled_converts(arch):
        selects = (f"op_sel:[{pair % 2},{pair // 2},0]" for pair in range(4))
        return prepare, [f"v_cvt_scalef32_pk_{wide}_fp4 o{at}, w, p0 {x}" for at, x in enumerate(selects)]
    # E8M0's first code is 2 to the -127, and its last a NaN. As exponents of an f32 they are 0 and infinity.
    prepare += ["v_max_u32 p0, 0x400000, p0", "v_fma_f32 p0, p0, 0, p0"]
    halves = [
        "v_lshrrev_b32 t1, 4, w",
        "v_and_b32 t0, 0x07070707, w",
        "v_and_b32 t1, 0x07070707, t1",
        "v_lshlrev_b32 o0, 4, w",
        *(f"v_perm_b32 t{at}, #0x46444240, #0x3e3c3800, t{at}" for at in (0, 1)),  # the high bytes of 0 to 6
        "v_and_or_b32 t0, o0, #0x80808080, t0",
        "v_and_or_b32 t1, w, #0x80808080, t1",
        *(f"v_perm_b32 o{pair}, t1, t0, #0x0{4 + pair}0c0{pair}0c" for pair in range(4)),
    ]
    if wide == "bf16":
        return prepare, halves + _to_bf16(4, "p0")
    return [*prepare, "v_cvt_f16_f32 p0, p0"], halves + _each(4, "v_pk_mul_f16 {o}, {o}, p0 op_sel_hi:[1,0]")


def _i8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    if wide == "bf16" and arch.sdwa:
        floats = [f"v_cvt_f32_i32_sdwa t{at}, sext(w) {_WHOLE_RESULT} src0_sel:BYTE_{at}" for at in range(4)]
        return [], floats + _each(2, _HIGH_HALVES)
    biased = [  # by 1152
        "v_xor_b32 o1, 0x80808080, w",
        "v_perm_b32 o0, #0x64646464, o1, #0x04010400",
        "v_perm_b32 o1, #0x64646464, o1, #0x04030402",
    ]
    if wide == "bf16":
        return [], biased + _to_bf16(2, "1.0", "#0xc4900000")
    return [], biased + _each(2, "v_pk_add_f16 {o}, {o}, #0xe480e480")


_IN_HIGH_BYTES = ["v_perm_b32 o0, w, w, #0x010c000c", "v_perm_b32 o1, w, w, #0x030c020c"]


def _in_hardware(arch: Arch, kind: str, wide: str) -> Lines:
    """Convert the flavour of `fp8` or `bf8` that the architecture has."""
    if _has_scaled_converts(arch):
        return _each(2, f"v_cvt_scalef32_pk_{wide}_{kind} {{o}}, w, 1.0 op_sel:[{{pair}},0,0]")
    convert = f"v_cvt_pk_f32_{kind}"
    if arch.sdwa:
        floats = [f"{convert}_sdwa t01, w src0_sel:WORD_0", f"{convert}_sdwa t23, w src0_sel:WORD_1"]
    else:
        floats = [f"{convert}_e64 t01, w", f"{convert}_e64 t23, w op_sel:[1,0]"]
    return floats + _each(2, _HIGH_HALVES if wide == "bf16" else "v_cvt_pkrtz_f16_f32 {o}, {low}, {high}")


def _flavour(arch: Arch) -> str | None:
    return None if not arch.has("v_cvt_pk_f32_fp8") else "fnuz" if "cdna3" in arch.opcode_sets else "ocp"


def _fp8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    if _flavour(arch) == "ocp":
        return [], _in_hardware(arch, "fp8", wide)
    # With a fifth bit of exponent, it is an f16 that is 256 times too small.
    halves = _IN_HIGH_BYTES + _each(
        2,
        "v_pk_ashrrev_i16 {o}, #0x00010001, {o}",
        "v_and_b32 {o}, 0xbf80bf80, {o}",
        "v_pk_mul_f16 {low}, {o}, #0x78487848",  # by 35072, which overflows only for the code of NaN
        "v_pk_fma_f16 {o}, {low}, 0, {o}",
    )
    if wide == "bf16":
        return [], halves + _to_bf16(2, "#0x43800000")
    return [], halves + _each(2, "v_pk_mul_f16 {o}, {o}, #0x5c005c00")


def _bf8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    """Widen bf8, which is the high byte of an f16."""
    if wide == "f16":
        return [], _IN_HIGH_BYTES
    return [], _in_hardware(arch, "bf8", wide) if _flavour(arch) == "ocp" else _IN_HIGH_BYTES + _to_bf16(
        2, "1.0"
    )


def _fp8_fnuz(arch: Arch, wide: str) -> tuple[Lines, Lines] | None:
    return ([], _in_hardware(arch, "fp8", wide)) if _flavour(arch) == "fnuz" else None


def _bf8_fnuz(arch: Arch, wide: str) -> tuple[Lines, Lines] | None:
    return ([], _in_hardware(arch, "bf8", wide)) if _flavour(arch) == "fnuz" else None


_BY_TYPE = {
    "u4": _u4,
    "mxfp4": _fp4,
    "i8": _i8,
    "fp8": _fp8,
    "bf8": _bf8,
    "fp8_fnuz": _fp8_fnuz,
    "bf8_fnuz": _bf8_fnuz,
}
