"""The recipes of docs/contributing.md, added to a copy of the package and used as a user would."""

import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.c_runtime.binding import Failure, call_of
from tests.support import write_files

pytestmark = [pytest.mark.slow, pytest.mark.judge]

ROOT = Path(__file__).parent.parent
SPEC = """
targets: [gfx942, gfx1201]
solutions:
  - {a: bf16, d: bf16, layout: TN, tile: 32x32x32, waves: 1x1, bias: any, softcap: true}
  - {kernel: row_amax, a: f32, d: f32, layout: NN, tile: [64x1x1, 128x1x1], waves: 2x1}
"""
PROGRAM = """
import numpy as np, subtile
from ml_dtypes import bfloat16

lib = subtile.Library.open("out/lib", "gfx942")
x, w = (np.random.default_rng(rows).integers(-2, 3, (rows, 40)).astype(bfloat16) for rows in (7, 20))
product = x.astype(float) @ w.astype(float).T
for found in (lib.gemm(x, w.T, softcap=5), lib.linear(x, w, softcap=5)):
    np.testing.assert_allclose(found.astype(float), 5 * np.tanh(product / 5), rtol=1e-2, atol=1e-5)
np.testing.assert_array_equal(lib.linear(x, w).astype(float), product)
assert lib.select(8, 8, 8, a="bf16", softcap=True).name.endswith("_biasany_softcap")
largest = lib.launch("row_amax", a=np.asfortranarray(product, np.float32), d=np.empty(7, np.float32))
np.testing.assert_array_equal(largest, np.abs(product).max(axis=1))
"""


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    for part in ("subtile", "templates"):
        shutil.copytree(ROOT / part, folder / part)
    blocks = re.findall(
        r"```\w+\n\{?# (\S+).*?\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.DOTALL
    )
    assert len(blocks) == 6
    for name, text in blocks:
        with (folder / name).open("a") as file:
            file.write(text)
    write_files(folder, {"project/specs/recipes.yaml": SPEC})
    done = python(folder, "-m", "subtile", "verify")
    assert done.returncode == 0, done.stderr
    return folder


def python(copy, *words):
    variables = os.environ | {"PYTHONPATH": str(copy)}
    return subprocess.run(
        [sys.executable, *words], cwd=copy / "project", env=variables, capture_output=True, text=True
    )


def test_both_work_from_python(copy):
    done = python(copy, "-c", PROGRAM)
    assert done.returncode == 0, done.stderr


def test_the_unchanged_c_runtime_launches_both(copy, runtime):
    with runtime.opened(copy / "project/out/lib", "gfx942") as library:
        words, call = "a=bf16 b=bf16 d=bf16 layout=TN", call_of(8, 8, 8, numbers={"softcap": 5})
        [launch] = runtime.launch(runtime.gemm(library, f"{words} softcap=true"), call)
        assert launch[3].endswith(struct.pack("<f", 5))
        with pytest.raises(Failure, match="leaves `softcap` off"):
            runtime.launch(runtime.gemm(library, words), call)
        amax = runtime.gemm(library, "kernel=row_amax a=f32 b=f32 d=f32 layout=NN")
        [launch] = runtime.launch(amax, call_of(200, 9, 0, a=(0xA00, 200, 0)))
        assert launch[:3] == ("row_amax_f32_f32_NN_128x1x1_w2x1", 2, 128)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "message"),
    [
        ("codegen/epilogue/ops/softcap.py", "-2.0", "4.0", "elements of D are wrong"),
        ("contract/operations/softcap.py", "(1.5, -0.7, 30)", "()", "`softcap` declares no test values"),
    ],
)
def test_a_wrong_or_untested_operation_fails(copy, tmp_path, file, right, wrong, message):
    path = shutil.copytree(copy, tmp_path / "copy") / "subtile" / file
    path.write_text(path.read_text().replace(right, wrong))
    assert message in python(tmp_path / "copy", "-m", "subtile", "verify", "--target", "gfx942").stderr
