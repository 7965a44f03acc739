"""gfx1250's tensor loads in the cycle model."""

import numpy as np

from subtile import cycles
from subtile.target import timing
from tests.emulator.harness import build, prologue
from tests.emulator.test_emulator_cdna5 import BF16, SETUP, TENSOR, descriptor

TILE = descriptor((256, 64), (256, 64), 256, lds=0)  # 64 KiB, which is more than the L1 holds


def profile(body):
    code = f"{prologue('gfx1250')}; {SETUP} {TILE}; {body}; s_endpgm"
    built = build(code, "gfx1250", group_segment_fixed_size=1 << 16)
    arguments = [*np.zeros((2, 1 << 14), np.uint32), *np.uint32([0, 0])]
    return cycles.record(built, "k", (1, 1, 1), (32, 1, 1), arguments).profile(1).whole


def test_only_its_own_counter_waits_for_a_tile():
    overlapped, waited = (
        profile(f"{TENSOR}; s_wait_{name} 0; {BF16}; s_nop 15") for name in ("loadcnt", "tensorcnt")
    )
    assert overlapped.matrix_cycles == waited.matrix_cycles == 8 / timing.SIMDS
    assert waited.cycles - overlapped.cycles >= timing.MEMORY_LATENCY + (1 << 16) // timing.LINE_BYTES
