"""A real Dask scheduler and workers on loopback, each in a folder of its own."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import subtile
from subtile.base.errors import SubtileError
from subtile.build import cluster
from tests.build.projects import Project, fragment, spec
from tests.support import run_graph

distributed = pytest.importorskip("distributed")

# Kills the first worker that runs it, in the middle of a job.
FATAL = """\
import os
try:
    os.mkdir(os.environ["DIE_ONCE"])
    os.kill(os.getpid(), 9)
except FileExistsError:
    pass
"""


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack, self.workers = folder, stack, []
        self._scheduler = stack.enter_context(
            distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_port=0)
        )
        self.address = self._scheduler.scheduler_address

    def add_workers(self, *environments):
        for environment in environments:
            home = self._folder / f"worker{len(self.workers)}"
            home.mkdir()
            flags = ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads", "2"]
            worker = subprocess.Popen(
                [sys.executable, "-m", "distributed.cli.dask_worker", self.address, *flags],
                cwd=home,
                env=os.environ | environment,
                stderr=subprocess.DEVNULL,
            )
            self._stack.enter_context(worker)
            self._stack.callback(worker.kill)
            self.workers.append(worker)
        self._scheduler.wait_for_workers(len(self.workers), timeout=120)


@pytest.fixture
def dask(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def test_a_cluster_gives_the_local_bytes_though_a_worker_dies(dask, tmp_path, monkeypatch):
    entry = "layout: [TN, NN], d: [f16, bf16, f32], fragments: {prologue: my.py:mark}"
    project = Project(tmp_path / "project", {"specs/a.yaml": spec(entry), "my.py": FATAL + fragment(1)})
    monkeypatch.setenv("DIE_ONCE", str(tmp_path / "died"))
    dask.add_workers({}, {})
    assert len(project.build(scheduler=dask.address)) == 6
    assert {worker.poll() for worker in dask.workers} == {None, -9}
    assert project.outputs() == project.clean_outputs()
    graph = run_graph(project.folder, "verify", scheduler=dask.address, kernels=("*_f32_TN_*",))
    assert [verdict.passed for verdict in graph.verification.verdicts.values()] == [True]


def test_a_worker_with_another_generator_is_refused(dask, tmp_path, capsys):
    shutil.copytree(Path(subtile.__file__).parent, tmp_path / "other/subtile")
    with (tmp_path / "other/subtile/isa/__init__.py").open("a") as source:
        source.write("# another release\n")
    project = Project(tmp_path / "project", {"specs/a.yaml": spec()})
    dask.add_workers({"PYTHONPATH": str(tmp_path / "other")})
    with pytest.raises(SubtileError, match=r"every Dask worker was refused:\n.*its generator differs"):
        project.build(scheduler=dask.address)
    dask.add_workers({})
    assert len(project.build(scheduler=dask.address)) == 1
    assert capsys.readouterr().err.count("refused the Dask worker") == 2


@pytest.mark.skipif(not Path("/usr/lib/llvm-22/bin/ld.lld").exists(), reason="needs Debian's LLVM 22")
def test_a_worker_with_another_toolchain_is_refused(dask, tmp_path):
    dask.add_workers({"SUBTILE_LLVM": "/usr/lib/llvm-22"})
    with pytest.raises(SubtileError, match="its toolchain is"):
        Project(tmp_path / "project", {"specs/a.yaml": spec()}).build(scheduler=dask.address)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "nonesuch://x", "tcp://127.0.0.1:{}"])
def test_a_bad_address_is_a_message(address, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(SubtileError, match="cannot reach the Dask scheduler"):
        closed.bind(("127.0.0.1", 0))
        Project(tmp_path, {"specs/a.yaml": spec()}).build(scheduler=address.format(closed.getsockname()[1]))


def test_a_cluster_without_workers_is_a_message(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0)
    with pytest.raises(SubtileError, match="had no worker"):
        Project(tmp_path, {"specs/a.yaml": spec()}).build(scheduler=dask.address)
