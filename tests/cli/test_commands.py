import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

from subtile.cli import COMMANDS, main
from subtile.toolchain import build_code_object
from subtile.toolchain.elf import Elf
from tests.build.projects import SUBTILE, TN, Project, spec

ROOT = Path(__file__).parents[2]
WRONG = 'def spoil(context):\n    return f"v_mov_b32 {context.values[0]}, 1.0"\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, {"specs/one.yaml": spec("tile: [16x16x32, 24x16x32]")})


@pytest.fixture
def subtile(capsys):
    def run(*words, status=0):
        assert main(words) == status, capsys.readouterr().err
        out, run.err = capsys.readouterr()
        return json.loads(out) if "--json" in words else out

    return run


def test_init_writes_a_project_that_builds_and_never_overwrites(tmp_path, subtile):
    subtile("init", str(tmp_path / "new"))
    built = subtile("build", "-j1", "-C", str(tmp_path / "new"), "--out", str(tmp_path / "there"), "--json")
    assert built == {"kernels": 5, "built": 5, "dropped": 0}
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"specs", "dodo.py", ".gitignore"}
    subtile("init", str(tmp_path / "new"), status=1)
    assert "nothing was written" in subtile.err


def test_list_show_and_explain_write_nothing(project, subtile):
    assert [(row["name"], row["threads"]) for row in subtile("list", "--json")] == [(TN.name, 64)]
    assert "dropped 1 combination;" in subtile("list")
    assert "specs/one.yaml:4: tile:" in subtile("list", "--dropped")
    assert Elf(build_code_object(subtile("show", TN.name), "gfx950")).kernels == [TN.name]
    assert json.loads(subtile("show", TN.name, "--geometry"))
    assert "new in library one" in subtile("explain")
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({}, ["show", TN.name + "x"], f"the nearest is {TN.name}"),
        ({}, ["verify", "nothing"], "no solution is called nothing"),
        ({}, ["build", "--target", "gfx908"], "choose from gfx90a, gfx942"),
        ({}, ["build", "-j", "0"], "number of jobs"),
        ({}, ["build", "--cache-size", "big"], "not a size"),
        ({}, ["build", "--cache", "specs/one.yaml"], "is a file"),
        ({}, ["build", "--llvm", "specs"], "holds no LLVM"),
        ({}, ["build", "-C", "specs"], "has no specs/ folder"),
        ({"out": "a file"}, ["build"], "cannot write"),
        ({"specs/One.yml": spec()}, ["build"], "name the same library"),
        ({"specs/b.yaml": spec("fragments: {loop: no.py:f}")}, ["build"], "specs/b.yaml:4: fragments: "),
        ({"specs/b.yaml": spec("x: 1"), "specs/c.yaml": spec("y: 1")}, ["build"], "2 problems in the specs"),
    ],
)
def test_a_mistake_is_a_message(project, subtile, files, words, message):
    project.write(files)
    subtile(*words, status=1)
    assert message in subtile.err
    assert "Traceback" not in subtile.err


@pytest.mark.parametrize(
    ("command", "words", "key"),
    [
        ("tune", ["sweep.yaml", "1x1x1", "--widen", "2x2x2"], "sizes"),
        ("select", ["1x1x1", "--all", "2x2x2"], "sizes"),
        ("bench", ["1x1x1", "--repeats", "3", "2x2x2"], "sizes"),
        ("verify", ["a", "-j1", "b"], "kernels"),
        ("calibrate", ["a", "--afresh", "b"], "files"),
        ("import-tensile", ["a", "-o", "specs", "b"], "files"),
    ],
)
def test_names_and_sizes_may_follow_a_flag(command, words, key, monkeypatch):
    seen = []
    monkeypatch.setattr(f"subtile.cli.{COMMANDS[command][0]}.run", seen.append)
    assert main([command, *words]) == 0
    assert len(getattr(seen[0], key)) == 2


def test_a_fragment_may_not_be_a_link_out_of_the_project(project, subtile):
    project.write({"specs/b.yaml": spec("fragments: {loop: link.py:f}")})
    Path("link.py").symlink_to(__file__)
    subtile("build", status=1)
    assert "leaves the project" in subtile.err


def test_verify_takes_the_same_sample_every_time(project, subtile):
    project.write({"specs/more.yaml": spec("split_k: [2, 3]")})
    runs = [subtile("verify", "-j1", "--json", "--sample", "1") for _ in range(2)]
    assert [(run["kernels"], run["verified"]) for run in runs] == [(1, 1), (1, 0)]


def test_verify_caches_passes_and_tells_how_to_reproduce_failures(project, subtile):
    project.write({"specs/bad.yaml": spec("fragments: {epilogue: my.py:spoil}"), "my.py": WRONG})
    first = subtile("verify", "-j1", "--json", "--junit", "results.xml", status=1)
    assert (first["kernels"], first["verified"], first["failed"]) == (2, 2, 1)
    cases = ElementTree.parse("results.xml").findall("*/testcase")
    assert {case.get("name") == TN.name: len(case.findall("failure")) for case in cases} == {
        True: 0,
        False: 1,
    }
    _, *reproduce = shlex.split(subtile.err.rpartition("reproduce: ")[2])
    again = subtile(*reproduce, "--json", status=1)
    assert (again["kernels"], again["verified"], again["failed"]) == (1, 1, 1)
    assert subtile("verify", "-j1", "--json", status=1)["verified"] == 1
    subtile("package", "-j1", status=1)
    assert not (project.out / "dist").exists()
    Path("specs/bad.yaml").unlink()
    assert subtile("verify", "--json")["verified"] == 0


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs a machine without an AMD GPU")
def test_a_pass_on_the_emulator_is_no_pass_on_a_gpu(project, subtile):
    subtile("verify")
    subtile("verify", "--device", "hip", status=1)
    assert "hip" in subtile.err.lower()


def test_doit_builds_packages_and_cleans(project):
    def doit(*words):
        return subprocess.check_output([sys.executable, "-m", "doit", *words], text=True).splitlines()

    project.write({"dodo.py": (ROOT / "dodo.py").read_text(), "out/lib/mine.txt": "mine"})
    assert ".  index:gfx950" in doit("package")
    assert list(project.out.glob("dist/*gfx950*.tar.gz"))
    assert doit("verify") == ["-- plan", "-- build", "-- verify"]
    doit("clean")
    assert sorted(project.out.rglob("*")) == [project.out / "lib", project.out / "lib/mine.txt"]


def test_report_writes_a_page_that_clean_removes(project, subtile):
    assert "report.html" in subtile("report", "-j1")
    assert TN.name in (project.out / "report.html").read_text()
    subtile("clean")
    assert not project.out.exists()


def test_a_terminal_gets_a_progress_bar(project):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*SUBTILE, "build"], stderr=theirs, env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(1000):
                shown += piece
    assert b"generate:" in shown
    assert b"0/1" in shown


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_flag_is_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = {word.strip("[],") for word in capsys.readouterr().out.split() if word.startswith("[--")}
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [word for word in (f"subtile {command}", *flags) if word not in manual] == []


@pytest.mark.slow
def test_a_wheel_works_outside_the_checkout(tmp_path):
    """Needs a package index, for the build backend and our dependencies."""

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    tools = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv")
    run(tools / "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", ROOT)
    run(tools / "pip", "install", *tmp_path.glob("wheels/*.whl"))
    run(tools / "subtile", "init", ".")
    run(tools / "doit", "build")
    report = json.loads(run(tools / "subtile", "verify", "*_TN_64x64*", "--json"))
    assert (report["built"], report["verified"], report["failed"]) == (0, 1, 0)
