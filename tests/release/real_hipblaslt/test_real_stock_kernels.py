"""hipBLASLt's stock kernels, launched by the library itself, as witnesses for the emulator and its checks."""

import re
from collections import Counter
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from tests.release.real_hipblaslt.matmul import Problem, multiply

pytestmark = pytest.mark.slow

# Every stock kernel of the target breaks these rules, in its prologue. docs/run.md says how.
ALWAYS_BROKEN = {
    "gfx90a": (),
    "gfx1100": ("user-sgpr-init16-bug", "valu-trans-use-hazard"),
    "gfx1201": ("valu-read-sgpr-hazard",),
}
SLACK = "memory after A and B"
# By the words of its fault, what lets a kernel with a further breach run.
SOMETIMES_BROKEN = {
    "is not range-checked": "soffset-range",
    "a VALU result is an MFMA's input": "mfma-input-wait-states",
    "an MFMA's result is read": "mfma-result-wait-states",
    "is outside every array": SLACK,
}
TYPES = [(np.float16, np.float16), (ml_dtypes.bfloat16, ml_dtypes.bfloat16), (np.float16, np.float32)]
TYPES += [(np.int8, np.int32)]
FURTHER_TYPES = {
    "gfx90a": [(np.float32, np.float32)],
    "gfx1201": [(ml_dtypes.float8_e4m3fn, np.float32), (ml_dtypes.float8_e5m2, np.float16)],
}
SIZES = (136, 88, 336), (75, 53, 291)


def problems(target):
    draw = np.random.default_rng(0)

    def matrix(shape, dtype, order):
        return np.array(draw.integers(-2, 3, shape).astype(np.float32), dtype, order=order)

    kinds = product(TYPES + FURTHER_TYPES.get(target, []), product("CF", "FC"), enumerate(SIZES))
    for (inputs, d), (order_a, order_b), (rank, (m, n, k)) in kinds:
        a, b, c = matrix((m, k), inputs, order_a), matrix((k, n), inputs, order_b), matrix((m, n), d, "F")
        fused = {"bias": matrix(m, d, "F"), "activation": "relu"} if order_b == "C" and d != np.int32 else {}
        yield Problem(a, b, c, alpha=2, beta=3, rank=rank, **fused)


def expected(problem):
    d = 2 * problem.a.astype(float) @ problem.b.astype(float) + 3 * problem.c.astype(float)
    if problem.bias is not None:
        d = np.maximum(d + problem.bias.astype(float)[:, None], 0)
    return d.astype(problem.c.dtype)


@pytest.mark.parametrize("target", ALWAYS_BROKEN)
@pytest.mark.judge
def test_stock_kernels_are_exact_with_every_check_on(hipblaslt, target):
    """A kernel that faults must do so for a known breach, and be exact once that is waived."""
    waiting, exact = {(): list(problems(target))}, {}
    while waiting:
        further, batch = waiting.popitem()
        flags = [f"--unchecked={rule}" for rule in ALWAYS_BROKEN[target] + further if rule != SLACK]
        batch = [each._replace(slack=(SLACK in further) << 17) for each in batch]
        results = multiply(hipblaslt, target, hipblaslt.stock_kernels, batch, flags=flags, may_fault=True)
        for problem, result in zip(batch, results, strict=True):
            if result.fault:
                rules = [rule for words, rule in SOMETIMES_BROKEN.items() if words in result.fault]
                assert rules, result.fault
                assert rules[0] not in further, result.fault
                assert rules[0] != SLACK or re.search("_DTV[AB]1_.*_ISA1201_", result.fault), result.fault
                waiting.setdefault((*further, rules[0]), []).append(problem)
            elif result.launches:
                np.testing.assert_array_equal(result.d, expected(problem))
                exact[max((call["kernel"] for call in result.launches), key=len)] = further
    counts = Counter(exact.values())
    print(f"\n{target}: exact kernels, by what more was waived: {dict(counts)}")
    assert counts[()] >= 20
