"""All that a fragment or a template can reach is in its kernels' keys, or is refused."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode, only_known_inputs
from tests.build.projects import NN, Project, spec, strided_template
from tests.support import run_graph, write_files

SPEC = {"specs/one.yaml": spec("fragments: {prologue: mine/f.py:mark}")}
ROOT = Path(__file__).parents[2]


def fragment(head, level):
    return {"mine/f.py": f"{head}\ndef mark(context):\n    return 's_setprio ' + str({level})\n"}


def priority(project):
    """Which of `s_setprio 2` and `s_setprio 3` the library's machine code has."""
    [code] = (path.read_bytes() for path in project.out.glob("lib/*/*.co"))
    return [level for level in (2, 3) if bytes([level, 0, 0x8F, 0xBF]) in code]


@pytest.mark.parametrize(
    ("head", "level", "file", "others"),
    [
        ("import helper", "helper.LEVEL", "helper.py", {}),
        ("from helper import *", "LEVEL", "mine/helper.py", {}),
        ("from . import helper", "helper.LEVEL", "mine/helper.py", {}),
        ("from ..lib.deep import LEVEL", "LEVEL", "lib/deep.py", {}),
        ("import lib.a", "lib.a.b.LEVEL", "lib/b/__init__.py", {"lib/a.py": "from . import b"}),
        ("from lib import *", "b.LEVEL", "lib/b.py", {"lib/__init__.py": "__all__ = ['b']"}),
        ("import a", "a.get()", "b.py", {"a.py": "def get():\n    import a, b\n    return b.LEVEL"}),
        ("from importlib import import_module", 'import_module("hel" + "per").LEVEL', "helper.py", {}),
        ("", "__import__('hel' + 'per').LEVEL", "helper.py", {}),
        ("", "open(__file__[:-4] + 'level').read()[-1]", "mine/level", {}),
        ("import numpy", "int(numpy.loadtxt(__file__ + '.txt', usecols=2))", "mine/f.py.txt", {}),
        ("import sys\nsys.path.insert(0, 'lib')\nimport helper", "helper.LEVEL", "lib/helper.py", {}),
        (
            "import pathlib\nexec((pathlib.Path(__file__).parent / 'tables' / 'level.txt').read_text())",
            "LEVEL",
            "mine/tables/level.txt",
            {},
        ),
    ],
)
def test_an_edit_to_what_a_fragment_reaches_rebuilds_it(tmp_path, monkeypatch, head, level, file, others):
    monkeypatch.setattr(sys, "path", list(sys.path))
    project = Project(tmp_path, SPEC | fragment(head, level) | others | {file: "LEVEL = 2"})
    project.build()
    assert (project.build(), priority(project)) == ([], [2])
    project.write({file: "LEVEL = 3"})
    assert (len(project.build()), priority(project)) == (1, [3])


def test_a_variable_that_a_fragment_names_is_an_input(tmp_path, monkeypatch):
    project = Project(tmp_path, SPEC | fragment("import os", 'os.getenv("MY_LEVEL", 2)'))
    project.build()
    monkeypatch.setenv("MY_LEVEL", "3")
    assert (len(project.build()), priority(project)) == (1, [3])


@pytest.mark.parametrize(
    ("head", "level", "file"),
    [
        ("import os", "2 + os.path.exists(__file__ + '.on')", "mine/f.py.on"),
        ("import pathlib", "2 + len(list(pathlib.Path(__file__).parent.glob('*.on')))", "mine/a.on"),
        ("try:\n    from helper import LEVEL\nexcept ImportError:\n    LEVEL = 2", "LEVEL", "helper.py"),
        ("from other import LEVEL", "LEVEL", "other.py"),
    ],
)
def test_a_file_that_a_fragment_did_not_find_is_an_input(tmp_path, head, level, file):
    project = Project(tmp_path, SPEC | fragment(head, level) | {"mine/other.py": "LEVEL = 2"})
    project.build()
    assert (project.build(), priority(project)) == ([], [2])
    project.write({file: "LEVEL = 3"})
    assert (len(project.build()), priority(project)) == (1, [3])


def test_a_worker_without_the_project_gets_what_a_fragment_reads(tmp_path):
    files = fragment("import helper", "helper.LEVEL") | {"helper.py": "LEVEL = 2"}
    project = Project(tmp_path / "project", SPEC | files)
    project.build()
    snapshot = run_graph(project.folder).session.manifest.snapshot
    project.folder.rename(tmp_path / "elsewhere")
    with only_known_inputs(), UserCode(snapshot.fragments).using("mine/f.py:mark") as mark:
        assert mark(None) == "s_setprio 2"


