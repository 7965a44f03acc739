"""The graph as doit shows and runs it, and the goals beside the default one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from subtile import geometry
from subtile.cli import main
from subtile.geometry import planner
from subtile.index import read_index
from subtile.toolchain.elf import Elf
from tests.build.projects import NN, TN, Project, spec, strided_template
from tests.support import run_graph

DODO = (Path(__file__).parents[2] / "dodo.py").read_text()
LLVM_MC, LLD = shutil.which("llvm-mc-22"), shutil.which("ld.lld-22")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"specs/one.yaml": spec("layout: [TN, NN]"), "dodo.py": DODO})


def doit(project, *words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "doit", *words], cwd=project.folder, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done.stdout


def statuses(project):
    return {line.split()[1]: line[0] for line in doit(project, "list", "--all", "--status").splitlines()}


def test_every_step_is_listed_whether_or_not_it_is_current(project):
    before = statuses(project)
    assert not project.out.exists()
    project.build()
    after = statuses(project)
    steps = ["generate:gfx950/one/0", "link:gfx950/one/0", "bundle:one", "index:gfx950"]
    others = [f"{stage}:gfx950/one/0" for stage in ("asm", "check", "geometry", "study")]
    assert sorted(name for name in before if ":" in name) == sorted(steps + others)
    assert list(before) == list(after)
    assert [before[name] + after[name] for name in steps + others] == ["RU"] * 4 + ["RR"] * 4


def test_info_gives_a_steps_status_edges_and_file(project):
    assert "`subtile explain`" in doit(project, "info", "index:gfx950", status=1)
    project.build()
    shown = doit(project, "info", "index:gfx950")
    assert all(
        part in shown for part in ("up-to-date", " - link:gfx950/one/0", " - out/lib/gfx950/subtile.index")
    )


def test_one_step_runs_with_only_what_it_needs(project):
    project.write({"specs/two.yaml": spec("d: f16", targets="gfx942")})
    ran = doit(project, "-n", "1", "index:gfx950").split()[1::2]
    assert ran == ["plan", "index:gfx950", "generate:gfx950/one/0", "link:gfx950/one/0"]
    assert read_index(project.out / "lib/gfx950").names() == [NN.name, TN.name]
    project.write({"specs/one.yaml": spec("layout: TT")})
    run_graph(project.folder, "index:gfx950")
    assert project.outputs() == {
        name: data for name, data in project.clean_outputs().items() if "950" in name
    }
    assert "bundle:two" in doit(project, "out/fat/two.co")
    assert (project.out / "fat/two.co").exists()
    doit(project, "link:gfx950/one/7", status=3)


def test_always_execute_generates_again(project):
    project.build()
    entries = {path: path.stat().st_ino for path in project.out.glob("cache/*/*")}
    assert ".  generate:gfx950/one/0" in doit(project, "run", "-a", "build")
    assert [path.stat().st_ino != inode for path, inode in entries.items()] == [True, True]


def test_a_broken_spec_stops_neither_list_nor_clean(project):
    project.build()
    project.write({"specs/one.yaml": spec("x: 1")})
    assert "verify" in doit(project, "list")
    doit(project, status=1)
    doit(project, "clean")
    assert not project.out.exists()


def test_each_geometry_is_computed_once(project, monkeypatch):
    planned, check, override = [], planner.check_rules, strided_template("s_setprio 1")
    monkeypatch.setattr(planner, "check_rules", lambda solution: planned.append(solution) or check(solution))
    for goal in ("build", "geometry", "asm"):
        run_graph(project.folder, goal)
    project.write(override)
    assert project.build() == [NN.name]
    assert planned == [TN, NN]


def test_geometry_and_asm_are_written_only_when_asked_for(project, capsys):
    def files():
        return sorted(str(path.relative_to(project.out)) for path in project.out.glob("[ag]*/*/*"))

    project.build()
    assert files() == []
    assert main(["asm", "*_nn_*", "-C", str(project.folder)]) == 0
    assert files() == [f"asm/gfx950/{NN.name}.s"]
    doit(project, "geometry", "asm")
    assert len(files()) == 4
    described = json.loads((project.out / f"geometry/gfx950/{TN.name}.json").read_text())
    assert described == json.loads(json.dumps(geometry.describe(geometry.plan(TN))))
    capsys.readouterr()
    assert main(["show", TN.name, "-C", str(project.folder)]) == 0
    assert capsys.readouterr().out == (project.out / f"asm/gfx950/{TN.name}.s").read_text()
    assert doit(project, "asm").splitlines() == ["-- plan", "-- asm"]

    project.write(strided_template("s_setprio 1"))
    assert [kernel.name for kernel in run_graph(project.folder, "asm").views["asm"].written] == [NN.name]
    project.write({"specs/one.yaml": spec()})
    for goal in ("geometry", "asm"):
        run_graph(project.folder, goal)
    assert files() == [f"asm/gfx950/{TN.name}.s", f"geometry/gfx950/{TN.name}.json"]


@pytest.mark.skipif(not (LLVM_MC and LLD), reason="needs llvm-22 and lld-22")
@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_llvm_mc_assembles_the_written_assembly_to_the_librarys_bytes(tmp_path, target):
    entries = ["layout: NT, bias: f32, activation: gelu", "split_k: 2", "tile: 128x96x64, waves: 2x2"]
    project = Project(
        tmp_path, {f"specs/{n}.yaml": spec(each, targets=target) for n, each in enumerate(entries)}
    )
    project.build()
    run_graph(tmp_path, "asm")
    index = read_index(project.out / "lib" / target)
    for entry in index:
        source = project.out / f"asm/{target}/{entry.name}.s"
        flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj", "-o", tmp_path / "one.o"]
        subprocess.run([LLVM_MC, *flags, source], check=True)
        subprocess.run([LLD, "-shared", tmp_path / "one.o", "-o", tmp_path / "one.co"], check=True)
        theirs, ours = Elf((tmp_path / "one.co").read_bytes()), Elf(index.load_code_object(entry.code_object))
        for section in (".text", ".rodata", ".note"):
            assert theirs.contents(theirs.section(section)) == ours.contents(ours.section(section))
    assert len(index) == len(entries)


def test_a_warning_is_printed_once_however_its_kernels_were_come_by(tmp_path, capsys):
    entry = "tile: 64x64x64, waves: 2x2, d: [f32, f16], fragments: {loop: my.py:drain}"
    files = {"specs/a.yaml": spec(entry), "my.py": 'def drain(context):\n    return "s_waitcnt vmcnt(0)"\n'}
    first, second = (Project(tmp_path / name, files) for name in "ab")
    for project, built in ((first, 2), (first, 0), (second, 0)):
        assert len(project.build(cache=str(tmp_path / "shared"))) == built
        [warning] = capsys.readouterr().err.splitlines()
        assert warning.startswith("warning: ")
        assert "vmcnt" in warning
        assert warning.endswith(" and 1 more)")
