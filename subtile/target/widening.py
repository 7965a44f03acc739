"""The conversions with which each architecture turns one dword of narrow elements into bf16 or f16.

Every result is the element's true value, times its scale, rounded once to nearest even.
"""

from functools import cache

from subtile.target.arch import Arch
from subtile.target.conversion import Conversion, Lines, each_result
from subtile.target.elements import WIDE_TYPES

_WHOLE_RESULT = "dst_sel:DWORD dst_unused:UNUSED_PAD"  # by default, SDWA would read the result's old value


@cache
def widening(arch: Arch, narrow: str, wide: str, by_f32: bool = False) -> Conversion | None:
    """Find the conversion, or None. `by_f32` gives a type without scales of its own a scale in f32."""
    if wide not in WIDE_TYPES or narrow not in _BY_TYPE:
        return None
    if not (found := _BY_TYPE[narrow](arch, "f16" if by_f32 else wide)):
        return None
    return Conversion.of(*(_times_f32(arch, wide, found[1]) if by_f32 else found))


@cache
def centred_u4(wide: str) -> Conversion:
    """Make each code less its zero point, which is exact, and leave the scale for the sum of its products.

    bf16 takes the scale's power of two at no cost. Without it, that sum could overflow where D does not.
    """
    if wide == "f16":
        return Conversion.of(_U4_ZEROS, _U4_CENTRED, ["v_cvt_f32_f16 o0, s"])
    prepare = ["v_lshlrev_b32 p0, 16, s", "v_and_b32 p0, 0x7f800000, p0", _U4_ADDENDS[0]]
    prepare.append("v_fma_f32 p2, p0, #0x44700000, p1")  # by 960: gfx90a has no v_fmamk_f32
    convert = _U4_BIASED + _mixed(["p0"] * 4, ["p1", "p2"] * 2) + each_result(4, _HIGH_HALVES)
    return Conversion.of(
        prepare, convert, ["v_lshlrev_b32 o0, 16, s", "v_and_or_b32 o0, o0, #0x807fffff, 1.0"]
    )


def _mixed(factors: list[str], addends: list[str]) -> Lines:
    """Multiply each f16 element by its pair's factor and add its addend, in f32. `t` adds what is there."""
    return [
        f"v_fma_mix_f32 t{at}, o{at // 2}, {factors[at // 2]}, {addend if addend != 't' else f't{at}'}"
        f" op_sel:[{at % 2},0,0] op_sel_hi:[1,0,0]"
        for at, addend in enumerate(each for each in addends for _ in range(2))
    ]


_HIGH_HALVES = "v_perm_b32 {o}, {high}, {low}, #0x07060302"  # bf16 from f32 that needs no rounding


def _to_bf16(pairs: int, factor: str, addend: str = "0") -> Lines:
    return _mixed([factor] * pairs, [addend] * pairs) + each_result(pairs, _HIGH_HALVES)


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
        return _U4_ZEROS, _U4_CENTRED + each_result(4, "v_pk_mul_f16 {o}, {o}, s op_sel_hi:[1,0]")
    if arch.has("v_cvt_pk_bf16_f32"):
        rounded = _mixed(["p0"] * 4, ["p1", "p2"] * 2) + each_result(
            4, "v_cvt_pk_bf16_f32 {o}, {low}, {high}"
        )
        return ["v_lshlrev_b32 p0, 16, s", *_U4_ADDENDS], _U4_BIASED + rounded
    return _times_bf16(_U4_ZEROS, _U4_CENTRED, 4)


def _u8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    centred = ["v_perm_b32 o0, #0x64646464, w, #0x04010400", "v_perm_b32 o1, #0x64646464, w, #0x04030402"]
    centred += each_result(2, "v_pk_add_f16 {o}, {o}, s op_sel:[0,1]")
    if wide == "f16":
        return [], centred + each_result(2, "v_pk_mul_f16 {o}, {o}, s op_sel_hi:[1,0]")
    if arch.has("v_cvt_pk_bf16_f32"):
        return ["v_lshlrev_b32 p0, 16, s"], centred + _mixed(["p0"] * 2, ["0"] * 2) + _packed(arch, wide)
    return _times_bf16([], centred, 2)


def _times_bf16(prepare: Lines, halves: Lines, pairs: int) -> tuple[Lines, Lines]:
    """Round by Veltkamp's split: f32 rounds 65537 x at the last place of x as a bf16. 65536 x comes off."""
    factors = ["v_lshlrev_b32 p2, 16, s", "v_mul_f32 p1, 65537.0, p2", "v_mul_f32 p2, -65536.0, p2"]
    return prepare + factors, halves + _mixed(["p1"] * pairs, ["0"] * pairs) + _to_bf16(pairs, "p2", "t")


