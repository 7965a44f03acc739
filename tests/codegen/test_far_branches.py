"""Kernels longer than a branch reaches."""

from subtile.codegen.generator import Generator
from subtile.codegen.template_files import builtin_texts
from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import solution

# Each pair needs two wait states, so a third of the loop's 135 KB is nops that a pass inserts.
PADDING = """
def pad(context):
    scalar, vector = context.sgprs[0], context.vgprs[0]
    return 11500 * [f"v_readfirstlane_b32 {scalar}, v0", f"v_mov_b32 {vector}, {scalar}"]
"""


def test_forward_and_backward_branches_are_relayed():
    candidate = solution(
        "gfx950 bf16 f32 TN 16x16x32 1x1", lds_buffers=1, fragments=(("loop", "pad.py:pad"),)
    )
    fragments = {"pad.py": PADDING}
    [kernel] = Generator(builtin_texts(), fragments).render(candidate)
    assert ".Ltail_via_" in kernel.code
    assert ".Lmain_loop_via_" in kernel.code
    code_object = build_code_object(listing([kernel], "gfx950"), "gfx950")
    for problem in ("iterations-2", "odd-a"):  # round the main loop; past it and round the tail one
        verdict = verify_kernel(plan(candidate).info, code_object, fragments=fragments, only=problem)
        assert verdict.passed, verdict.message
