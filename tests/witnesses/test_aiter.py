"""AITER's hand-written kernels, which are no part of this project. $SUBTILE_TEST_AITER names a checkout."""

import os
import re
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from subtile.emulator import instructions, launch
from subtile.emulator.operation import Trait
from subtile.toolchain.elf import Elf

FOLDER = os.environ.get("SUBTILE_TEST_AITER")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.unobtainable,
    pytest.mark.skipif(not FOLDER, reason="needs $SUBTILE_TEST_AITER"),
]
each_target = pytest.mark.parametrize("target", ["gfx942", "gfx950"])

SLOT_BYTES = 16  # each argument has a slot of its own
SPLITS = 3


def in_slots(arguments):
    for slot in range(max(arguments) + 1):
        if isinstance(value := arguments.get(slot, 0), np.ndarray):
            yield from (value, bytes(SLOT_BYTES - 8))
        else:
            yield struct.pack("<f" if isinstance(value, float) else "<I", value).ljust(SLOT_BYTES, b"\0")


@each_target
@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_split_k_workgroups_meet_at_a_semaphore(target, order):
    """One clears D and says so, and then all add to it. They break a rule on M0: docs/emulator.md."""
    paths = sorted(Path(FOLDER, "hsa", target, "bf16gemm").glob("*_splitk_clean.co"))
    assert paths
    for path in paths:
        image, rows = path.read_bytes(), int(re.search(r"_(\d+)x64_", path.name)[1])
        m, n, k = rows + 3, 128, 256 * SPLITS
        draw = np.random.default_rng(rows)
        a, b = (draw.integers(-2, 3, (count, k)).astype(ml_dtypes.bfloat16) for count in (m, n))
        stored = b.reshape(-1, 16, k // 8, 8).swapaxes(1, 2).copy() if "bshuffle" in path.name else b
        d, semaphore = np.full((m, n), np.nan, np.float32), np.zeros(1024, np.uint32)
        arguments = {0: d, 2: a, 3: stored, 4: 1.0, 6: 4 * n, 8: 4 * n, 10: 2 * k, 12: 2 * k}
        arguments |= {14: m, 15: n, 16: k, 17: SPLITS, 21: semaphore}
        started = *Elf(image).kernels, (2, 2, SPLITS), (256, 1, 1), list(in_slots(arguments))
        launch(image, *started, order=order, unchecked=["hazard"])
        np.testing.assert_array_equal(d, a.astype(float) @ b.astype(float).T, path.name)
        assert not semaphore.any()


@each_target
def test_gemm_and_moe_kernels_have_no_instruction_that_is_not_modelled(target):
    """Of kernels whose names differ only in sizes, the activation or tuning, one is read."""
    paths = sorted(Path(FOLDER, "hsa", target).rglob("*.co"))
    kinds = {
        re.sub(r"\d+x\d+|(?<=_)[a-z]?\d+|gelu|silu|_(no)?vs|_ps|_\dtg|_pf\d", "", path.stem): path
        for path in paths
        if re.search("gemm|moe|flatmm|block_scale", path.name)
    }
    assert kinds
    missing = {}
    for path in kinds.values():
        image = path.read_bytes()
        for kernel in Elf(image).kernels:
            failing = (each for each in instructions(image, kernel) if each.operation.traits & Trait.FAILS)
            missing |= {each.mnemonic: f"{each.text} in {path.name}" for each in failing}
    print(f"\n{target}: {len(kinds)} kinds")
    assert not missing, "\n".join(missing.values())
