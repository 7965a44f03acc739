"""Wherever a target is named, it may be spelt as HIP, PyTorch and ROCm's builds spell it."""

import pytest

import subtile
from subtile.cli import main
from subtile.emulator.dispatch import describe
from subtile.runtime.timings import Timing, read_timings
from tests.support import write_files
from tests.synthetic import write_timings

FULL = "gfx942:sramecc+:xnack-"
NAME = "gemm_bf16_bf16_TN_32x32x64_w1x1"
SPEC = "{targets: [gfx942, gfx950], solutions: [{a: bf16, d: bf16, layout: TN, tile: 32x32x64, waves: 1x1}]}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target_ids")
    write_files(folder, {"specs/a.yaml": SPEC})
    assert main(["build", "-j1", "-C", str(folder), "--target", FULL, "--target", "gfx942:xnack+"]) == 0
    return folder


def test_a_build_takes_two_ids_of_one_processor_as_one_target(project):
    assert [path.name for path in (project / "out/lib").iterdir()] == ["gfx942"]


@pytest.mark.parametrize("words", [["list"], ["show", NAME], ["select", "64x64x64"]])
def test_commands(project, capsys, words):
    assert main([*words, "-C", str(project), "--target", FULL]) == 0
    out = capsys.readouterr().out
    assert "gfx942" in out
    assert "gfx950" not in out


def test_python(project):
    for folder in ("out/lib", "out/lib/gfx942"):
        lib = subtile.Library.open(project / folder, FULL)
        assert lib.target == "gfx942"
    assert describe(lib.solutions[0].code_object.read_bytes(), NAME, FULL).name == NAME


def test_timings(tmp_path):
    write_timings(tmp_path / "t.json", [Timing(FULL, NAME, 1, 1, 1, 1, 1.0)])
    assert read_timings(tmp_path / "t.json")[0].target == "gfx942"
