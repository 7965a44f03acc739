"""The conversions that give 8-bit inputs to a matrix instruction."""

import struct
from functools import cache

from subtile.target.conversion import Conversion, each_result
from subtile.target.elements import ELEMENTS

LARGEST_FP8_ZERO_POINT = 16  # fp8 has no 17


@cache
def narrowing(wide: str, narrow: str) -> Conversion | None:
    """Round f16 to an 8-bit float, to nearest even. Numbers saturate, and an infinity becomes a NaN."""
    if wide != "f16" or (largest := ELEMENTS[narrow].largest) is None:
        return None
    high, low = (f"#0x{struct.pack('>2e', bound, bound).hex()}" for bound in (largest, -largest))
    pack, clamped = f"v_cvt_pk_{ELEMENTS[narrow].mnemonic}_f32", {"w": "o0", "w1": "t3"}
    lines = [f"v_pk_min_f16 {into}, {loaded}, {high}" for loaded, into in clamped.items()]
    lines += [f"v_pk_max_f16 {into}, {into}, {low}" for into in clamped.values()]
    for pair, (loaded, value) in enumerate(clamped.items()):  # adding 0 times the input brings a NaN back
        selects = (f"op_sel:[{half},0,{half}] op_sel_hi:[1,0,1]" for half in (0, 1))
        lines += [f"v_fma_mix_f32 t{2 * pair + at}, {loaded}, 0, {value} {x}" for at, x in enumerate(selects)]
    return Conversion.of([], [*lines, f"{pack} o0, t0, t1", f"{pack} o0, t2, t3 op_sel:[0,0,1]"])


@cache
def u4_in_bytes(narrow: str, scale: str) -> Conversion:
    """Make each code less its zero point as `i8` or as an fp8, and leave the scale for the sum."""
    prepare = ["v_perm_b32 p0, s, s, #0x02020202", "v_sub_u32 p0, 0x80808080, p0"]
    lines = [
        "v_lshrrev_b32 o1, 4, w",
        "v_perm_b32 o0, o1, w, #0x06040200",
        "v_perm_b32 o1, o1, w, #0x07050301",
    ]
    # With 128 more, no byte borrows from the next.
    lines += each_result(
        2, "v_and_b32 {o}, 0x0f0f0f0f, {o}", "v_add_u32 {o}, p0, {o}", "v_xor_b32 {o}, 0x80808080, {o}"
    )
    factor = ["v_cvt_f32_f16 o0, s" if scale == "f16" else "v_lshlrev_b32 o0, 16, s"]
    if narrow != "i8":  # as a sign and a magnitude of up to 16, a byte is so many of fp8's least value
        lines += each_result(
            2,
            "v_and_b32 {high}, 0x80808080, {o}",
            "v_lshrrev_b32 {low}, 7, {high}",
            "v_sub_u32 {high}, {high}, {low}",
            "v_xad_u32 {o}, {o}, {high}, {low}",
        )
        factor.append(f"v_mul_f32 o0, {512.0 if narrow == 'fp8' else 1024.0}, o0")
    return Conversion.of(prepare, lines, factor)