def _times_f32(arch: Arch, wide: str, halves: Lines) -> tuple[Lines, Lines]:
    """Multiply in f32 and round that, as a model that dequantizes its weights does."""
    if wide == "f16" or arch.has("v_cvt_pk_bf16_f32"):
        return [], halves + _mixed(["s"] * 2, ["0"] * 2) + _packed(arch, wide)
    prepare = ["v_min_i32 p0, 0x7fc00000, s", "v_min_u32 p0, 0xffc00000, p0"]  # a NaN's payload could carry
    rounding = [f"v_bfe_u32 t{4 + at}, t{at}, 16, 1" for at in range(4)]
    rounding += [f"v_add3_u32 t{at}, t{at}, t{4 + at}, #0x7fff" for at in range(4)]
    return prepare, halves + _mixed(["p0"] * 2, ["0"] * 2) + rounding + _packed(arch, wide)


def _packed(arch: Arch, wide: str) -> Lines:
    """Pack four f32 values. This rounds them, but to bf16 only where an instruction does."""
    if arch.has(convert := f"v_cvt_pk_{wide}_f32"):
        return each_result(2, convert + " {o}, {low}, {high}")
    if wide == "bf16":
        return each_result(2, _HIGH_HALVES)
    halves = [f"v_cvt_f16_f32 t{at}, t{at}" for at in range(4)]
    return halves + each_result(2, "v_pack_b32_f16 {o}, {low}, {high}")


def _power_of_two(arch: Arch) -> Lines:
    """Put an MX scale in p0, as an f32."""
    prepare = ["v_bfe_u32 p0, s, {bit}, 8", "v_lshlrev_b32 p0, 23, p0"]
    if arch.sdwa:  # LLVM never gives SDWA a constant, so a register holds the 23
        prepare = ["v_lshlrev_b32_sdwa p0, #0x17, s " + _WHOLE_RESULT + " src1_sel:BYTE_{byte}"]
    if _has_scaled_converts(arch):
        return prepare
    # E8M0's first code is 2 to the -127, and its last a NaN. As exponents of an f32 they are 0 and infinity.
    return [*prepare, "v_max_u32 p0, 0x400000, p0", "v_fma_f32 p0, p0, 0, p0"]


def _fp4(arch: Arch, wide: str, scale: str) -> Lines:
    """Widen fp4 in hardware, times a power of two, or else to f16 with no scale."""
    if _has_scaled_converts(arch):
        selects = (f"op_sel:[{pair % 2},{pair // 2},0]" for pair in range(4))
        return [f"v_cvt_scalef32_pk_{wide}_fp4 o{at}, w, {scale} {x}" for at, x in enumerate(selects)]
    return [
        "v_lshrrev_b32 t1, 4, w",
        "v_and_b32 t0, 0x07070707, w",
        "v_and_b32 t1, 0x07070707, t1",
        "v_lshlrev_b32 o0, 4, w",
        *(f"v_perm_b32 t{at}, #0x46444240, #0x3e3c3800, t{at}" for at in (0, 1)),  # the high bytes of 0 to 6
        "v_and_or_b32 t0, o0, #0x80808080, t0",
        "v_and_or_b32 t1, w, #0x80808080, t1",
        *(f"v_perm_b32 o{pair}, t1, t0, #0x0{4 + pair}0c0{pair}0c" for pair in range(4)),
    ]


def _exactly_scaled(wide: str, prepare: Lines, halves: Lines) -> tuple[Lines, Lines]:
    """Multiply eight f16 values by the f32 in p0, where no product needs rounding."""
    if wide == "bf16":
        return prepare, halves + _to_bf16(4, "p0")
    scaled = each_result(4, "v_pk_mul_f16 {o}, {o}, p0 op_sel_hi:[1,0]")
    return [*prepare, "v_cvt_f16_f32 p0, p0"], halves + scaled


