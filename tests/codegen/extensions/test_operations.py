"""A user's own operation: declared in one file, checked by `verify`, and called by name."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile.index import read_index
from tests.codegen.extensions.projects import run, verifies, with_fragment
from tests.runtime.kernels import BF16, integers, operands, product

EXAMPLE = Path(__file__).parents[3] / "examples/soft_cap"
EVERY_KIND = """
from subtile.isa import op

def mine(context):
    given, t = context.arguments, context.vgprs[0]
    for x, row, down, mask in zip(context.values, context.rows, given["down"], given["mask"]):
        yield op.v_fmac_f32(x, given["gain"], down)
        yield op.v_fmac_f32(x, given["across"], mask)
        yield op.v_lshl_add_u32(t, row, 2, context.column)
        yield op.v_and_b32(t, 63, t)
        yield op.v_cvt_f32_u32(t, t)
        yield op.v_add_f32(x, x, t)

mine.arguments = {"gain": "scalar", "down": "m bf16", "across": "n f16", "mask": "matrix f16"}
mine.reference = lambda x, gain, down, across, mask, rows, columns: (
    x + gain * down + across * mask + (4 * rows + columns) % 64
)
mine.tolerance = 1e-5
"""


def test_the_example_verifies_and_runs_by_name(tmp_path, capsys):
    project = shutil.copytree(EXAMPLE, tmp_path / "p", ignore=shutil.ignore_patterns("out"))
    assert verifies(capsys, project, kernels=2)
    lib, (a, b) = subtile.Library.open(project / "out/lib", "gfx950"), operands(70, 5, 40)
    [name], factor = [each.name for each in lib.solutions], np.arange(5, dtype=np.float32)
    found = lib.gemm(a, b, solution=name, arguments={"cap": 30, "factor": factor})
    np.testing.assert_allclose(found, factor * 30 * np.tanh(product(a, b) / 30), atol=1e-4)
    with pytest.raises(subtile.Unsupported, match="solution="):
        lib.gemm(a, b)
    for arguments, message in [
        ({"cap": 30}, "takes the arguments cap, factor, and got cap"),
        ({"cap": 30, "factor": factor[:4]}, r"factor lies along N, so its shape must be \(5,\)"),
        ({"cap": 30, "factor": factor.astype(BF16)}, "factor must be float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            lib.gemm(a, b, solution=name, arguments=arguments)


def test_every_kind_of_argument_and_each_values_place_reach_it(tmp_path, capsys):
    built = with_fragment(tmp_path, EVERY_KIND, ["operation"])
    assert verifies(capsys, tmp_path)
    (a, b), mask = operands(37, 35, 8), integers((37, 35), np.float16)
    down, across = integers((37,), BF16), integers((35,), np.float16)
    arguments = {"gain": 2, "down": down, "across": across, "mask": mask}
    found = subtile.Library.open(tmp_path / "out/lib").gemm(a, b, solution=built.name, arguments=arguments)
    places = (4 * np.arange(37)[:, None] + np.arange(35)) % 64
    np.testing.assert_array_equal(
        found, product(a, b) + 2 * down.astype(float)[:, None] + across * mask + places
    )


def test_a_wrong_reference_fails_and_a_changed_declaration_rebuilds(tmp_path, capsys):
    with_fragment(tmp_path, EVERY_KIND.replace("4 * rows", "2 * rows"), ["operation"])
    run(capsys, tmp_path, "verify", "-j1", status=1)
    with_fragment(tmp_path, EVERY_KIND.replace("m bf16", "m f32"), ["operation"])
    assert verifies(capsys, tmp_path)
    [entry] = read_index(tmp_path / "out/lib/gfx950", "gfx950")
    assert ("down", "m", "f32") in entry.info.solution.epilogue.own_arguments


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('{"a b": "m"}', "cannot name an argument"),
        ('{"x": "vector"}', 'must be "scalar"'),
        ('["x"]', "must map"),
    ],
)
def test_a_bad_declaration_is_named(tmp_path, capsys, arguments, message):
    with_fragment(tmp_path, f"def mine(context): return []\nmine.arguments = {arguments}", ["operation"])
    assert message in run(capsys, tmp_path, "build", "-j1", status=1)
