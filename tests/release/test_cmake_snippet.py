import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from subtile.index import read_index
from tests.support import write_files

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")

SNIPPET = Path(__file__).parents[2] / "cmake/Subtile.cmake"
PROJECT = f"""
cmake_minimum_required(VERSION 3.20)
project(example NONE)
set(CMAKE_INSTALL_LIBDIR lib64)
include("{SNIPPET}")
subtile_add_kernels(kernels SOURCE_DIR gemm ARGS -j1)
"""
SPEC = "targets: {targets}\nsolutions: [{{a: f16, d: f16, layout: TN, tile: {tile}, waves: 1x1}}]"


def cmake(*arguments, fails=False):
    result = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    return result.stdout + result.stderr


def configure(tmp_path, gpus, targets="[gfx942, gfx950]"):
    source, build = tmp_path / "my source", tmp_path / "my build"
    spec = SPEC.format(targets=targets, tile="16x16x32")
    write_files(source, {"CMakeLists.txt": PROJECT, "gemm/specs/small.yaml": spec})
    output = cmake(
        "-S", source, "-B", build, f"-DGPU_TARGETS={gpus}", f"-DPython3_EXECUTABLE={sys.executable}"
    )
    return source, build, output


def test_it_builds_outside_the_source_follows_edits_and_installs(tmp_path):
    source, build, output = configure(tmp_path, "gfx908;gfx1100;gfx942:xnack-;gfx942:xnack+")
    assert "no kernels for gfx908" in output
    assert "no kernels for gfx1100" in output
    cmake("--build", build)
    write_files(source, {"gemm/specs/small.yaml": SPEC.format(targets="[gfx942]", tile="32x16x32")})
    cmake("--build", build)
    cmake("--install", build, "--prefix", tmp_path / "rocm")
    [folder] = (tmp_path / "rocm/lib64/subtile").iterdir()
    library = read_index(folder, "gfx942")
    assert library.names() == ["gemm_f16_f16_TN_32x16x32_w1x1"]
    assert all(map(library.load_code_object, library.code_objects))
    assert [path.name for path in (source / "gemm").iterdir()] == ["specs"]
    cmake("--build", build, "--target", "clean")
    assert not list(build.rglob("*.co"))


def test_a_gpu_that_the_specs_gain_is_built_too(tmp_path):
    source, build, _ = configure(tmp_path, "gfx950", targets="[gfx942]")
    write_files(source, {"gemm/specs/small.yaml": SPEC.format(targets="[gfx950]", tile="16x16x32")})
    cmake("--build", build)
    assert list(build.rglob("gfx950/*.co"))


def test_a_project_for_other_gpus_builds_no_kernels(tmp_path):
    _, build, _ = configure(tmp_path, "gfx1030")
    cmake("--build", build)
    cmake("--install", build, "--prefix", tmp_path / "rocm")
    assert not (tmp_path / "rocm").exists()


def test_nothing_is_installed_after_a_failed_verification(tmp_path):
    source, build, _ = configure(tmp_path, "gfx942")
    (build / "kernels.verified").touch()  # as an earlier, good build leaves it
    spec = SPEC.format(targets="[gfx942]", tile="16x16x32, fragments: {epilogue: 'f.py:spoil'}")
    wrong = 'def spoil(context):\n    return f"v_mov_b32 {context.values[0]}, 1.0"\n'
    write_files(source, {"gemm/specs/small.yaml": spec, "gemm/f.py": wrong})
    assert "failed verification" in cmake("--build", build, fails=True)
    assert "have not passed" in cmake("--install", build, "--prefix", tmp_path / "rocm", fails=True)
    assert not (tmp_path / "rocm").exists()
