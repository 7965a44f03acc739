"""With neither binary wheel, Debian's LLVM 22 or 23 and gcc do everything."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from subtile.toolchain import ToolchainError, search
from tests.release.debian import unpacked
from tests.support import write_files

EXAMPLE = Path(__file__).parents[2] / "examples/c_gemm"
HIDE_THE_WHEELS = "import sys\nsys.modules.update(rocm=None, ziglang=None)\n"
LLVM_23 = "llvm-23 lld-23 libllvm23 libxml2-16 libffi8 libedit2 libz3-4 libzstd1 zlib1g"
EVERY_FAMILY = """
targets: [gfx90a, gfx950, gfx1100, gfx1151, gfx1201]
defaults: {tile: 32x32x32, waves: 1x1}
solutions:
  - {a: f16, d: f16, layout: NT, bias: f16, activation: gelu, amax: true}
  - {a: u4, b: bf16, d: bf16, layout: TN, tile: 32x32x128}
  - {a: f16, d: f16, layout: TN, fragments: {epilogue: "halves.py:through_f16"}, only_on: [gfx1201]}
"""
# Its spelling of a half stands in one kernel with ours, which LLVM 23 takes only apart.
HALVES = """
def through_f16(context):
    return [f"v_cvt_f16_f32 {x}.l, {x}\\nv_cvt_f32_f16 {x}, {x}.l" for x in context.values]
through_f16.reference = lambda x: x.astype("f2")
"""


@pytest.fixture
def without_wheels(tmp_path):
    write_files(tmp_path, {"hide/sitecustomize.py": HIDE_THE_WHEELS})
    path = os.pathsep.join(filter(None, [str(tmp_path / "hide"), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path, "CC": "gcc", "SUBTILE_LLVM": ""}


def fake_llvm(folder, version):
    write_files(folder, dict.fromkeys(("llvm-mc", "ld.lld"), f"#!/bin/sh\necho LLVM version {version}\n"))
    for tool in folder.iterdir():
        tool.chmod(0o755)


def test_a_systems_llvm_serves_from_22_on(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "find_zig", lambda: None)
    monkeypatch.setattr(search, "SYSTEM_FOLDERS", [f"{tmp_path}/llvm-*"[1:]])
    monkeypatch.setenv("PATH", str(tmp_path / "llvm-14/bin"))
    fake_llvm(tmp_path / "llvm-14/bin", "14.0.6")
    with pytest.raises(ToolchainError, match="no LLVM 22 or later"):
        search.find_toolchain()
    fake_llvm(tmp_path / "llvm-22/bin", "22.1.0")
    assert search.find_toolchain().linker == (str(tmp_path / "llvm-22/bin/ld.lld"),)


@pytest.mark.slow
@pytest.mark.judge
@pytest.mark.skipif(not (shutil.which("llvm-mc-22") and shutil.which("cmake")), reason="needs LLVM 22, cmake")
def test_debians_llvm_and_gcc_package_the_c_example_and_run_it(tmp_path, without_wheels):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    subtile = shlex.join([sys.executable, "-m", "subtile"])
    script = f"""
    {subtile} package -j1 --target gfx950 && mkdir prefix
    for name in runtime gfx950; do tar -xf out/dist/subtile-$name-*.tar.gz -C prefix; done
    {subtile} run --target gfx950 -- cmake -B cmake -DCMAKE_PREFIX_PATH=$PWD/prefix
    cmake --build cmake && {subtile} run --target gfx950 -- cmake/gemm
    """
    output = subprocess.check_output(["sh", "-ec", script], cwd=project, env=without_wheels, text=True)
    assert "0 of 960 results are wrong" in output
    assert b"llvm_python" not in (project / "prefix/share/subtile/gfx950/manifest.json").read_bytes()


@pytest.mark.slow
@pytest.mark.judge
def test_llvm_23_assembles_and_disassembles_every_family(tmp_path, without_wheels):
    root = unpacked("llvm-23", LLVM_23.split())
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries)]
    write_files(tmp_path, {"specs/k.yaml": EVERY_FAMILY, "halves.py": HALVES})
    for name in ("llvm-mc", "ld.lld"):
        words = shlex.join([*loader, "--argv0", name, str(root / "usr/lib/llvm-23/bin" / name)])
        write_files(tmp_path, {f"llvm/bin/{name}": f'#!/bin/sh\nexec {words} "$@"\n'})
        (tmp_path / "llvm/bin" / name).chmod(0o755)
    (tmp_path / "llvm/lib").symlink_to(libraries)
    # Python too needs the newer C library, to load that LLVM.
    command = [*loader, sys.executable, "-m", "subtile", "verify", "-j1", "--llvm", tmp_path / "llvm"]
    output = subprocess.check_output(command, cwd=tmp_path, env=without_wheels, text=True)
    assert " 0 failed" in output
