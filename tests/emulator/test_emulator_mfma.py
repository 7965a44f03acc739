"""Every MFMA against a matrix product, with operands laid out element by element from the ISA's formulas."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from tests.emulator.harness import evaluate

EIGHT_BIT = {
    "gfx950": {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2},
    "gfx942": {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz},
}
PLAIN = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "f32": np.float32, "xf32": np.float32}
F8F6F4 = [
    *EIGHT_BIT["gfx950"].values(),
    ml_dtypes.float6_e2m3fn,
    ml_dtypes.float6_e3m2fn,
    ml_dtypes.float4_e2m1fn,
]
MIXES = ["fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"]
SHARED = [
    *((16, 16, kind) for kind in ("f16", "bf16")),
    *((32, 8, kind) for kind in ("f16", "bf16")),
    *((size, 512 // size, kind) for size in (16, 32) for kind in ("i8", *MIXES)),
    *((4, 4, kind) for kind in ("f16", "bf16", "i8")),
    *((size, depth, "f32") for size, depth in ((16, 4), (32, 2), (4, 1))),
]
OPCODES = {
    "gfx942": [*SHARED, (16, 8, "xf32"), (32, 4, "xf32")],
    "gfx950": [
        *SHARED,
        *((size, 512 // size, kind) for size in (16, 32) for kind in ("f16", "bf16")),
        *((size, 1024 // size, "i8") for size in (16, 32)),
    ],
}


def bits_of(dtype):
    return 8 if dtype is np.int8 else ml_dtypes.finfo(dtype).bits


def factor_registers(matrix, dtype, two_runs):
    """From (block, row, k) to (register, lane)."""
    blocks, size, depth = matrix.shape
    codes = matrix.astype(dtype).view(f"u{np.dtype(dtype).itemsize}").tolist()
    width, items = bits_of(dtype), depth * size * blocks // 64
    lanes = []
    for lane in range(64):
        block, group = (lane // 4, 0) if blocks > 1 else (0, lane // size)
        ks = [
            depth // 2 * (e // 16) + 16 * group + e % 16 if two_runs else items * group + e
            for e in range(items)
        ]
        joined = sum(codes[block][lane % size][k] << e * width for e, k in enumerate(ks))
        lanes.append(np.frombuffer(joined.to_bytes(items * width // 8, "little"), np.uint32))
    return np.array(lanes).T


def result_registers(matrix):
    blocks, size, _ = matrix.shape
    rows = {4: lambda e, g: e, 16: lambda e, g: 4 * g + e, 32: lambda e, g: 8 * (e // 4) + 4 * g + e % 4}[
        size
    ]
    return np.array(
        [
            [matrix[lane // 4 if blocks > 1 else 0, rows(e, lane // size), lane % size] for lane in range(64)]
            for e in range(blocks * size * size // 64)
        ]
    )


class Batch:
    """Collects MFMAs, each with its own operands, to run them in one kernel."""

    def __init__(self):
        self.random = np.random.default_rng(4)
        self.inputs, self.cases, self.expected = [], [], []

    def place(self, rows):
        first = 10 + len(self.inputs)
        self.inputs += [*rows.view(np.uint32), *[np.zeros(64, np.uint32)] * (len(rows) % 2)]
        return f"v[{first}:{first + len(rows) - 1}]"

    def add(self, opcode, size, depth, types, modifiers="", scale_bytes=None):
        blocks, result = 16 if size == 4 else 1, np.int32 if "i32" in opcode else np.float32
        factors = self.random.choice([-4, -3, -1, 0, 1, 2, 6], (2, blocks, size, depth)).astype(np.float64)
        c = self.random.integers(-99, 99, (blocks, size, size))
        names = [
            self.place(factor_registers(matrix, dtype, "f8f6f4" in opcode and bits_of(dtype) == 8))
            for matrix, dtype in zip(factors, types, strict=True)
        ]
        names.append(self.place(result_registers(c).astype(result)))
        for matrix, byte in zip(factors, scale_bytes or (), strict=False):
            scales = self.random.integers(125, 130, (depth // 32, size, 4), np.uint8)
            names.append(self.place(scales.reshape(1, 256)))
            matrix *= 2.0 ** (scales[:, :, byte].T.repeat(32, axis=1) - 127.0)
        expected = result_registers(factors[0] @ factors[1].swapaxes(1, 2) + c).astype(result)
        first = int(names[2][2:].split(":")[0])
        code = f"{opcode} {names[2]}, {', '.join(names)} {modifiers}"
        self.cases.append((code, [f"v{first + index}" for index in range(len(expected))]))
        self.expected.append(expected)

    def check(self, target):
        results = evaluate(self.cases, np.array(self.inputs), target=target, accum_offset=256)
        for (code, _), result, expected in zip(self.cases, results, self.expected, strict=True):
            np.testing.assert_array_equal(result.view(expected.dtype), expected, code)


def in_batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@pytest.mark.parametrize("target", OPCODES)
def test_every_opcode(target):
    for opcodes in in_batches(OPCODES[target], 10):
        batch = Batch()
        for size, depth, kind in opcodes:
            types = (
                [EIGHT_BIT[target][name] for name in kind.split("_")] if kind in MIXES else [PLAIN[kind]] * 2
            )
            result = "i32" if kind == "i8" else "f32"
            name = f"v_mfma_{result}_{size}x{size}x{depth}_{'16b_' * (size == 4)}{kind}"
            batch.add(name, size, depth, types)
        batch.check(target)


@pytest.mark.parametrize(("size", "depth"), [(16, 128), (32, 64)])
def test_every_pair_of_f8f6f4_formats_and_every_scale_byte(size, depth):
    for pairs in in_batches(list(enumerate(itertools.product(range(5), repeat=2))), 6):
        batch = Batch()
        for index, (a, b) in pairs:
            name, types, modifiers = (
                f"f32_{size}x{size}x{depth}_f8f6f4",
                (F8F6F4[a], F8F6F4[b]),
                f"cbsz:{a} blgp:{b}",
            )
            if index < 16:
                x, y = divmod(index, 4)
                selects = f"op_sel:[{x % 2},{y % 2},0] op_sel_hi:[{x // 2},{y // 2},0]"
                batch.add(f"v_mfma_scale_{name}", size, depth, types, f"{selects} {modifiers}", (x, y))
            else:
                batch.add(f"v_mfma_{name}", size, depth, types, modifiers)
        batch.check("gfx950")


def uniform(*words):
    return np.uint32(words).repeat(64).reshape(-1, 64)


def test_extreme_scales():
    ones = (
        "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[10:13], v[10:13], 0, v{}, v{} "
        "op_sel_hi:[0,0,0] cbsz:4 blgp:4"
    )
    cases = [(ones.format(14, 15), ["a0"]), (ones.format(14, 16), ["a0"])]
    opposite, not_a_number = evaluate(cases, uniform(*[0x77777777] * 4, 0, 254, 255))
    assert (opposite.view(np.float32) == 128 * 36).all()
    assert np.isnan(not_a_number.view(np.float32)).all()


def test_xf32_truncates():
    cases = [("v_mfma_f32_16x16x8_xf32 a[0:3], v[10:11], v[10:11], 1.0", ["a0"])]
    (result,) = evaluate(cases, uniform(0x3F801FFF, 0x3F801FFF), target="gfx942")
    assert (result.view(np.float32) == 9).all()


def test_batching_keeps_the_order_of_dependent_instructions():
    multiply = "v_mfma_f32_16x16x4_f32 v[{0}:{0}+3], v{1}, v10, {2}; s_nop 9"
    steps = [
        multiply.format(20, 10, 0),  # 4
        multiply.format(24, 10, "v[20:23]"),  # 8
        multiply.format(20, 10, 1.0),  # 5, over the C just used
        multiply.format(24, 10, "v[24:27]"),  # 12
        multiply.format(28, 24, "v[20:23]"),  # 4 * 12 + 5, a result as a factor
        "v_mov_b32 v10, 2.0; s_nop 1",
        multiply.format(32, 10, 0),  # 16, after a factor has changed
    ]
    (result,) = evaluate([(";".join(steps), ["v20", "v24", "v28", "v32"])], uniform(0x3F800000))
    assert result.view(np.float32)[:, 0].tolist() == [5, 12, 53, 16]


def test_f64_blocks_of_4x4():
    a, b, c = np.random.default_rng(2).integers(-9, 9, (3, 4, 4, 4)) + 2.0**-20
    lane = np.arange(64)
    block, low, high = lane // 4 % 4, lane % 4, lane // 16
    lanes = [a[block, low, high], b[block, high, low], c[block, high, low]]
    inputs = np.concatenate([values.view(np.uint32).reshape(64, 2).T for values in lanes])
    code = "v_mfma_f64_4x4x4_4b_f64 v[20:21], v[10:11], v[12:13], v[14:15]"
    (found,) = evaluate([(code, ["v20", "v21"])], inputs)
    assert (found.T.copy().view(np.float64)[:, 0] == (a @ b + c)[block, high, low]).all()


@pytest.mark.parametrize(("target", "opcode", "kept"), [("gfx90a", "16f16", 0), ("gfx942", "16_f16", 1)])
def test_only_gfx90a_flushes_denormal_factors(target, opcode, kept):
    inputs = np.repeat(np.uint32([0x00010001, 0x00010001, 0x3C003C00, 0x3C003C00]), 64).reshape(4, 64)
    code = f"v_mfma_f32_16x16x{opcode} v[20:23], v[10:11], v[12:13], 0"
    (found,) = evaluate([(code, ["v20"])], inputs, target=target)
    assert (found.view(np.float32) == kept * 16 * 2.0**-24).all()
