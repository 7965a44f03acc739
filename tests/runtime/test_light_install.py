"""Running a library needs NumPy and ml_dtypes, and nothing else that subtile depends on."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys, ml_dtypes, numpy as np, subtile
from subtile.cli import main

x, w = np.ones((8, 64), ml_dtypes.bfloat16), np.ones((16, 64), ml_dtypes.bfloat16)
lib = subtile.Library.open(sys.argv[1], device="hip")
print(lib.gemm(x, w.T).astype(int).sum(), lib.linear(x, w).astype(int).sum())
try:
    subtile.Library.open(sys.argv[1], target="gfx950").gemm(x, w.T)
except subtile.SubtileError as error:
    print(error)
assert not any(name.startswith(("subtile.codegen", "subtile.geometry")) for name in sys.modules)
lib = subtile.Library.open(sys.argv[1], device="hip", jit=True)
assert lib.linear(x, w).astype(int).sum() == 8192
try:
    lib.select(8, 8, 8, a="f64", layout="TT")
except subtile.Unsupported as error:
    print(str(error).splitlines()[-1])
assert "subtile.codegen" not in sys.modules
print("select:", main(["select", "8x8x8", "--lib", sys.argv[1], "--target", "gfx950"]))
print("build:", main(["build"]))
"""


def assert_runs_a_library(python, built, folder):
    command = [sys.executable, "-m", "subtile", "run", "--target=gfx950", "--", *python, "-c", PROGRAM, built]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("8192 8192\nthe emulator needs `")
    assert "\n  - {a: f64, b: f64, d: f64, layout: TT, tile: " in done.stdout
    assert done.stdout.endswith("select: 0\nbuild: 1\n")
    assert re.fullmatch(r"error: this command needs `\w+`, .* with its dependencies\n", done.stderr)


def test_with_only_those_two_on_the_path(built, tmp_path):
    packages = [path for x in (np, ml_dtypes) for path in Path(x.__file__).parents[1].glob(f"{x.__name__}*")]
    for package in (*packages, ROOT / "subtile"):
        (tmp_path / package.name).symlink_to(package)
    assert_runs_a_library(["env", f"PYTHONPATH={tmp_path}", sys.executable, "-S"], built, tmp_path)


@pytest.mark.slow
def test_as_the_manual_installs_it(built, tmp_path):
    """Needs a package index."""
    [line] = re.findall(r"`(pip install --no-deps .*?)`", (ROOT / "docs/runtime.md").read_text())
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run(
        ["env", "-u", "PYTHONPATH", tmp_path / "venv/bin/pip", *line.split("#")[0].split()[1:]],
        cwd=ROOT,
        check=True,
    )
    assert_runs_a_library([tmp_path / "venv/bin/python", "-I"], built, tmp_path)
    [installed] = tmp_path.glob("venv/lib/*/site-packages/subtile")
    assert (installed / "cmake/Subtile.cmake").read_bytes() == (ROOT / "cmake/Subtile.cmake").read_bytes()
    sources = "c_runtime/src"
    assert {x.name for x in (installed / sources).iterdir()} == {
        x.name for x in (ROOT / "subtile" / sources).iterdir()
    }
    megabytes = sum(x.stat().st_size for x in (tmp_path / "venv").rglob("*") if x.is_file()) >> 20
    print(f"the whole environment has {megabytes} MiB")
    assert megabytes < 200
