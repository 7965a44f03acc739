"""The files for hipBLASLt's own build, which is not at hand. LLVM and our importer read them back."""

import subprocess

import pytest
import yaml

from subtile.cli import main
from subtile.index import read_index
from subtile.toolchain import find_toolchain
from subtile.toolchain.elf import Elf
from subtile.toolchain.linker import kernels_in
from tests.importer.logic_files import imported
from tests.support import write_files

SPEC = """
defaults: {tile: 32x32x32, waves: 1x1, d: f16, layout: TN}
targets: [gfx1201]
solutions:
  - {a: f16, prefer_for: [100x200x300], bias: any, activation: any}
  - {a: f16, split_k: 2}
  - {a: bf16}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("project"), {"specs/test.yaml": SPEC})
    assert main(["export-tensile", "gemm_f16*", "-C", str(folder), "-j1", "-o", str(folder / "amd")]) == 0
    return folder


def test_a_kernel_assembles_as_version_4_to_the_verified_bytes(project, tmp_path):
    [path] = project.glob("amd/CustomKernels/subtile/*.s")
    (tmp_path / "k.s").write_text(".amdhsa_code_object_version 4\n" + path.read_text())
    toolchain = find_toolchain()
    subprocess.run([*toolchain.assembler, "gfx1201", "-o", "k.o", "k.s"], cwd=tmp_path, check=True)
    toolchain.link([tmp_path / "k.o"], tmp_path / "k.co")
    made = Elf((tmp_path / "k.co").read_bytes())
    library = read_index(project / "out/lib/gfx1201")
    [entry] = [each for each in library if each.prefer_for]
    [ours] = [x for x in kernels_in(library.load_code_object(entry.code_object)) if x.name == entry.name]
    code, descriptor = (made.contents(made.symbols[path.stem + suffix]) for suffix in ("", ".kd"))
    assert code[256:] == ours.code, "which follows its guard"
    assert (descriptor[:16], descriptor[24:]) == (ours.descriptor[:16], ours.descriptor[24:])
    distance = made.symbols[path.stem].address - made.symbols[f"{path.stem}.kd"].address
    assert int.from_bytes(descriptor[16:24], "little", signed=True) == distance
    assert made.metadata["amdhsa.kernels"][0][".symbol"] == f"{path.stem}.kd"


def test_the_logic_file_agrees_with_the_kernels_config_and_imports_as_its_spec(project):
    [kernel], [path] = project.glob("amd/CustomKernels/*/*.s"), project.glob("amd/Logic/gfx1201/Equality/*")
    config = yaml.safe_load(kernel.read_text().split("\n---\n")[1].split("\n...\n")[0])["custom.config"]
    assert {"Source", "Version", "Features", "InternalSupportParams", "MatrixInstruction"} <= config.keys()
    logic = yaml.safe_load(path.read_text())
    [solution] = logic["Solutions"]
    assert (logic["ProblemType"], solution["CustomKernel"]) == (config["ProblemType"], config["CustomKernel"])
    assert solution["CustomKernelName"] == kernel.stem
    loaded, conversion = imported(path.read_text())
    assert [f"subtile_{each.name}_gfx1201" for each in loaded.solutions] == [kernel.stem]
    assert "prefer_for: [100x200x300]" in conversion.spec


def test_kernels_that_hipblaslt_cannot_launch_are_named_with_the_reason(project, capsys):
    assert main(["export-tensile", "gemm_f16*k2*", "-C", str(project), "-o", str(project / "none")]) == 1
    assert "`split_k`" in capsys.readouterr().out
    assert not (project / "none").exists()
