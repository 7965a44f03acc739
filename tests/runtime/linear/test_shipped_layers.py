"""The shipped specs serve every call of `linear` and `grouped_linear`, on each target whose hardware can."""

from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile.target import TARGETS
from tests.runtime.kernels import BF16, assert_exact, integers
from tests.runtime.linear.layers import assert_close, layer
from tests.runtime.linear.quantized import CASES, F16
from tests.support import run_graph, write_files

SPECS = Path(__file__).parents[3] / "specs"
# The element type that a case needs its target to have.
NEEDS = {"fp8 x fp8": "fp8", "block fp8": "fp8"} | {
    name: "fp8_fnuz" if "fnuz" in name else "mxfp4" for name in CASES if "fnuz" in name or "x mx" in name
}


@pytest.fixture(scope="module", params=TARGETS)
def shipped(request, tmp_path_factory):
    folder, names = tmp_path_factory.mktemp(request.param), ("linear", "linear_rest", "experts")
    write_files(folder, {f"specs/{name}.yaml": (SPECS / f"{name}.yaml").read_text() for name in names})
    run_graph(folder, targets=(request.param,))
    return subtile.Library.open(folder / "out/lib")


def cases(target, rows, tokens):
    for name, make in CASES.items():
        if NEEDS.get(name, "bf16") in TARGETS[target].elements:
            types = [BF16, F16, np.float32] if name == "plain" else [BF16, F16]
            made = (make(dtype, (tokens,), rows, 384) for dtype in types)
            yield from {case.x.dtype: case for case in made}.values()


@pytest.mark.slow
@pytest.mark.parametrize("option", [{"activation": "relu"}, {"gate": "silu"}], ids=["relu", "gate"])
def test_every_format_with_the_whole_epilogue(shipped, option):
    lib, rows, tokens = shipped, 2 * 67, 5
    for case in cases(lib.target, (2, rows), tokens):
        bias, d = integers((2, rows), np.float32), case.x.dtype if case.x.itemsize > 1 else BF16
        residual = integers((tokens, rows // 2 if "gate" in option else rows), d)
        keywords = {"residual": residual, **option}
        first, second = (layer(case.real_x, w, b, **keywords) for w, b in zip(case.real_w, bias, strict=True))
        one = lib.prepare_weight(*(each if each is None else each[0] for each in case.weight))
        assert_close(lib.linear(case.x, one, bias[0], scale_x=case.scale_x, **keywords), first)
        both, offsets = lib.prepare_weight(*case.weight), np.array([2, tokens], np.int32)
        y = lib.grouped_linear(case.x, both, offsets, bias, scale_x=case.scale_x, **keywords)
        assert_close(y, np.concatenate([first[:2], second[2:]]))


@pytest.mark.slow
def test_8_bit_layers_give_f16(shipped):
    for case in cases(shipped.target, (67,), 5):
        if case.x.dtype == case.weight[0].dtype and case.x.dtype.name.startswith(("int8", "float8")):
            out, weight = np.empty((5, 67), F16), shipped.prepare_weight(*case.weight)
            shipped.linear(case.x, weight, scale_x=case.scale_x, out=out)
            assert_exact(out, layer(case.real_x, case.real_w))
