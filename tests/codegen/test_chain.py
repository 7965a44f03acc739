"""A persistent workgroup runs on from one whole tile into the next, but only where it may."""

import pytest

from subtile.geometry import plan
from subtile.toolchain import build_code_object, listing
from subtile.verify import verify_kernel
from subtile.verify.cases import cases
from tests.kernels import generator, solution, verdict_of

CHAINED = solution("gfx950 bf16 bf16 TN 32x16x32 1x1", stream_k=True, lds_buffers=2)


def test_each_test_that_ends_a_chain_is_needed():
    [kernel], info = generator().render(CHAINED), plan(CHAINED).info
    lines, problems = kernel.code.splitlines(), [x.name for x in cases(info) if x.name.startswith("chain")]

    def passes(dropped):
        code = "\n".join(line for at, line in enumerate(lines) if at not in dropped)
        code_object = build_code_object(listing([kernel.with_code(code)], "gfx950"), "gfx950")
        return all(verify_kernel(info, code_object, only=name).passed for name in problems)

    starts = [[at] for at, line in enumerate(lines) if "scc1 .Lunchained" in line]
    ends = [at for at, line in enumerate(lines) if "ends the chain" in line]  # the search stands twice
    assert (len(starts), len(ends)) == (8, 8) and passes([])
    assert not [each for each in (*starts, *zip(ends, ends[4:], strict=False)) if passes(each)]


@pytest.mark.parametrize(
    "keys", [{"bias": "f32"}, {"stagger": 2}, {"read_a": "direct"}, {"waves_k": 2, "tile": (32, 16, 64)}]
)
def test_a_kernel_with_more_to_do_between_tiles_chains_none(keys):
    assert plan(CHAINED).chained and not plan(CHAINED.with_keys(**keys)).chained


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "gfx950 fp8 f32 NT 64x64x128 2x2",
        "gfx942 bf16 bf16 NN 64x32x32 2x1",
        "gfx90a f64 f64 TN 32x32x32 2x2",
        "gfx1100 f16 bf16 TT 32x32x32 1x2",
        "gfx1201 i8 i32 TN 32x64x64 2x2",
    ],
)
def test_chained_kernels_verify(text):
    built = solution(text, stream_k=True)
    assert plan(built).chained and verdict_of(built).passed