def test_a_shared_cache_does_not_hide_a_different_helper(tmp_path):
    for name, level, built in (("a", 2, 1), ("b", 3, 1), ("c", 2, 0)):
        files = SPEC | fragment("import helper", "helper.LEVEL") | {"helper.py": f"LEVEL = {level}"}
        project = Project(tmp_path / name, files)
        assert (len(project.build(cache=str(tmp_path / "shared"))), priority(project)) == (built, [level])


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("import subprocess\nsubprocess.run(['true'])", "mine/f.py:2: it runs a program"),
        ("import os\ndict(os.environ)", "mine/f.py:2: it reads the whole environment"),
        ("open('/dev/urandom')", "mine/f.py:1: it reads /dev/urandom"),
        ("open('helper.py')", "mine/f.py:1: it reads helper.py from the current folder"),
        (
            "open(__file__ + '.log', 'a').write('x')\nopen(__file__ + '.log')",
            "log, which keeps changing",
        ),
        ("import broken", "broken.py:2: ZeroDivisionError"),
    ],
)
def test_what_cannot_be_recorded_is_refused(tmp_path, head, message):
    project = Project(tmp_path, SPEC | fragment(head, 2) | {"helper.py": "", "broken.py": "\n1 / 0"})
    with pytest.raises(SubtileError, match=message):
        project.build()


def test_a_helper_of_the_reference_alone_is_verified_again(tmp_path):
    source = (
        "import helper\ndef f(context):\n    return ''\nf.reference = lambda values: values * helper.GAIN"
    )
    files = {"specs/a.yaml": spec("fragments: {epilogue: f.py:f}"), "f.py": source, "helper.py": "GAIN = 1"}
    project = Project(tmp_path, files)
    run_graph(tmp_path, "verify")
    project.write({"helper.py": "GAIN = 2"})
    with pytest.raises(SubtileError, match="1 of 1 kernels failed"):
        run_graph(tmp_path, "verify")


def test_imports_resolve_alike_under_every_command(tmp_path):
    """Also a module on $PYTHONPATH, and never one that only the current folder has."""
    head = "try:\n    from stranger import LEVEL\nexcept ImportError:\n    from helper import LEVEL"
    files = {"helper.py": "from outside import LEVEL", "dodo.py": (ROOT / "dodo.py").read_text()}
    project = Project(tmp_path / "project", SPEC | fragment(head, "LEVEL") | files)
    write_files(tmp_path, {"path/outside.py": "LEVEL = 2", "stranger.py": "LEVEL = 1"})

    def run(*words):
        environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'path'}:{ROOT}"}
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment, text=True)

    assert "1 built" in run("-m", "subtile", "build", "-C", "project")
    assert "generate" not in run("-m", "doit", "-f", "project/dodo.py")
    assert priority(project) == [2]
    write_files(tmp_path, {"path/outside.py": "LEVEL = 1 + 2"})
    assert "1 built" in run("-Pm", "subtile", "build", "-C", "project")
    assert priority(project) == [3]


def test_an_installed_package_counts_by_its_record_and_those_of_what_it_imports(tmp_path):
    def install(name, text):
        record = f"{name}/__init__.py,sha256={len(text)},0\n"
        write_files(tmp_path, {f"{name}/__init__.py": text, f"{name}_dist-1.0.dist-info/RECORD": record})

    project = Project(tmp_path / "project", SPEC | fragment("import outer", "outer.LEVEL"))
    install("outer", "from inner import LEVEL")
    for text, level in (("LEVEL = 2", 2), ("LEVEL = 1 + 2", 3)):
        install("inner", text)
        project.command("build", env=os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}, check=True)
        assert priority(project) == [level]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_linked_template_or_folder_is_used(tmp_path, depth):
    [(name, text)] = strided_template("s_setprio 3").items()
    write_files(tmp_path / "shared", {name: text})
    project = Project(tmp_path / "project", {"specs/a.yaml": spec("layout: NN")})
    link = project.folder.joinpath(*name.split("/")[:depth])
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(tmp_path / "shared" / link.relative_to(project.folder))
    assert (project.build(), priority(project)) == ([NN.name], [3])


@pytest.mark.parametrize(
    ("link", "to", "message"),
    [
        ("templates", "nowhere", "a link to nowhere, which does not exist"),
        ("templates/fill", "nowhere", "a link to nowhere, which does not exist"),
        ("templates/fill", ".", "a link to a folder that holds it"),
        ("templates/fill", "fill", "cannot read .*fill: Too many levels"),
        ("templates/kernel.s.j2", "/dev/zero", "not a regular file"),
        ("specs/b.yaml", "nowhere", "a link to nowhere, which does not exist"),
        ("specs/b.yaml", "b.yaml", "cannot read .*b.yaml: Too many levels"),
        ("specs/b.yaml", "/dev/zero", "not a regular file"),
    ],
)
def test_a_bad_link_is_an_error(tmp_path, link, to, message):
    project = Project(tmp_path, {"specs/a.yaml": spec()})
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(to)
    with pytest.raises(SubtileError, match=message):
        project.build()