def _mxfp4(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    found = _power_of_two(arch), _fp4(arch, wide, "p0")
    return found if _has_scaled_converts(arch) else _exactly_scaled(wide, *found)


def _nvfp4(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    """Widen the scale as `_fp8` does. A weight has six significant bits, so nothing rounds."""
    prepare = ["v_bfe_i32 p0, s, {bit}, 8"]
    if _flavour(arch) == "ocp":
        prepare.append("v_cvt_f32_fp8 p0, p0")
        if arch.sdwa:
            prepare = ["v_cvt_f32_fp8_sdwa p0, s src0_sel:BYTE_{byte}"]
    else:
        prepare += ["v_lshlrev_b32 p0, 7, p0", "v_and_b32 p0, 0xbf80, p0", "v_pk_mul_f16 p1, p0, #0x78487848"]
        prepare += ["v_pk_fma_f16 p0, p1, 0, p0", "v_fma_mix_f32 p0, p0, #0x43800000, 0 op_sel_hi:[1,0,0]"]
    return _exactly_scaled(wide, prepare, _fp4(arch, "f16", "1.0"))


def _mxfp8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    if _has_scaled_converts(arch):
        return _power_of_two(arch), _in_hardware(arch, "fp8", wide, "p0")
    return _power_of_two(arch), _fp8(arch, "f16")[1] + _mixed(["p0"] * 2, ["0"] * 2) + _packed(arch, wide)


def _i8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    if wide == "bf16" and arch.sdwa:
        floats = [f"v_cvt_f32_i32_sdwa t{at}, sext(w) {_WHOLE_RESULT} src0_sel:BYTE_{at}" for at in range(4)]
        return [], floats + each_result(2, _HIGH_HALVES)
    biased = [  # by 1152
        "v_xor_b32 o1, 0x80808080, w",
        "v_perm_b32 o0, #0x64646464, o1, #0x04010400",
        "v_perm_b32 o1, #0x64646464, o1, #0x04030402",
    ]
    if wide == "bf16":
        return [], biased + _to_bf16(2, "1.0", "#0xc4900000")
    return [], biased + each_result(2, "v_pk_add_f16 {o}, {o}, #0xe480e480")


_IN_HIGH_BYTES = ["v_perm_b32 o0, w, w, #0x010c000c", "v_perm_b32 o1, w, w, #0x030c020c"]


def _in_hardware(arch: Arch, kind: str, wide: str, scale: str = "1.0") -> Lines:
    """Convert the flavour of `fp8` or `bf8` that the architecture has."""
    if _has_scaled_converts(arch):
        return each_result(2, f"v_cvt_scalef32_pk_{wide}_{kind} {{o}}, w, {scale} op_sel:[{{pair}},0,0]")
    convert = f"v_cvt_pk_f32_{kind}"
    if arch.sdwa:
        floats = [f"{convert}_sdwa t01, w src0_sel:WORD_0", f"{convert}_sdwa t23, w src0_sel:WORD_1"]
    else:
        floats = [f"{convert}_e64 t01, w", f"{convert}_e64 t23, w op_sel:[1,0]"]
    return floats + each_result(
        2, _HIGH_HALVES if wide == "bf16" else "v_cvt_pkrtz_f16_f32 {o}, {low}, {high}"
    )


def _flavour(arch: Arch) -> str | None:
    return None if not arch.has("v_cvt_pk_f32_fp8") else "fnuz" if "cdna3" in arch.opcode_sets else "ocp"


def _fp8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    if _flavour(arch) == "ocp":
        return [], _in_hardware(arch, "fp8", wide)
    # With a fifth bit of exponent, it is an f16 that is 256 times too small.
    halves = _IN_HIGH_BYTES + each_result(
        2,
        "v_pk_ashrrev_i16 {o}, #0x00010001, {o}",
        "v_and_b32 {o}, 0xbf80bf80, {o}",
        "v_pk_mul_f16 {low}, {o}, #0x78487848",  # by 35072, which overflows only for the code of NaN
        "v_pk_fma_f16 {o}, {low}, 0, {o}",
    )
    if wide == "bf16":
        return [], halves + _to_bf16(2, "#0x43800000")
    return [], halves + each_result(2, "v_pk_mul_f16 {o}, {o}, #0x5c005c00")


def _bf8(arch: Arch, wide: str) -> tuple[Lines, Lines]:
    """Widen bf8, which is the high byte of an f16."""
    if wide == "f16":
        return [], _IN_HIGH_BYTES
    if _flavour(arch) == "ocp":
        return [], _in_hardware(arch, "bf8", wide)
    return [], _IN_HIGH_BYTES + _to_bf16(2, "1.0")


def _fp8_fnuz(arch: Arch, wide: str) -> tuple[Lines, Lines] | None:
    return ([], _in_hardware(arch, "fp8", wide)) if _flavour(arch) == "fnuz" else None


def _bf8_fnuz(arch: Arch, wide: str) -> tuple[Lines, Lines] | None:
    return ([], _in_hardware(arch, "bf8", wide)) if _flavour(arch) == "fnuz" else None


_BY_TYPE = {
    "u4": _u4,
    "u8": _u8,
    "mxfp4": _mxfp4,
    "nvfp4": _nvfp4,
    "mxfp8": _mxfp8,
    "i8": _i8,
    "fp8": _fp8,
    "bf8": _bf8,
    "fp8_fnuz": _fp8_fnuz,
    "bf8_fnuz": _bf8_fnuz,
}
