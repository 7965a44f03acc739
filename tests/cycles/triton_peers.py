"""Triton's untuned 256x256 kernels, from the emulator's witnesses, on the cycle model."""

import numpy as np

from subtile import cycles
from tests.witnesses.gemms import Gemm
from tests.witnesses.witness import binary

UNTUNED = (
    Gemm("gfx950", "bf16", tile=(256, 256, 64), output="bf16"),
    Gemm("gfx950", "bf16", tile=(256, 256, 64), waves=8, output="bf16"),
    Gemm("gfx950", "mxfp4", tile=(256, 256, 256), waves=8, output="bf16"),
)


def record(witness, k):
    code, lds_bytes = binary(witness)
    a, b, d, scales = (np.zeros((256, 2 * max(k, 256)), np.uint8) for _ in range(4))
    if witness.inputs == "mxfp4":
        args = [a, b, d, scales, scales.copy(), *np.int32([k, k // 2, k // 2, 256, k // 32])]
    else:
        args = [a, b, d, *np.int32([k, k, k, 256])]
    return cycles.record(
        code, witness.recipe().function, (1, 1, 1), (64 * witness.waves, 1, 1), args, lds_bytes
    )
