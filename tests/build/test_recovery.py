"""Whatever stops or spoils a build, the library stays loadable and the next build equals a clean one."""

import errno
import itertools
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.build import jobs, ledger, outputs
from subtile.build.options import Options
from subtile.build.session import clean
from subtile.index import read_index
from subtile.toolchain import Toolchain
from tests.build.projects import NN, SUBTILE, Project, damage, fragment, spec, strided_template
from tests.support import run_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", {"specs/one.yaml": spec("layout: [TN, NN]")})
    project.build()
    return project


def assert_loadable(project):
    index = read_index(project.out / "lib/gfx950")
    assert all(map(index.load_code_object, index.code_objects))


@pytest.mark.parametrize("pattern", ["lib/*/*.co", "lib/*/*.index", "fat/*", ".subtile/ledger", "**/*"])
@pytest.mark.parametrize("spoil", [damage, Path.unlink])
def test_damaged_or_missing_files_are_made_again(project, pattern, spoil):
    good = project.outputs()
    for path in filter(Path.is_file, list(project.out.glob(pattern))):
        spoil(path)
    assert len(project.build()) == (2 if pattern == "**/*" else 0)
    assert project.outputs() == good


def test_old_code_objects_go_even_without_the_ledger(project):
    shutil.rmtree(project.out / ".subtile")
    project.write({"specs/one.yaml": spec()})
    project.build()
    assert project.outputs() == project.clean_outputs()


@pytest.mark.parametrize("repair", ["build", "clean"])
@pytest.mark.parametrize("cut", [lambda data: b"", lambda data: data[:-100], lambda data: bytes(len(data))])
def test_every_file_cut_short_is_repaired(project, cut, repair):
    project.write({"specs/two.yaml": spec("d: f16"), "out/lib/gfx950/mine-0123456789abcdef.co": "mine"})
    run_graph(project.folder, "asm")
    project.build()
    for path in list(project.out.rglob("*")):
        if path.is_file() and not path.name.startswith(("mine", "subtile.index")):
            path.write_bytes(cut(path.read_bytes()))
    (project.folder / "specs/two.yaml").unlink()
    project.write({"specs/one.yaml": spec("layout: TT")})
    if repair == "clean":
        clean(Options(project=project.folder))
        assert [path.read_text() for path in project.out.rglob("*") if path.is_file()] == ["mine"]
    project.build()
    assert project.outputs() == project.clean_outputs() | {"lib/gfx950/mine-0123456789abcdef.co": b"mine"}


def test_after_a_restart_no_file_is_trusted_by_its_status(project, monkeypatch, tmp_path):
    """A power failure can leave a file's size and times, and lose its data."""
    good = project.outputs()
    monkeypatch.setattr(outputs, "_signature", lambda path: (1,))
    project.build()
    damage(project.out / "fat/one.co")
    project.build()
    assert project.outputs() != good
    (tmp_path / "boot").write_text("another")
    monkeypatch.setattr(ledger, "_BOOT_ID", tmp_path / "boot")
    project.build()
    assert project.outputs() == good


@pytest.mark.parametrize("folder", ["plans", "shards"])
def test_any_one_file_of_the_state_may_be_lost(project, folder):
    for number in range(len(list(project.out.glob(f".subtile/{folder}/*")))):
        damage(sorted(project.out.glob(f".subtile/{folder}/*"))[number])
        shutil.rmtree(project.out / "lib")
        assert project.build() == []
    assert project.outputs() == project.clean_outputs()


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_death_before_each_step(project, how, tmp_path):
    original = project.outputs()
    shutil.copytree(project.out, tmp_path / "saved")
    for step in itertools.count():
        project.write({"specs/one.yaml": spec("layout: TT")})
        if not project.build_and_die(step, how):
            break
        assert_loadable(project)
        project.write({"specs/one.yaml": spec("layout: [TN, NN]")})  # so that anything left behind shows
        project.build()
        assert project.outputs() == original
        shutil.rmtree(project.out)
        shutil.copytree(tmp_path / "saved", project.out)
    assert step >= 6


def test_a_full_disk_names_the_file_and_loses_no_work(project, monkeypatch):
    good = project.outputs()
    project.write(
        {"specs/two.yaml": spec("a: f16, d: [f16, bf16], layout: [TN, NN, NT, TT]", "a: f16", "d: f16")}
    )
    kernels, write = itertools.count(1), Path.write_bytes

    def fill_up(path, data):
        if "cache" in path.parts and next(kernels) >= 5:
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(SubtileError, match=r"out/cache/.*No space left"):
        patch.setattr(Path, "write_bytes", fill_up)
        project.build()
    assert project.outputs() == good
    assert not list(project.out.rglob("*.tmp"))
    assert len(project.build()) == 10 - 4
    assert project.outputs() == project.clean_outputs()


