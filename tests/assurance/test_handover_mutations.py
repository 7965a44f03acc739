"""Each step by which partial sums pass between workgroups is removed in turn. The verifier must object."""

import re

import pytest

from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from tests.kernels import generator, solution

# Where there is one L2, every store goes through to it. RDNA4's have the scope that LLVM and CK give them.
NEEDLESS = {
    "gfx90a": [],
    "gfx942": [],
    "gfx950": [],
    "gfx1100": [],
    "gfx1201": ["a plain store"],
    "gfx1250": [],
}
SCOPE = re.compile(r" (sc1|glc|scope:SCOPE_DEV)")
SCHEDULES = {"stream_k": ({"stream_k": True}, "shared-in-turn"), "split_k": ({"split_k": 3}, "one-launch")}


def mutants(lines):
    """By name: the numbers of some lines, and what replaces each."""
    found = {}
    for at, line in enumerate(lines):
        text, _, note = (part.strip() for part in line.partition("//"))
        if note.startswith("fence_"):
            found[f"no {text}"] = {at: ""}
        if text.startswith(("buffer_load", "buffer_store")) and SCOPE.search(text):
            found.setdefault(f"a plain {text.split('_')[1]}", {})[at] = SCOPE.sub("", text)
        if text.startswith("buffer_atomic_inc"):
            found["no reset"] = {at: text.replace("_inc", "_add")}
            wait, branch = (
                next(x for x in range(at, len(lines)) if y in lines[x]) for y in ("s_wait", "s_cbranch")
            )
            found["no wait for the count"] = {wait: ""}
            found["every part goes on"] = {branch: ""}
    return found


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "target", [x if x == "gfx942" else pytest.param(x, marks=pytest.mark.slow) for x in NEEDLESS]
)
def test_every_step_of_the_handover_is_needed(target, schedule):
    keys, problem = SCHEDULES[schedule]
    built = solution(f"{target} f16 f32 TN 16x16x32 1x1", **keys)
    kernel, *followers = generator().render(built)
    lines = kernel.code.splitlines()

    def passes(changes):
        mutated = kernel.with_code("\n".join(changes.get(*each) for each in enumerate(lines)))
        code_object = build_code_object(listing([mutated, *followers], target), target)
        return verify_kernel(plan(built).info, code_object, only=problem).passed

    assert passes({})
    found = mutants(lines)
    assert len(found) >= 5
    assert not re.search("buffer_wb|_inv", kernel.code)
    assert [name for name, mutant in found.items() if passes(mutant)] == NEEDLESS[target]
