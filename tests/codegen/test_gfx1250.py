"""gfx1250: tensor loads, banks of registers and scaled WMMA, alone and with every other feature."""

import random
import re
from collections import Counter
from functools import partial
from unittest import mock

import pytest

from subtile.emulator import instructions, launch
from subtile.geometry import Infeasible, plan
from subtile.target import ELEMENTS
from subtile.toolchain import build_code_object, listing
from subtile.toolchain.elf import Elf
from subtile.verify import verify_kernel
from tests.kernels import (
    code_object_of,
    generator,
    random_epilogue,
    random_format,
    random_solution,
    solution,
    verdict_of,
)

HERE = ("gfx1250",)
MX_TYPES = [name for name, element in ELEMENTS.items() if element.is_mx]


def kernel(text, **keys):
    return solution(f"gfx1250 {text}", **keys)


ONE_OF_EACH = {
    "more waves than lines need": kernel("bf16 bf16 TN 48x16x32 3x1", stagger=4),
    "lines that the hardware cannot pad": kernel("f16 f32 NT 48x16x32 1x1", tiled_b=True),
    "through registers": kernel("fp8,bf8 fp8 NN 16x32x64 1x1", split_k=2),
    "alternating scales through LDS": kernel("mxfp8,mxfp4 f32 TT 64x64x256 2x2"),
    "scales by the byte": kernel("mxfp6,fp8 f32 NN 16x16x128 1x1"),
    "nvfp4": kernel("nvfp4 f32 NN 32x16x128 1x1", read_b="direct"),
    "banks": kernel("i8 i32 TN 96x96x64 1x1", read_b="direct"),
}


@pytest.mark.parametrize("chosen", ONE_OF_EACH.values(), ids=ONE_OF_EACH)
def test_each_route_verifies(chosen):
    verdict = verdict_of(chosen)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("text", "keys", "copy"),
    [
        ("bf16 bf16 NT 64x64x64 2x2", {}, "tensor"),
        ("bf16 bf16 TN 64x64x64 1x1", {"read_a": "direct", "cache_a": "nt"}, "tensor"),
        ("bf16 bf16 TN 64x64x64 1x1", {}, "through_registers"),  # a wave has one descriptor
        ("bf16 bf16 TN 64x64x64 2x2", {"cache_a": "nt"}, "tensor"),
        ("bf16 bf16 TN 64x64x64 2x2", {"load_width_b": 8}, "through_registers"),
        ("bf16 bf16 TN 64x64x64 2x2", {"grouped": "experts"}, "through_registers"),
        ("mxfp6 f32 NN 64x64x128 2x2", {}, "through_registers"),
        ("bf16 bf16 TN 320x320x256 2x2", {}, "through_registers"),  # which fills LDS without padding
    ],
)
def test_tensor_loads_fill_lds_where_they_can(text, keys, copy):
    planned = plan(kernel(text, **keys))
    assert planned.b.lds.by_descriptor == (copy == "tensor")
    assert planned.pipeline is None or planned.pipeline.copy.name == copy


@pytest.mark.parametrize(
    ("text", "matrix", "waves"),
    [("bf16 bf16 TN 64x64x64 2x2", "a", {0, 1}), ("mxfp8 bf16 TN 64x64x256 2x2", "b", {1, 3})],
)
def test_one_cache_hint_marks_the_tensor_loads_of_its_own_waves(text, matrix, waves):
    hinted, copies = kernel(text, **{f"cache_{matrix}": "nt"}), set()

    def note(wave):
        if wave.scalars[wave.instruction.operation.reads[0]]:  # the descriptor's count
            copies.add((wave.wave, "TH_LOAD_NT" in wave.instruction.text))

    code_object, info = code_object_of(hinted), plan(hinted).info
    loads = [x.address for x in instructions(code_object, hinted.name) if x.mnemonic == "tensor_load_to_lds"]
    with mock.patch("subtile.emulator.launch", partial(launch, breakpoints=dict.fromkeys(loads, note))):
        assert verify_kernel(info, code_object).passed
    assert copies == {(wave, wave in waves) for wave in range(4)}


def test_scales_that_would_not_fit_the_lowest_bank_are_refused():
    with pytest.raises(Infeasible, match="must lie below v256"):
        plan(kernel("nvfp4 f32 TN 16x832x256 1x1"))


def test_named_registers_keep_their_bank():
    named = generator().render(ONE_OF_EACH["banks"], named=True)
    assert re.search(r"v\[spilled_accum\+\d+-512:spilled_accum\+\d+-512\]", named[0].code)
    objects = build_code_object(listing(named, "gfx1250"), "gfx1250"), code_object_of(ONE_OF_EACH["banks"])
    assert len({elf.contents(elf.section(".text")) for elf in map(Elf, objects)}) == 1


def random_scaled(seed):
    """Two types whose scales the instruction applies, in any layout and by any route."""
    draw = random.Random(seed)
    a, b = draw.choice(MX_TYPES), draw.choice([*MX_TYPES, "fp8"])
    a, b = draw.choice([(a, b), (b, a), (a, a), ("nvfp4", "nvfp4")])
    layout = draw.choice(["TN", "TN", "NN", "NT", "TT"])
    waves, waves_k = draw.choice([(1, 1), (2, 1), (2, 2), (2, 2), (3, 2), (2, 4)]), draw.choice([1, 1, 1, 2])
    m, n = (16 * count * draw.choice([1, 2, 2, 3, 4, 6]) for count in waves)
    keys = {"waves_k": waves_k, "source_swap": draw.random() < 0.2}
    keys |= draw.choice([{}, {}, {"split_k": 3}, {"stream_k": True}, {"stagger": 4}])
    keys |= draw.choice([{}, {}, {}, {"gate": True, "activation": "silu"}])
    keys |= draw.choice([{}, {}, {}, {"tiled_a": True}, {"scale_read_b": "direct"}, {"load_width_a": 16}])
    keys["plain_scales"] = b != "fp8" and draw.random() < 0.2
    k = draw.choice([128, 256, 256, 384, 512]) * waves_k
    return kernel(
        f"{a},{b} {draw.choice(['bf16', 'f32'])} {layout} {m}x{n}x{k} {waves[0]}x{waves[1]}", **keys
    )


def random_plain(seed):
    drawn, draw = random_solution(seed, HERE, f64=True), random.Random(-seed)
    keys = draw.choice([{}, {}, {"stagger": 8}, {"cache_a": "nt"}, {"pointer_array": True}])
    is_simple = not (
        ELEMENTS[drawn.problem.a].scaling or drawn.problem.tiled_b or drawn.problem.grouped != "none"
    )
    return drawn.with_keys(**keys) if is_simple or "pointer_array" not in keys else drawn


DRAWS = (
    random_plain,
    random_plain,
    random_scaled,
    lambda seed: random_format(seed, HERE),
    lambda seed: random_epilogue(seed, targets=HERE),
)


def outcome(seed):
    """Verify a random solution, or name the key for which it is refused."""
    candidate = DRAWS[seed % len(DRAWS)](seed // len(DRAWS) + 1000 * (seed % len(DRAWS)))
    try:
        plan(candidate)
    except Infeasible as refusal:
        return refusal.key
    verdict = verdict_of(candidate)
    assert verdict.passed, f"seed {seed}, {candidate.name}: {verdict.message}"
    return "verified"


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_solutions_verify_or_are_refused(first):
    counts = Counter(map(outcome, range(first, first + 50)))
    print(dict(counts))
    assert counts["verified"] >= 30
