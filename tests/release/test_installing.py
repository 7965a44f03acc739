"""dpkg and rpm install our packages into a scratch root that has a ROCm as its own packages lay it out."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile.index import read_index
from subtile.release import package
from subtile.verify import Verdict
from tests.support import build_library, write_files

SPEC = "targets: [gfx942, gfx950]\nsolutions: [{a: f16, d: f32, layout: TN, tile: 16x16x32, waves: 1x1}]"
MAINTAINER = "Équipe $HOME <kernels@example.org>"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Dpkg:
    suffix = "deb"

    def __init__(self, root):
        if not shutil.which("dpkg"):
            pytest.skip("needs dpkg")
        self.root = root
        write_files(root, {"var/lib/dpkg/status": ""})
        for folder in ("info", "updates"):
            (root / "var/lib/dpkg" / folder).mkdir()
        self._command = ["dpkg", f"--root={root}", f"--log={root}/log"]
        self._command += ["--force-not-root", "--force-bad-path", "--force-script-chrootless"]

    def install(self, *files):
        return run(*self._command, "--install", *files)

    def remove(self, *names):
        run(*self._command, "--remove", *names)


class Rpm:
    suffix = "rpm"

    def __init__(self, root):
        if not shutil.which("rpm") or os.geteuid():
            pytest.skip("needs rpm, and the right to enter another root")
        self.root = root
        # rpm runs scripts inside the root, so it needs the programs that they use.
        for name in ("sh", "readlink", "ln", "mkdir", "rm", "rmdir"):
            program = shutil.which(name)
            libraries = {path: path for path in re.findall(r"/\S+", run("ldd", program))}
            for inside, source in ({f"/bin/{name}": program} | libraries).items():
                (root / inside[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, root / inside[1:])
        write_files(root, {"dev/null": ""})
        self._command = ["rpm", "--root", root, "--dbpath", "/database", "--nodeps"]

    def install(self, *files):
        return run(*self._command, "--upgrade", *files)

    def remove(self, *names):
        run(*self._command, "--erase", *names)


@pytest.fixture(params=[Dpkg, Rpm])
def system(request, tmp_path):
    (tmp_path / "opt").mkdir()
    return request.param(tmp_path)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    lib = build_library(folder, SPEC)
    [name] = read_index(lib / "gfx942").names()
    for targets, settings in [
        (("gfx942", "gfx950"), {"version": "1"}),
        (("gfx942",), {"version": "2"}),
        (("gfx942",), {"version": "3", "name": "other", "maintainer": MAINTAINER, "licence": "MIT AND 0BSD"}),
    ]:
        (into := folder / "dist" / settings["version"]).mkdir(parents=True)
        verdicts = {target: [Verdict(name, 1, 1)] for target in targets}
        package(lib, into, verdicts=verdicts, toolchain="test", **settings)
    return folder / "dist"


def add_rocm(root, release="core-8.1"):
    write_files(root, {f"opt/rocm/{release}/{name}": "" for name in ("lib/libamdhip64.so", "share/doc")})
    for folder in ("lib", "share"):
        (root / "opt/rocm" / folder).unlink(missing_ok=True)
        (root / "opt/rocm" / folder).symlink_to(f"{release}/{folder}")


def tree(folder):
    return {path: path.readlink() if path.is_symlink() else path.is_dir() for path in folder.rglob("*")}


def assert_works(folder, target):
    a = np.arange(6, dtype=np.float16).reshape(2, 3)
    library = subtile.Library.open(folder, target=target, device="emulator")
    np.testing.assert_array_equal(library.gemm(a, a.T), a @ a.T)


def test_installing_upgrading_and_removing_leave_rocm_as_it_was(system, dist):
    root = system.root
    add_rocm(root)
    before = tree(root / "opt")
    system.install(*dist.glob(f"1/subtile-gfx*.{system.suffix}"))
    for prefix in ("opt/rocm", "opt/subtile"):
        assert_works(root / prefix / "lib/subtile", "gfx950")
    system.install(*dist.glob(f"2/subtile-gfx*.{system.suffix}"))
    system.remove("subtile-gfx950")
    assert [path.name for path in (root / "opt/rocm/lib/subtile").iterdir()] == ["gfx942"]
    assert_works(root / "opt/rocm/lib/subtile", "gfx942")
    system.remove("subtile-gfx942")
    assert tree(root / "opt") == before


def test_without_rocm_nothing_stands_in_its_way(system, dist):
    system.install(*dist.glob(f"2/subtile-gfx*.{system.suffix}"))
    assert [path.name for path in (system.root / "opt").iterdir()] == ["subtile"]


def test_a_later_package_in_opt_brings_the_link_and_refreshes_merged_folders(system, dist):
    system.install(*dist.glob(f"2/subtile-gfx*.{system.suffix}"))
    add_rocm(system.root)
    write_files(system.root, {"var/lib/subtile/merged/mine/refresh": "echo refreshed"})
    said = system.install(*dist.glob(f"3/other-hipblaslt*.{system.suffix}"))
    assert_works(system.root / "opt/rocm/lib/subtile", "gfx942")
    assert ("refreshed" in said) == isinstance(system, Rpm)  # dpkg does not enter the root, so it must not


def test_the_link_goes_from_a_rocm_that_is_no_longer_current(system, dist):
    add_rocm(system.root)
    system.install(*dist.glob(f"2/subtile-gfx*.{system.suffix}"))
    add_rocm(system.root, "core-9.0")
    system.remove("subtile-gfx942")
    assert not list((system.root / "opt").rglob("subtile"))


def test_a_second_project_leaves_the_firsts_kernels_and_link(system, dist):
    add_rocm(system.root)
    system.install(*dist.glob(f"2/subtile-gfx*.{system.suffix}"))
    before = tree(system.root / "opt")
    assert "is taken" in system.install(*dist.glob(f"3/other-gfx*.{system.suffix}"))
    assert_works(system.root / "opt/other/lib/subtile", "gfx942")
    system.remove("other-gfx942")
    assert tree(system.root / "opt") == before


def test_an_opt_that_is_a_link_stays(system, dist):
    (system.root / "opt").rename(system.root / "disk")
    (system.root / "opt").symlink_to("disk")
    system.install(*dist.glob(f"2/subtile-gfx*.{system.suffix}"))
    system.remove("subtile-gfx942")
    assert list(system.root.glob("opt*")) == [system.root / "opt"]
    assert (system.root / "opt").readlink() == Path("disk")


def test_upgrading_a_deb_that_owned_rocms_folders_keeps_their_links(dist, tmp_path):
    system, old = Dpkg(tmp_path / "root"), tmp_path / "old"
    control = "Package: subtile-gfx942\nVersion: 0.1.0\nArchitecture: all\nMaintainer: m\nDescription: d\n"
    files = {f"opt/rocm/{folder}/subtile/gfx942/file": "" for folder in ("lib", "share")}
    write_files(old, files | {"DEBIAN/control": control})
    run("dpkg-deb", "--build", old, tmp_path / "old.deb")
    add_rocm(system.root)
    before = tree(system.root / "opt")
    system.install(tmp_path / "old.deb")
    system.install(*dist.glob("2/subtile-gfx*.deb"))
    assert_works(system.root / "opt/rocm/lib/subtile", "gfx942")
    system.remove("subtile-gfx942")
    assert tree(system.root / "opt") == before


@pytest.mark.skipif(not (shutil.which("rpm") and shutil.which("dpkg-deb")), reason="needs rpm and dpkg")
def test_the_maintainer_and_licence_are_in_the_headers(dist):
    assert run("dpkg-deb", "--field", *dist.glob("3/other-gfx*.deb"), "Maintainer").strip() == MAINTAINER
    query = ["rpm", "--dbpath", dist / "database", "--query", "--queryformat=%{PACKAGER}, %{LICENSE}"]
    assert run(*query, "--package", *dist.glob("3/other-gfx*.rpm")) == f"{MAINTAINER}, MIT AND 0BSD"
