"""The one table of matrix instructions, looked up by target and input types."""

from functools import cache
from typing import NamedTuple

from subtile.target.elements import ELEMENTS

# How f8f6f4 instructions number their input formats, in `cbsz` (first input) and `blgp` (second).
FORMAT_CODES = {"fp8": 0, "bf8": 1, "fp6": 2, "bf6": 3, "fp4": 4}


class MatrixOp(NamedTuple):
    """An MFMA as a spec names it. The 16 blocks of a 4x4 instruction lie along one of M, N and K."""

    mnemonic: str
    m: int
    n: int
    k: int
    passes: int  # of four cycles each
    side: int  # rows and columns of one block

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.m, self.n, self.k

    @property
    def names_formats(self) -> bool:
        return self.mnemonic.endswith("f8f6f4")


_BOTH, _GFX942, _GFX950 = ("gfx942", "gfx950"), ("gfx942",), ("gfx950",)

# (formats, targets, K of the 16x16 form, its passes). The 32x32 form has half the K and twice the passes.
_SQUARE = (
    (("f16", "bf16"), _GFX950, 32, 4),
    (("f16", "bf16"), _BOTH, 16, 4),
    (("i8",), _GFX950, 64, 4),
    (("i8", "fp8", "bf8"), _BOTH, 32, 4),
    (("xf32",), _GFX942, 8, 4),
    (("f32",), _BOTH, 4, 8),
)
_BLOCK_K = {"f16": 4, "bf16": 4, "i8": 4, "f32": 1}


@cache
def matrix_ops(target: str, a: str, b: str) -> tuple[MatrixOp, ...]:
    """Every instruction that multiplies these types, best first: by block size, then widest K."""
    first, second = ELEMENTS[a], ELEMENTS[b]
    scaled = first.block_scaled or second.block_scaled
    formats = {first.mnemonic, second.mnemonic}
    result = "i32" if first.is_integer else "f32"
    rows: list[tuple[str, str, int, int]] = []
    if target in _GFX950 and formats <= FORMAT_CODES.keys():
        passes = 8 if 8 in (first.bits, second.bits) else 4
        rows.append(("scale_f32" if scaled else "f32", "f8f6f4", 128, passes))
    if not scaled and (a == b or formats <= {"fp8", "bf8"}):
        suffix = f"{first.mnemonic}_{second.mnemonic}" if first.mnemonic in FORMAT_CODES else first.mnemonic
        rows += [
            (result, suffix, k, passes)
            for names, targets, k, passes in _SQUARE
            if first.mnemonic in names and target in targets
        ]
    ops = [
        MatrixOp(f"v_mfma_{prefix}_{side}x{side}x{k // f}_{suffix}", side, side, k // f, passes * f, side)
        for side, f in ((16, 1), (32, 2))
        for prefix, suffix, k, passes in rows
    ]
    if a == b and a in _BLOCK_K:
        k = _BLOCK_K[a]
        name = f"v_mfma_{result}_4x4x{k}_16b_{a}"
        ops += [MatrixOp(name, *shape, 2, 4) for shape in ((4, 64, k), (64, 4, k), (4, 4, 16 * k))]
    return tuple(ops)
