"""All that a fragment or a template can reach is in its kernels' keys, or is refused."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.base.user_code.packages import package_digests
from tests.build.projects import NN, Project, spec, strided_template
from tests.support import run_graph, write_files

SPEC = {"specs/one.yaml": spec("fragments: {prologue: mine/f.py:mark}")}
ROOT = Path(__file__).parents[2]


def fragment(head, level):
    return {"mine/f.py": f"{head}\ndef mark(context):\n    return f's_setprio {{{level}}}'\n"}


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
        ("from importlib import import_module", 'import_module("helper").LEVEL', "helper.py", {}),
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
    ("head", "message"),
    [
        ("helper = __import__('hel' + 'per')", "mine/f.py:1: ModuleNotFoundError: No module named 'helper'"),
        ("open(__file__.replace('mine/f', 'hel' + 'per'))", "mine/f.py:1: it reads .*helper.py, which"),
        ("import broken", "broken.py:2: ZeroDivisionError"),
    ],
)
def test_what_the_survey_cannot_see_is_refused(tmp_path, head, message):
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
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "path")}
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=environment, text=True)

    assert "1 built" in run("-m", "subtile", "build", "-C", "project")
    assert "generate" not in run("-m", "doit", "-f", "project/dodo.py")
    assert priority(project) == [2]
    write_files(tmp_path, {"path/outside.py": "LEVEL = 1 + 2"})
    assert "1 built" in run("-Pm", "subtile", "build", "-C", "project")
    assert priority(project) == [3]


def test_an_installed_package_counts_by_its_record_and_those_of_its_requirements(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])

    def install(name, checksum, requires=""):
        info = f"{name}_dist-1.0.dist-info"
        files = {
            f"{name}/__init__.py": "",
            f"{info}/RECORD": f"{name}/__init__.py,sha256={checksum},0\n",
            f"{info}/METADATA": f"Name: {name}_dist\nVersion: 1.0\n{requires}",
        }
        write_files(tmp_path, files)

    install("inner", "one")
    install("outer", "one", "Requires-Dist: inner_dist>=1\n")
    before = package_digests("outer")
    install("inner", "two")
    assert [name for name, digest in package_digests("outer").items() if before[name] != digest] == ["inner"]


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
