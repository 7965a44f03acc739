"""Triton's CPU time for one GEMM kernel, which the build and kernels on demand are measured against."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tests.witnesses.triton_sources import whole_tiles


@contextmanager
def started_triton():
    """Make Triton compile every kernel anew, and get its start-up and first kernel over. Give its version."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TRITON_CACHE_DIR=cache, TRITON_ALWAYS_COMPILE="1", TRITON_DEFAULT_FP_FUSION="1")
        triton_seconds((32, 32, 64), "bf16", "TN")
        yield triton.__version__


def triton_seconds(tile, element, layout):
    constants = dict(zip(("TILE_M", "TILE_N", "TILE_K"), tile, strict=True), PRECISION="ieee")
    constants |= {"A_ALONG_K": layout[0] == "T", "B_ALONG_K": layout[1] == "N"}
    kinds = [f"*{element}", f"*{element}", "*bf16", "i32", "i32", "i32", "i32"]
    signature = dict(zip(whole_tiles.arg_names, kinds, strict=False)) | dict.fromkeys(constants, "constexpr")
    hints = {
        (index,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * kind.startswith("*")
        for index, kind in enumerate(kinds)
    }
    start = sum(os.times()[:4])
    source = ASTSource(whole_tiles, signature, constants, hints)
    triton.compile(source, GPUTarget("hip", "gfx950", 64), {"num_warps": 4, "matrix_instr_nonkdim": 16})
    return sum(os.times()[:4]) - start
