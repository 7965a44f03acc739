"""LLVM's hazard recognizer judges the wait states of our kernels, and of users' code after our passes."""

import pytest

from subtile.target import TARGETS
from tests.assurance.instruction_mix import random_code, random_path
from tests.assurance.llvm_oracle import missing_wait_states, needs_llvm, statements
from tests.assurance.subjects import NEWER_TARGETS, REPRESENTATIVE, random_solutions, shipped_solutions
from tests.codegen.passes.snippets import finished
from tests.kernels import code_of, generator, solution

pytestmark = needs_llvm
each_target = pytest.mark.parametrize("target", ["gfx942", "gfx950"])
every_target = pytest.mark.parametrize("target", TARGETS)
KERNELS_AT_ONCE = 25


def assert_nothing_missing(target, solutions):
    kernels = [kernel for each in solutions if each.target == target for kernel in generator().render(each)]
    assert kernels
    missing = {}
    for start in range(0, len(kernels), KERNELS_AT_ONCE):
        group = kernels[start : start + KERNELS_AT_ONCE]
        verdicts = missing_wait_states(target, [kernel.code for kernel in group])
        missing |= {kernel.name: found for kernel, found in zip(group, verdicts, strict=True) if found}
    assert not missing
    instructions = sum(not text.endswith(":") for kernel in kernels for text in statements(kernel.code))
    print(f"\n{target}: nothing missing in {len(kernels)} kernels and reducers, {instructions} instructions")


@pytest.mark.parametrize("target", sorted({each.target for each in (*REPRESENTATIVE, *NEWER_TARGETS)}))
def test_representative_kernels_lack_no_wait_state(target):
    assert_nothing_missing(target, [*REPRESENTATIVE, *NEWER_TARGETS])


@pytest.mark.slow
@every_target
def test_shipped_kernels_lack_no_wait_state(target):
    assert_nothing_missing(target, shipped_solutions())


@pytest.mark.slow
@each_target
def test_random_kernels_lack_no_wait_state(target):
    assert_nothing_missing(target, random_solutions(400))


@pytest.mark.slow
def test_random_gfx1250_kernels_lack_no_wait_or_gap():
    assert_nothing_missing("gfx1250", random_solutions(40, targets=["gfx1250"], f64=True))


def test_llvm_sees_the_gap_after_a_scaled_wmma():
    wmma = "v_wmma_scale_f32_16x16x128_f8f6f4 v[512-512:519-512], v[16:31], v[32:47], 0, v10, v11"
    low, high = missing_wait_states("gfx1250", [f"{wmma}\nv_mov_b32 {x}, 0" for x in ("v0", "v[512-512]")])
    assert (low, [each.wait_states for each in high]) == ([], [8])


def test_llvm_notices_a_dropped_nop():
    lines = statements(code_of(solution("gfx950 bf16 bf16 TN 64x64x64 2x2")))
    row = next(
        row for row, line in enumerate(lines) if line.startswith("s_nop") and "v_rcp" in lines[row - 1]
    )
    [[missing]] = missing_wait_states("gfx950", ["\n".join(lines[:row] + lines[row + 1 :])])
    assert (missing.instruction, missing.wait_states) == (lines[row + 1], 1)


@pytest.mark.parametrize(
    ("target", "guard"),
    [
        ("gfx1100", "s_waitcnt_depctr"),
        ("gfx1201", "s_wait_alu"),
        ("gfx1250", "s_wait_xcnt"),
        ("gfx1250", "v_nop"),
    ],
)
def test_llvm_notices_dropped_guards(target, guard):
    lines = statements(code_of(solution(f"{target} f16 f16 TN 32x32x32 1x1")))
    assert missing_wait_states(target, ["\n".join(line for line in lines if not line.startswith(guard))])[0]


def test_llvm_follows_back_edges():
    loop = ".Ltop:\nv_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]\nv_mov_b32 v0, 0\ns_branch .Ltop"
    [[missing]] = missing_wait_states("gfx950", [loop])
    assert (missing.position, missing.wait_states) == (0, 1)


@each_target
@pytest.mark.parametrize("count", [40, pytest.param(2000, marks=pytest.mark.slow)])
def test_any_code_lacks_no_wait_state_after_the_passes(target, count):
    sources = [random_code(target, seed) for seed in range(count)]
    codes = [*(finished(source, target=target) for source in sources), sources[0]]
    paths = [random_path(statements(code), seed) for seed, code in enumerate(codes)]
    *verdicts, unfinished = missing_wait_states(target, paths)
    assert unfinished
    assert not {seed: found for seed, found in enumerate(verdicts) if found}
