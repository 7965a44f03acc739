"""Others' binaries, which are no part of this project, go in unchanged as an entry's `source`."""

import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import subtile
from subtile.toolchain.bundle import unbundle
from subtile.toolchain.elf import Elf
from tests.release.debian import installation
from tests.support import run_graph, write_files

pytestmark = pytest.mark.slow
AITER = os.environ.get("SUBTILE_TEST_AITER")

# AITER's D is row-major, so its A, B, M and N are our b, a, n and m. It reads the padding after an input's
# last row, so K stands for both leading dimensions. 0x3f800000 is an alpha of 1.
AITER_SPEC = """
targets: gfx950
defaults: {d: bf16, layout: TN, waves: 2x2}
solutions:
  - &aiter
    source: bf16gemm_bf16_tn_256x256.co
    label: peer
    a: bf16
    tile: 256x256x64
    grid: [m // 256, ceil(n / 256)]
    arguments: {0: d, 32: b, 48: a, 64: 0x3f800000, 128: 2 * ld_d, 160: 2 * k, 192: 2 * k,
                224: n, 240: m, 256: k, 272: 1, 288: 1}
    limits: {m_multiple: 256, k_multiple: 64, min_k: 128, max_bytes: 4294967295}
    waive: [hazard, subnormals]
  - <<: *aiter
    source: f4gemm_bf16_per1x32Fp4_BpreShuffle_256x256.co
    a: mxfp4
    tile: 256x256x256
    tiled_a: true
    tiling_a: 16x8x32
    arguments: {0: d, 32: b, 48: a, 64: 0x3f800000, 128: ld_d, 160: k, 192: k,
                224: n, 240: m, 256: k, 272: mx_b, 288: mx_a, 304: ld_mx_b, 336: ld_mx_a}
    limits: {m_multiple: 256, k_multiple: 256, min_k: 512, max_bytes: 4294967295}
  - {a: bf16, tile: 64x64x64}
  - {a: mxfp4, tiled_a: true, tile: 64x64x256}
"""
STOCK_SPEC = """
targets: gfx90a
defaults: {a: f16, d: f16, layout: TN, waves: 2x2}
solutions:
  - {source: stock.co, symbol: %s, label: peer, tile: 256x128x16, limits: {min_k: 1}, waive: soffset-range}
  - {tile: 32x32x64}
"""
TRITON_SPEC = """
targets: gfx942
solutions:
  - source: specs/triton.hsaco
    label: peer
    <<: {a: f16, d: f16, layout: TN, tile: 64x64x64, waves: 2x2}
    dynamic_lds: 16384
    grid: [n // 64, m // 64]
    arguments: [b, a, d, k, ld_b, ld_a, ld_d]
    limits: {m_multiple: 64, n_multiple: 64, k_multiple: 64, min_k: 64,
             ld_multiple: 16, max_bytes: 2147483647}
"""


def verified(folder, text, target):
    write_files(folder, {"specs/peers.yaml": text})
    run_graph(folder, "verify", kernels=("*peer",))
    return subtile.Library.open(folder / "out/lib", target, device="emulator")


def wins(lib, *size, **keys):
    return lib.select(*size, **keys).name.endswith("_peer")


def peer(lib, inputs):
    [found] = (x for x in lib.solutions if x.name.startswith(f"gemm_{inputs}_") and x.name.endswith("_peer"))
    return found


def operands(dtype, m, n, k):
    draw = np.random.default_rng(0)
    return draw.integers(-1, 2, (m, k)).astype(dtype), draw.integers(-1, 2, (n, k)).astype(dtype).T


@pytest.mark.unobtainable
@pytest.mark.skipif(not AITER, reason="needs $SUBTILE_TEST_AITER")
def test_two_of_aiters_kernels(tmp_path):
    for pattern in ("bf16gemm/*_bf16_tn_256x256.co", "f4gemm/*Fp4_BpreShuffle_256x256.co"):
        shutil.copy(*Path(AITER, "hsa/gfx950").glob(pattern), tmp_path)
    lib = verified(tmp_path, AITER_SPEC, "gfx950")
    for keys in ({"a": "bf16", "d": "bf16"}, {"a": "mxfp4", "d": "bf16", "tiled_a": True}):
        assert wins(lib, 8192, 8191, 8192, **keys)
        assert not wins(lib, 8191, 8192, 8192, **keys)  # beyond its limits
        assert not wins(lib, 256, 256, 8192, **keys)  # slower, with one workgroup

    a, b = operands(ml_dtypes.bfloat16, 256, 300, 128)
    np.testing.assert_array_equal(lib.gemm(a, b, solution=peer(lib, "bf16")), a.astype("f4") @ b.astype("f4"))
    a, b = operands(np.float32, 256, 256, 512)
    (x, scale_a), (y, scale_b) = subtile.quantize_mx(a, "mxfp4"), subtile.quantize_mx(b, "mxfp4", axis=-2)
    found = lib.gemm(x, y, scale_a=scale_a, scale_b=scale_b, solution=peer(lib, "mxfp4"))
    np.testing.assert_array_equal(found, a @ b)


def test_a_kernel_that_triton_compiled(tmp_path):
    (tmp_path / "specs").mkdir()
    binary = Path(__file__).with_name("binaries") / "gfx942_fp16_fp16_tn_64x64x64_mi16_w4.hsaco"
    shutil.copy(binary, tmp_path / "specs/triton.hsaco")
    lib = verified(tmp_path, TRITON_SPEC, "gfx942")
    assert not run_graph(tmp_path).warnings()
    a, b = operands(np.float16, 128, 192, 128)
    np.testing.assert_array_equal(lib.gemm(a, b), a @ b)


@pytest.mark.judge
def test_a_stock_kernel_of_hipblaslts(tmp_path):
    [stock] = installation().stock_kernels.glob("*_HH_HH_Type_HH_HPA_*_Alik_Bljk_Cijk_Dijk_gfx90a.co")
    shutil.copy(stock, tmp_path / "stock.co")
    [symbol] = (x for x in Elf(unbundle(stock.read_bytes())["gfx90a"]).kernels if "_MT256x128x16_" in x)
    lib = verified(tmp_path, STOCK_SPEC % symbol, "gfx90a")
    assert wins(lib, 8192, 8192, 8192, a="f16", d="f16")
    assert not wins(lib, 128, 128, 8192, a="f16", d="f16")
    a, b = operands(np.float16, 300, 70, 37)
    np.testing.assert_array_equal(lib.gemm(a, b, alpha=2, solution=peer(lib, "f16")), 2 * a @ b)
