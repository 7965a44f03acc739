"""A damaged or wild code object gives a result or an error, and never a crash."""

import random
from collections import Counter

import numpy as np
import pytest

from subtile.base.checks import CHECKS
from subtile.base.errors import SubtileError
from subtile.emulator import Fault, instructions, launch
from tests.emulator.harness import build, prologue, wave_size
from tests.witnesses.catalogue import WITNESSES
from tests.witnesses.witness import binary

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))]


def outcome(draw, *args):
    unchecked = [check for check in CHECKS if draw.random() < 0.7]
    try:
        launch(*args, unchecked=unchecked, max_steps=3000, hidden_arguments=True, workgroups=[0, 0])
    except Fault as fault:
        return fault.kind
    except SubtileError:
        return "refused"
    return "ran"


def flipped(draw, code, start, size, count):
    damaged = bytearray(code)
    for bit in (draw.randrange(8 * size) for _ in range(count)):
        damaged[start + bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


@pytest.mark.parametrize("seed", SEEDS)
def test_real_kernels_with_flipped_bits(seed):
    draw, outcomes = random.Random(seed), Counter()
    for witness in draw.sample([each for each in WITNESSES if len(binary(each)[0]) < 9000], 12):
        (code, lds_bytes), name = binary(witness), witness.recipe().function
        problem, listing = witness.problem(np.random.default_rng(0)), instructions(code, name)
        block = (wave_size(witness.target) * witness.waves, 1, 1)
        for _ in range(20):
            hit = draw.choice(listing)
            start, size = (hit.file_offset, hit.size) if draw.random() < 0.8 else (0, listing[0].file_offset)
            damaged = flipped(draw, code, start, size, draw.randint(1, 4))
            outcomes[outcome(draw, damaged, name, problem.grid, block, problem.args, lds_bytes)] += 1
    assert {"ran", "bounds", "unmodelled"} <= outcomes.keys()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", ["gfx90a", "gfx950", "gfx1151", "gfx1201", "gfx1250"])
def test_wild_instructions(target, seed):
    draw, outcomes = random.Random(seed), Counter()
    code = build(
        f"{prologue(target)}; s_setprio 3; {'s_nop 0;' * 6} s_endpgm", target, private_segment_fixed_size=64
    )
    at = next(each.file_offset for each in instructions(code, "k") if each.mnemonic == "s_setprio")
    arguments = [np.arange(1024, dtype=np.uint32), np.zeros(1024, np.uint32), *np.uint32([4096, 4096])]
    for _ in range(400):
        # Any opcode, with the fields around it mostly zero, so that many of the words are instructions.
        sparse = draw.getrandbits(128) & draw.getrandbits(128) & draw.choice([-1, draw.getrandbits(128)])
        word = (sparse ^ draw.choice([draw.getrandbits(18), 0x3000 | draw.getrandbits(12)]) << 14).to_bytes(
            16, "little"
        )
        wild = code[:at] + word[: draw.choice([4, 8, 8, 12, 16])]
        block = (draw.choice([1, 64, 100]), 1, 1)
        outcomes[outcome(draw, wild + code[len(wild) :], "k", (2, 1, 1), block, arguments)] += 1
    assert min(outcomes["ran"], outcomes["unmodelled"]) > 20


@pytest.mark.parametrize("seed", SEEDS)
def test_wild_tensor_descriptors(seed):
    draw, outcomes = random.Random(seed), Counter()
    copies = "; ".join(
        f"tensor_{name}_lds s[20:23], s[24:31], s[32:35], s[36:39]" for name in ("load_to", "store_from")
    )
    loads = (
        "s_load_b64 s[22:23], s[0:1], 0; s_load_b64 s[20:21], s[0:1], 24; s_load_b512 s[24:39], s[0:1], 32"
    )
    body = f"{prologue('gfx1250')}; {loads}; s_wait_kmcnt 0; s_bitset1_b32 s23, 31; {copies}; s_endpgm"
    code = build(body, "gfx1250", ((0, 8), (8, 8), (16, 80)))
    for _ in range(400):
        halves = [draw.choice([0] * 6 + [1, 2, 3, 4, 16, 33, draw.getrandbits(16)]) for _ in range(32)]
        halves[:2] = 0, draw.getrandbits(16) & draw.choice([3, 0xFFF3])
        halves[7] = draw.randrange(70)  # the length of a row
        first = np.uint32(
            [4096, 4096, 1 | draw.choice([0, 0, 2, 3]) << 30, draw.choice([0, 6, 4000, 2**32 - 8])]
        )
        arguments = [*np.zeros((2, 1024), np.uint32), first.tobytes() + np.uint16(halves).tobytes()]
        outcomes[outcome(draw, code, "k", (1, 1, 1), (64, 1, 1), arguments)] += 1
    assert min(outcomes["ran"], outcomes["bounds"]) > 20


@pytest.mark.parametrize(
    "words", ["0x7e0002f9, 0x60700", "0x020000f9, 0x7060600", "0xd1cc0004, 0x808200ff", "0xd06d00ff, 0"]
)
def test_words_that_would_crash_the_disassembler(words):
    with pytest.raises(Fault, match="these bytes are not a gfx90a instruction"):
        launch(build(f".long {words}; s_nop 0; s_endpgm", "gfx90a"), "k", (1, 1, 1), (64, 1, 1), [])
