"""Witnesses for gfx1250's tensor instructions, asynchronous copies and fp4 WMMA."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tests.witnesses.elementwise import ONE
from tests.witnesses.witness import TYPES, Problem, Recipe


@dataclass(frozen=True)
class TensorGemm:
    copy: str
    """Triton's `tn` or `nn`, or how Gluon loads A: `tile`, `lanes`, or `gather` with numbers of `index`."""
    inputs: str = "bf16"
    output: str = "fp32"
    tile: tuple[int, int, int] = (64, 64, 64)
    index: str = "i32"
    expert: bool = False
    target = "gfx1250"
    waves = 4

    @property
    def name(self):
        words = [self.target, "tensor", self.copy, self.inputs, self.output, "x".join(map(str, self.tile))]
        return "_".join(words + [self.index] * (self.copy == "gather") + ["expert"] * self.expert)

    @property
    def is_gluon(self):
        return self.copy not in ("tn", "nn")

    def recipe(self):
        constants = dict(zip(("TILE_M", "TILE_N", "TILE_K"), self.tile, strict=True))
        constants |= {"COPY": self.copy} if self.is_gluon else {"B_ALONG_K": self.copy == "tn"}
        signature = [
            *(f"*{name}" for name in (self.inputs, self.inputs, self.output, self.index)),
            *["i32"] * 6,
        ]
        function, aligned = "pipelined" if self.is_gluon else "by_descriptors", self.copy == "lanes"
        return Recipe(function, signature, constants, {}, aligned, buffers=False, expert=self.expert)

    def problem(self, random):
        excess = (16, 16, 16) if self.copy == "lanes" else (5, 3, 7)
        m, n, k = (
            tiles * size + more for tiles, size, more in zip((1, 1, 2), self.tile, excess, strict=True)
        )
        batches = 1 if self.is_gluon else 2
        a = random.integers(-3, 4, (batches, m, k + 16)).astype(np.float32)
        b = random.integers(-3, 4, (k, n + 16) if self.copy == "nn" else (n, k + 16)).astype(np.float32)
        d = np.ones((batches, m, n + 16), TYPES[self.output])
        expected = d.astype(np.float32)
        expected[..., :n] = a[..., :k] @ (b[:, :n] if self.copy == "nn" else b[:, :k].T)
        order = np.append(random.permutation(m), np.arange(m, 2 * self.tile[0])).astype(TYPES[self.index])
        inputs = [each.astype(TYPES[self.inputs]) for each in (a, b)]
        sizes = np.int32([m, n, k, k + 16, b.shape[1], n + 16])
        return Problem((2, 2, batches), [*inputs, d, order, *sizes], d, expected)


@dataclass(frozen=True)
class Fp4Product:
    rows: int
    block: int
    scales: str = "u8"
    """E8M0, or `fp8e4nv` as in NVFP4."""
    target = "gfx1250"
    waves = 1

    @property
    def name(self):
        return f"{self.target}_fp4_{self.rows}x16_block{self.block}_{self.scales}"

    def recipe(self):
        signature = ["*u8", "*u8", f"*{self.scales}", f"*{self.scales}", "*fp32"]
        return Recipe("fp4_product", signature, {"ROWS": self.rows, "BLOCK": self.block}, {})

    def problem(self, random):
        codes = random.integers(0, 16, (2, 64, 256), np.uint8)
        factors = random.choice(
            [0.5, 1, 2] if self.scales == "u8" else [0.75, 1, 2.5], (2, 64, 256 // self.block)
        )
        x, y = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64) * factors.repeat(self.block, axis=2)
        a, b = codes[..., ::2] | codes[..., 1::2] << 4
        scales = factors.astype(ml_dtypes.float8_e8m0fnu if self.scales == "u8" else TYPES[self.scales])
        d = np.zeros((64, 64), np.float32)
        return Problem(
            ONE, [a.copy(), b.T.copy(), *(each.view(np.uint8).copy() for each in scales), d], d, x @ y.T
        )
