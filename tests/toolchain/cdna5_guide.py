"""What chapter 14 of the CDNA5 ISA guide puts in each field of the instructions that RDNA4 lacks.

A field is named by its highest and lowest bit.
"""

import re

from subtile.isa.expressions import evaluate

VGPR, NULL, INLINE_ZERO = 256, 0x7C, 0x80
_PAIRS = ("fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8")
_WMMA = {
    **{"f32_16x16x4_f32": 93, "f32_16x16x32_f16": 96, "f32_16x16x32_bf16": 98, "i32_16x16x64_iu8": 114},
    **{f"f32_16x16x64_{pair}": number for number, pair in enumerate(_PAIRS, 106)},
    **{f"f32_16x16x128_{pair}": number for number, pair in enumerate(_PAIRS, 128)},
    **{"f32_16x16x128_f8f6f4": 51, "f32_32x16x128_f4": 136},
}
_CONTROL = {"s_set_vgpr_msb": 6, "s_wait_xcnt": 69, "s_wait_asynccnt": 74, "s_wait_tensorcnt": 75}
_TRANSPOSED = {
    "ds_load_tr4_b64": 250,
    "ds_load_tr6_b96": 251,
    "ds_load_tr16_b128": 252,
    "ds_load_tr8_b64": 253,
}
_TENSOR = {"tensor_load_to_lds": 196, "tensor_store_from_lds": 197}
_CODES = {
    "FP8": 0,
    "BF8": 1,
    "FP6": 2,
    "BF6": 3,
    "FP4": 4,
    "E8": 0,
    "E5M3": 1,
    "E4M3": 2,
    "ROW0": 0,
    "ROW1": 1,
}


def fields_of(text):
    """Give the fields of an instruction, or nothing if it is none of these."""
    name, _, rest = text.partition(" ")
    *operands, last = rest.split(", ")
    last, *words = last.split(" ")
    numbers, modifiers = [*operands, last], dict(word.partition(":")[::2] for word in words)
    if name in _CONTROL:
        return {(31, 23): 0b101111111, (22, 16): _CONTROL[name], (15, 0): int(last, 0)}
    if name in _TRANSPOSED:
        result, address = (_source(each) - VGPR for each in numbers)
        offset = int(modifiers.get("offset", 0))
        return {
            (31, 26): 0b110110,
            (25, 18): _TRANSPOSED[name],
            (15, 0): offset,
            (39, 32): address,
            (63, 56): result,
        }
    if name in _TENSOR:
        groups = {
            (71 + 8 * place, 64 + 8 * place): each
            for place, each in enumerate([*map(_source, numbers), NULL, NULL][:4])
        }
        return {
            (31, 26): 0b110100,
            (21, 14): _TENSOR[name],
            (63, 56): NULL,
            (55, 55): 0,
            (49, 32): 0,
        } | groups
    return _wmma(name, list(map(_source, numbers)), modifiers) if name.startswith("v_wmma") else {}


def _source(operand):
    if operand == "0":
        return INLINE_ZERO
    return evaluate(re.match(r"[sv]\[?([\d-]+)", operand)[1], {}) + VGPR * operand.startswith("v")


def _wmma(name, operands, modifiers):
    def code(modifier, default):
        return _CODES[modifiers.get(f"matrix_{modifier}", default).rpartition("_")[2]]

    _, prefix, shape = re.fullmatch(r"(v_wmma_)(scale_|scale16_|)(.*)", name).groups()
    d, a, b, c, *scales = operands
    signs = sum(
        int(bit) << place for place, bit in enumerate(re.findall("[01]", modifiers.get("neg_lo", "")))
    )
    fields = {(31, 24): 0b11001100, (23, 16): _WMMA[shape], (10, 8): 0, (7, 0): d - VGPR}
    fields |= {(40, 32): a, (49, 41): b, (58, 50): c, (63, 61): signs}
    if shape.endswith("f8f6f4"):
        b_type = code("b_fmt", "FP8")
        fields |= {(13, 11): code("a_fmt", "FP8"), (14, 14): b_type >> 2, (60, 59): b_type & 3}
    if not prefix:
        return fields
    return {(high + 64, low + 64): value for (high, low), value in fields.items()} | {
        **{(31, 20): 0b1100_1100_0011, (19, 16): 5 if prefix == "scale_" else 10, (15, 12): 0},
        **{(40, 32): scales[0], (11, 11): code("a_scale", "ROW0"), (63, 61): code("a_scale_fmt", "E8")},
        **{(49, 41): scales[1], (60, 59): code("b_scale", "ROW0"), (10, 8): code("b_scale_fmt", "E8")},
    }
