"""RDNA renamed many opcodes without changing them. The emulator's tables use CDNA's names."""

import functools
import re

_SIZES = {
    "32": "dword",
    "64": "dwordx2",
    "96": "dwordx3",
    "128": "dwordx4",
    "256": "dwordx8",
    "512": "dwordx16",
}
_NARROW = {"u8": "ubyte", "i8": "sbyte", "u16": "ushort", "i16": "sshort", "b8": "byte", "b16": "short"}
_MEMORY = r"((?:buffer|global|flat|scratch|s)_(?:load|store))"

# Every row that matches is applied, in order.
_RENAMED = [
    (rf"^{_MEMORY}_b(32|64|96|128|256|512)$", lambda match: f"{match[1]}_{_SIZES[match[2]]}"),
    (
        rf"^{_MEMORY}(_d16(?:_hi)?|)_([uib](?:8|16))$",
        lambda match: f"{match[1]}_{_NARROW[match[3]]}{match[2]}",
    ),
    (
        r"(?<=_atomic_)(min|max)_([iu])(32|64)$",
        lambda match: f"{match[2].replace('i', 's')}{match[1]}_b{match[3]}",
    ),
    (r"(_atomic_[a-z]+)_[bu]32$", r"\1"),
    (r"(_atomic_[a-z]+)_[bu]64$", r"\1_x2"),
    (r"^ds_load", "ds_read"),
    (r"^ds_store", "ds_write"),
    (r"_2addr_stride64", "2st64"),
    (r"_2addr", "2"),
    (r"^([sv])_add_co_ci", lambda match: "s_addc" if match[1] == "s" else "v_addc_co"),
    (r"^([sv])_sub(rev|)_co_ci", lambda match: "s_subb" if match[1] == "s" else f"v_subb{match[2]}_co"),
    (r"^(s_add|s_addk|s_sub|v_mad)_co_", r"\1_"),
    (r"(?<!v_mad)_(nc|num)_", "_"),
    (r"^s_(get|set|swap)_pc_i64$", r"s_\1pc_b64"),
    (r"^s_(and|or)_not([01])", lambda match: f"s_{match[1]}n{int(match[2]) + 1}"),
    (r"^s_ctz_", "s_ff1_"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_cls_i32$", "s_flbit_i32"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_cls_i32", "v_ffbh_i32"),
    (r"^(v_cmpx?)_t_f", r"\1_tru_f"),
    (r"^v_dot2acc_", "v_dot2c_"),
    (r"^v_cvt_pk_rtz_", "v_cvt_pkrtz_"),
    (r"^s_wait_alu$", "s_waitcnt_depctr"),
]


@functools.cache
def cdna_name(mnemonic: str) -> str:
    """The mnemonic itself, unless CDNA has the same instruction under another name."""
    for pattern, replacement in _RENAMED:
        mnemonic = re.sub(pattern, replacement, mnemonic)  # type: ignore[call-overload]
    return mnemonic