@pytest.mark.parametrize("tool", ["assemble", "link"])
def test_a_disk_that_fills_under_llvm_is_named_as_the_cause(project, monkeypatch, tool):
    good, real = project.outputs(), getattr(Toolchain, tool)

    def onto_a_full_disk(toolchain, *arguments):
        output = arguments[1] if tool == "link" else arguments[2] / f"{arguments[3]}.o"
        output.symlink_to("/dev/full")
        return real(toolchain, *arguments)

    monkeypatch.setattr(Toolchain, tool, onto_a_full_disk)
    project.write({"specs/one.yaml": spec()})
    with pytest.raises(SubtileError, match=r"cannot write .*out/.*: No space left on device"):
        project.build()
    assert project.outputs() == good


@pytest.mark.parametrize("line", ["v_frobnicate v0", "{{ no_such_thing() }}", "{% if %}"])
def test_a_broken_template_is_a_message_and_leaves_the_library(project, line):
    good = project.outputs()
    project.write(strided_template(line) | {"specs/a.yaml": spec("d: f16")})
    with pytest.raises(SubtileError, match=f"cannot generate gfx950/{NN.name}"):
        project.build()
    assert project.outputs() == good


def test_an_edit_during_a_build_is_left_for_the_next(project, monkeypatch):
    project.write(strided_template("s_setprio 1"))
    expected, generate = project.clean_outputs(), jobs.generate_planned

    def edit_first(*arguments):
        project.write(strided_template("s_setprio 2") | {"specs/one.yaml": spec("layout: NN")})
        return generate(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "generate_planned", edit_first)
        project.build()
    assert project.outputs() == expected
    assert project.build() == [NN.name]
    assert project.outputs() == project.clean_outputs()


def test_two_builds_at_once_do_the_work_once(tmp_path):
    project = Project(tmp_path, {"specs/one.yaml": spec("layout: [TN, NN, TT]")})
    builds = [
        subprocess.Popen([*SUBTILE, "build"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) for _ in "ab"
    ]
    assert sorted(build.communicate()[0].split()[-2] for build in builds) == ["0", "3"]
    assert project.outputs() == project.clean_outputs()


@pytest.mark.parametrize(
    ("action", "status", "message"),
    [("os.kill(os.getppid(), 2); time.sleep(60)", 130, "interrupted"), ("os._exit(9)", 1, "ended early")],
)
def test_ctrl_c_or_a_dead_worker_ends_a_parallel_build_cleanly(project, action, status, message):
    good = project.outputs()
    entry = "d: [f16, bf16, f32], layout: [TN, NN], fragments: {prologue: my.py:mark}"
    once = "import os, time\ntry:\n    os.mkdir('first')\nexcept OSError:\n    pass\nelse:\n    "
    project.write({"specs/two.yaml": spec(entry), "my.py": f"{once}{action}\n{fragment(1)}"})
    done = project.command(
        "build", "-j", "2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (status, True, False)
    assert project.outputs() == good


class History:
    """Random things that happen to a project."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        project.write({"my.py": fragment(0)})

    def write_spec(self):
        pool = [
            "layout: TN",
            "layout: NN",
            "d: f16",
            "prefer_for: 9x9x9",
            "fragments: {prologue: my.py:mark}",
        ]
        entries = self.random.sample(pool, self.random.randint(1, 2))
        targets = self.random.choice(["gfx950", "gfx942", "gfx942, gfx950"])
        self.project.write(
            {f"specs/{self.random.choice(['one', 'two'])}.yaml": spec(*entries, targets=targets)}
        )

    def delete_spec(self):
        if specs := sorted(self.project.folder.glob("specs/*")):
            self.random.choice(specs).unlink()

    def edit_template(self):
        self.project.write(strided_template(f"s_setprio {self.random.randrange(3)}"))

    def edit_fragment(self):
        self.project.write({"my.py": fragment(self.random.randrange(3))})

    def spoil_files(self):
        files = sorted(
            path for path in self.project.out.rglob("*") if path.is_file() and path.name != "ledger"
        )
        for path in self.random.sample(files, len(files) // 3):
            self.random.choice([damage, Path.unlink])(path)

    def interrupt(self):
        self.write_spec()
        self.project.build_and_die(
            self.random.randrange(12), self.random.choice([signal.SIGKILL, signal.SIGINT])
        )

    def build_one_target(self):
        self.project.write({"specs/two.yaml": spec(f"split_k: {self.random.randint(1, 3)}")})
        self.project.build(targets=("gfx950",), cache_size=self.random.choice([0, 1 << 30]))

    def step(self):
        events = [self.write_spec, self.delete_spec, self.edit_template, self.edit_fragment, self.spoil_files]
        chosen = self.random.choices([*events, self.interrupt, self.interrupt, self.build_one_target], k=2)
        for event in chosen:
            event()
        return [event.__name__ for event in chosen]


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 10), *(pytest.param(seed, 40, marks=pytest.mark.slow) for seed in range(1, 5))]
)
def test_any_history_ends_as_a_clean_build(project, seed, steps):
    history, past = History(project, seed), []
    for _ in range(steps):
        past += history.step()
        project.build()
        assert project.outputs() == project.clean_outputs(), past
