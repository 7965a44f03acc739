"""The shipped specs serve `grouped_linear` in every format, on each target that has its types."""

from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile.target import TARGETS
from tests.runtime.kernels import BF16, integers
from tests.runtime.linear.layers import assert_close, layer
from tests.runtime.linear.quantized import CASES, F16
from tests.support import build_library

pytestmark = pytest.mark.slow
SPEC = Path(__file__).parents[3] / "specs/experts.yaml"
NEEDS = {"fp8": "fp8", "fnuz": "fp8_fnuz", "mxfp4 x": "mxfp6"}  # a word in a case's name, and the type for it


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("experts"), SPEC.read_text())


def cases_for(target):
    lacking = [word for word, element in NEEDS.items() if element not in TARGETS[target].elements]
    return [name for name in CASES if not any(word in name for word in lacking)]


@pytest.mark.parametrize(
    ("target", "name"), [(target, name) for target in TARGETS for name in cases_for(target)]
)
def test_each_format_with_every_option(shipped, target, name):
    lib = subtile.Library.open(shipped, target)
    offsets, gather, scatter = (np.array(x, np.int32) for x in ([3, 3, 5], [3, 0, 3, 1, 2], [4, 0, 2, 1, 3]))
    row_scale, bias = np.array([1, 2, 0.5, -1, 4], np.float32), integers((3, 256), np.float32)
    for dtype, options in ((BF16, {"gate": "silu"}), (F16, {"activation": "relu"})):
        case = CASES[name](dtype, (4,), (3, 256), 256)
        routed = {"gather": gather, "scatter": scatter, "row_scale": row_scale, "scale_x": case.scale_x}
        y = lib.grouped_linear(case.x, lib.prepare_weight(*case.weight), offsets, bias, **routed, **options)
        for t, expert in enumerate([0, 0, 0, 2, 2]):
            expected = layer(case.real_x[gather[t]], case.real_w[expert], bias[expert], **options)
            assert_close(y[scatter[t]], row_scale[t] * expected)
