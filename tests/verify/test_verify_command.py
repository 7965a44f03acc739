"""`--size` and `--seed` run what they say, and a cached pass stands only for what was run."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.codegen.extensions.projects import run, with_fragment

DODO = (Path(__file__).parents[2] / "dodo.py").read_text()
TINY = "gfx950 bf16 f32 TN 16x16x32 1x1"
WRONG_AT_ONE_PLACE = """
from subtile.isa import VCC, op

def mine(context):
    yield op.v_lshl_add_u32(context.vgprs[0], context.column, 16, context.rows[0])
    yield op.v_cmp_ne_u32(VCC, 300 << 16 | 20, context.vgprs[0])
    yield op.v_cndmask_b32(context.values[0], 0.5, context.values[0], VCC)

mine.arguments = {}
"""


@pytest.fixture
def project(tmp_path):
    with_fragment(tmp_path, WRONG_AT_ONE_PLACE, points=("operation",), text=TINY)
    return tmp_path


def test_a_cached_pass_stands_only_for_the_sizes_and_seed_that_ran(project, capsys):
    def verified(*words):
        return json.loads(run(capsys, project, "verify", "-j1", "--json", *words))["verified"]

    assert [verified("--seed", "7"), verified("--seed", "7"), verified(), verified()] == [1, 0, 1, 0]
    failure = run(capsys, project, "verify", "-j1", "--size", "21x301x9", "--seed", "7", status=1)
    assert "D[0, 20, 300] is 0.5" in failure
    _, *words = shlex.split(failure.rpartition("reproduce: ")[2])
    assert run(capsys, project, *words, status=1) == failure


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--size 64x64", "not a size such as"),
        ("--size 0x64x64", "no result to check"),
        ("--size 99999x99999x99999", "too large to verify"),
        ("--seed -1", "not a seed"),
    ],
)
def test_a_bad_size_or_seed_is_refused(project, capsys, words, cause):
    assert cause in run(capsys, project, "verify", "-j1", *words.split(), status=1)


def test_a_size_that_the_kernel_does_not_admit_is_refused_and_not_rounded(tmp_path, capsys):
    with_fragment(tmp_path, "", points=(), text="gfx950 mxfp4 f32 TN 16x16x128 1x1")
    assert "K = 40 is not a multiple of 32" in run(capsys, tmp_path, "verify", "--size", "8x8x40", status=1)


def test_doit_takes_a_size_and_a_seed(project):
    (project / "dodo.py").write_text(DODO)

    def doit(*words):
        command = [sys.executable, "-m", "doit", "-n", "1", "verify", *words]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
        assert done.returncode and "Traceback" not in done.stderr
        return done.stdout + done.stderr

    assert "--problem size-21x301x9 --seed 3" in doit("size=8x8x8,21x301x9", "seed=3")
    assert "not a seed" in doit("seed=x")
