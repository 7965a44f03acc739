"""Each step by which partial sums pass between workgroups is removed in turn. The verifier must object."""

import pytest

from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import generator, solution

# Waits for a counter that has nothing of the handover on it. The release stands after stores alone, and the
# acquire after the atomic alone, whose result has been waited for. Both are as LLVM's memory model has them.
NEEDLESS = {
    "gfx90a": ["acquire: s_waitcnt vmcnt(0)"],
    "gfx942": ["acquire: s_waitcnt vmcnt(0)"],
    "gfx950": ["acquire: s_waitcnt vmcnt(0)"],
    "gfx1100": [
        "release: s_waitcnt vmcnt(0)",
        "acquire: s_waitcnt vmcnt(0)",
        "acquire: s_waitcnt_vscnt null, 0",
    ],
    "gfx1201": ["release: s_wait_loadcnt 0", "acquire: s_wait_loadcnt 0", "acquire: s_wait_storecnt 0"],
}
SCHEDULES = {"stream_k": ({"stream_k": True}, "shared-in-turn"), "split_k": ({"split_k": 3}, "one-launch")}


def mutants(lines):
    """By name: the line's number and what replaces it."""
    found = {}
    for at, line in enumerate(lines):
        text, _, note = (part.strip() for part in line.partition("//"))
        if note.startswith("fence_"):
            found[f"{note.removeprefix('fence_')}: {text}"] = at, ""
        if text.startswith("buffer_atomic_inc"):
            found["no reset"] = at, text.replace("_inc", "_add")
            wait, branch = (
                next(x for x in range(at, len(lines)) if y in lines[x]) for y in ("s_wait", "s_cbranch")
            )
            found["no wait for the count"] = wait, ""
            found["every part goes on"] = branch, ""
    return found


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "target", [each if each == "gfx942" else pytest.param(each, marks=pytest.mark.slow) for each in NEEDLESS]
)
def test_every_step_of_the_handover_is_needed(target, schedule):
    keys, problem = SCHEDULES[schedule]
    built = solution(f"{target} f16 f32 TN 16x16x32 1x1", **keys)
    kernel, *followers = generator().render(built)
    lines = kernel.code.splitlines()

    def passes(at, replacement):
        mutated = kernel._replace(code="\n".join([*lines[:at], replacement, *lines[at + 1 :]]))
        code_object = build_code_object(listing([mutated, *followers], target), target)
        return verify_kernel(plan(built).info, code_object, only=problem).passed

    assert passes(0, lines[0])
    found = mutants(lines)
    assert len(found) >= 6
    assert [name for name, mutant in found.items() if passes(*mutant)] == NEEDLESS[target]
