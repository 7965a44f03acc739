"""GEMM witnesses: how each is compiled, and a problem whose answer NumPy knows."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tests.witnesses.witness import TYPES, Problem, Recipe

_MX_FORMATS = {"mxfp4": ("e2m1", "u8"), "mxfp8": ("e4m3", "fp8e4nv"), "mxbf8": ("e5m2", "fp8e5")}
_ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "clamp": lambda x: np.clip(x, -24, 24),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
}


@dataclass(frozen=True)
class Gemm:
    target: str
    inputs: str
    """One type, or A's and B's joined by a hyphen."""
    layout: str = "tn"
    """`t` first: A has K contiguous. `n` second: B has."""
    tile: tuple[int, int, int] = (64, 64, 64)
    mfma: int = 16
    """The MFMA's rows, or 0 for Triton's choice."""
    waves: int = 4
    output: str = "fp32"
    stages: int = 2
    async_copy: bool | None = None
    buffers: bool = True
    epilogue: str | None = None
    """If given, the kernel takes any size."""
    aligned: bool = True
    expert: bool = False

    @property
    def name(self):
        words = [self.target, self.inputs, self.output, self.layout, "x".join(map(str, self.tile))]
        words += [f"mi{self.mfma}", f"w{self.waves}", self.epilogue, self.stages != 2 and f"s{self.stages}"]
        words += [{True: "async", False: "noasync"}.get(self.async_copy)]
        words += [not self.buffers and "global", not self.aligned and "unaligned", self.expert and "expert"]
        return "_".join(filter(None, words))

    @property
    def types(self):
        return (self.inputs.split("-") * 2)[:2]

    def recipe(self):
        constants = dict(zip(("TILE_M", "TILE_N", "TILE_K"), self.tile, strict=True))
        options = {"num_stages": self.stages, "matrix_instr_nonkdim": self.mfma}
        output = f"*{self.output}"
        if self.inputs.startswith("mx"):
            (a_format, a), (b_format, b) = (_MX_FORMATS[name] for name in self.types)
            constants |= {"A_FORMAT": a_format, "B_FORMAT": b_format, "ALONG_K": self.layout == "tn"}
            function, signature = "block_scaled", [f"*{a}", f"*{b}", output, "*u8", "*u8", *["i32"] * 5]
        else:
            inputs = [f"*{name.replace('xf32', 'fp32')}" for name in self.types]
            constants |= {"A_ALONG_K": self.layout[0] == "t", "B_ALONG_K": self.layout[1] == "n"}
            constants["PRECISION"] = "tf32" if self.inputs == "xf32" else "ieee"
            function, signature = "whole_tiles", [*inputs, output, *["i32"] * 4]
            if self.epilogue:
                constants["EPILOGUE"] = self.epilogue
                function, signature = (
                    "any_size",
                    [*inputs, output, output, "*bf16", *["i32"] * 6, "fp32", "fp32"],
                )
        return Recipe(
            function, signature, constants, options, self.aligned, self.buffers, self.async_copy, self.expert
        )

    def problem(self, random):
        if self.inputs.startswith("mx"):
            return self._block_scaled_problem(random)
        return self._any_size_problem(random) if self.epilogue else self._whole_tiles_problem(random)

    def _operands(self, random, m, n, k):
        """A and B as they lie in memory, and their exact product."""
        exact = [random.integers(-3, 4, (rows, k)).astype(np.float32) for rows in (m, n)]
        stored = []
        for values, name, along_k in zip(exact, self.types, ("t", "n"), strict=True):
            is_along_k = self.layout[len(stored)] == along_k
            stored.append((values if is_along_k else values.T).astype(TYPES[name], order="C"))
        return *stored, exact[0].astype(np.float64) @ exact[1].T

    def _whole_tiles_problem(self, random):
        (m, n, k), grid = self.tile, self._small_grid()
        a, b, product = self._operands(random, grid[0] * m, grid[1] * n, 4 * k)
        d = np.ones(product.shape, TYPES[self.output])
        sizes = np.int32([4 * k, a.shape[1], b.shape[1], d.shape[1]])
        return Problem(grid, [a, b, d, *sizes], d, product)

    def _small_grid(self):
        return (2, 2, 1) if self.tile[0] <= 64 else (1, 1, 1)

    def _block_scaled_problem(self, random):
        grid, depth = self._small_grid(), 3 * self.tile[2]
        packed, scales, exact = [], [], []
        for rows, name in zip((grid[0] * self.tile[0], grid[1] * self.tile[1]), self.types, strict=True):
            values = random.choice([-4, -3, -1.5, -0.5, 0, 1, 2, 6], (rows, depth))
            exponents = random.integers(-1, 2, (rows, 32))
            exact.append(values * 2.0 ** exponents.repeat(32, axis=1)[:, :depth])
            scales.append((exponents + 127).astype(np.uint8))
            if name == "mxfp4":
                codes = values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
                codes = codes if self.layout == "tn" else codes.T.copy()
                packed.append(codes[:, ::2] | codes[:, 1::2] << 4)
            else:
                packed.append(values.astype(TYPES[_MX_FORMATS[name][1]]))
        product = exact[0] @ exact[1].T
        d = np.ones(product.shape, TYPES[self.output])
        sizes = np.int32([depth, packed[0].shape[1], packed[1].shape[1], d.shape[1], 32])
        return Problem(grid, [*packed, d, *scales, *sizes], d, product)

    def _any_size_problem(self, random):
        excess = (16, 16, 16) if self.aligned else (5, 3, 7)
        m, n, k = (
            tiles * size + more for tiles, size, more in zip((2, 1, 2), self.tile, excess, strict=True)
        )
        a, b, expected = self._operands(random, m, n, k)
        c = random.integers(-3, 4, (m, n)).astype(TYPES[self.output])
        bias = random.integers(-3, 4, n).astype(ml_dtypes.bfloat16)
        d, alpha, beta = c.copy(), 0.25, -2
        if self.epilogue == "atomic":
            expected += d.astype(np.float64)
        elif self.epilogue != "none":
            expected = alpha * expected + beta * c.astype(np.float64) + bias.astype(np.float64)
            expected = _ACTIVATIONS[self.epilogue](expected)
        tiles = math.ceil(m / self.tile[0]) * math.ceil(n / self.tile[1])
        args = [a, b, c, d, bias, *np.int32([m, n, k, a.shape[1], b.shape[1], n]), *np.float32([alpha, beta])]
        tolerance = 1e-5 if self.epilogue in ("silu", "gelu") else 0
        return Problem((tiles, 1 + (self.epilogue == "atomic"), 1), args, d, expected, tolerance)


@dataclass(frozen=True)
class DotProducts:
    target: str
    inputs: str
    waves = 1
    side = 8

    @property
    def name(self):
        return f"{self.target}_{self.inputs}_dot_products"

    def recipe(self):
        return Recipe("dot_products", [f"*{self.inputs}"] * 2 + ["*fp32"], {"SIDE": self.side}, {})

    def problem(self, random):
        a, b, c = random.integers(1, 100, (3, self.side, self.side))
        d = c.astype(np.float32)
        return Problem((1, 1, 1), [*(x.astype(TYPES[self.inputs]) for x in (a, b)), d], d, (a @ b + c) * c)
