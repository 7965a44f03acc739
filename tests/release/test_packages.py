import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import subtile
from subtile.base.errors import SubtileError
from subtile.base.version import __version__
from subtile.cli import main
from subtile.emulated_hip import library_folder
from subtile.index import read_index
from subtile.release import package
from subtile.verify import Verdict
from tests.support import run_graph, write_files
from tests.synthetic import write_index

TARGETS = ("gfx942", "gfx950")
SPEC = """
targets: [gfx942, gfx950]
solutions:
  - {a: f16, d: f32, layout: TN, tile: 16x16x32, waves: 1x1, split_k: [1, 2]}
"""
EXAMPLE = Path(__file__).parents[2] / "examples/c_gemm"
PLAIN = "gemm_f16_f32_TN_16x16x32_w1x1"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    write_files(project, {"specs/small.yaml": SPEC, "package.toml": 'name = "subtile"'})
    run_graph(project, "package", package_version="1.2")
    return project / "out"


@pytest.fixture
def copy(out, tmp_path):
    """A project of the test's own, already built and packaged."""
    return shutil.copytree(out.parent, tmp_path / "project")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_installed_and_working(prefix, out):
    assert contents(prefix / "lib/subtile") == contents(out / "lib")
    draw = np.random.default_rng(0)
    a, b = (
        draw.integers(-4, 5, (19, 45)).astype(np.float16),
        draw.integers(-4, 5, (21, 45)).astype(np.float16).T,
    )
    for target in TARGETS:
        library = subtile.Library.open(prefix / "lib/subtile", target=target, device="emulator")
        np.testing.assert_array_equal(library.gemm(a, b), a.astype(np.float32) @ b)


def test_tarballs_unpacked_together_elsewhere_run_a_gemm(out, tmp_path):
    for target in TARGETS:
        subprocess.run(["tar", "-xkf", out / f"dist/subtile-{target}-1.2.tar.gz", "-C", tmp_path], check=True)
    assert_installed_and_working(tmp_path, out)


@needs("cmake")
@needs("cc")
def test_the_c_example_builds_against_the_packages_and_computes_a_gemm(out, tmp_path):
    prefix, build = tmp_path / "my prefix", tmp_path / "build"
    prefix.mkdir()
    for name in ("runtime", "gfx950"):
        subprocess.run(["tar", "-xkf", out / f"dist/subtile-{name}-1.2.tar.gz", "-C", prefix], check=True)
    found = f"-DCMAKE_PREFIX_PATH={prefix};{library_folder().parent}"
    subprocess.run(["cmake", "-S", EXAMPLE, "-B", build, found], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    command = [sys.executable, "-m", "subtile", "run", "--target=gfx950", "--deferred", "--", build / "gemm"]
    output = subprocess.check_output(command, text=True)
    assert PLAIN in output
    assert "0 of 960 results are wrong" in output


@needs("pkg-config")
@needs("c++")
def test_pkg_config_gives_all_that_a_cpp_program_needs(out, tmp_path):
    subprocess.run(["tar", "-xf", out / "dist/subtile-runtime-1.2.tar.gz", "-C", tmp_path], check=True)
    search = os.environ | {"PKG_CONFIG_PATH": str(tmp_path / "lib/pkgconfig")}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "subtile"], env=search, text=True)
    program = """
    #include <subtile.h>
    int main(int, char **words) { subtile_library *x; return subtile_open_for(words[1], "gfx942", 0, &x); }
    """
    write_files(tmp_path, {"main.cpp": program})
    subprocess.run(["c++", "-Wall", "-Werror", "main.cpp", *flags.split()], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out", out / "lib"], env={"LD_LIBRARY_PATH": tmp_path / "lib"}, check=True)


@needs("cmake")
@pytest.mark.parametrize(
    ("asked", "is_found"),
    [("0.1", True), ("9", False), ("0.1...<0.2", False), ("0.1...<9", True), ("COMPONENTS other", False)],
)
def test_find_package_keeps_to_what_was_asked(out, tmp_path, asked, is_found):
    subprocess.run(["tar", "-xf", out / "dist/subtile-runtime-1.2.tar.gz", "-C", tmp_path], check=True)
    text = f"cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_package(subtile {asked} REQUIRED)"
    write_files(tmp_path, {"CMakeLists.txt": text})
    done = subprocess.run(["cmake", "-B", "b", f"-DCMAKE_PREFIX_PATH={tmp_path}"], cwd=tmp_path)
    assert (done.returncode == 0) == is_found


@needs("readelf")
def test_the_runtime_has_a_version_in_its_soname_symbols_and_header(out, tmp_path):
    subprocess.run(["tar", "-xf", out / "dist/subtile-runtime-1.2.tar.gz", "-C", tmp_path], check=True)
    text = subprocess.check_output(["readelf", "-dsnW", tmp_path / "lib/libsubtile.so"], text=True)
    assert all(words in text for words in ("[libsubtile.so.0]", "subtile_open@@SUBTILE_0", "Build ID"))
    parts = re.findall(r"#define SUBTILE_VERSION_\w+ (\d+)", (tmp_path / "include/subtile.h").read_text())
    assert ".".join(parts) == __version__


def test_library_open_finds_a_wheels_kernels_by_itself(out, tmp_path, monkeypatch):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", tmp_path]
    subprocess.run([*pip, out / "dist/subtile_gfx942-1.2-py3-none-any.whl"], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    for library in (subtile.Library.open(target="gfx942:xnack-"), subtile.Library.open()):
        assert library.select(16, 16, 32, a="f16", d="f32").code_object.is_relative_to(tmp_path)
    assert subtile.Library.open(target="gfx950").solutions == []
    folder = tmp_path / "subtile_kernels/gfx942"
    shutil.copytree(folder / "subtile_gfx942", folder / "other_gfx942")
    with pytest.raises(SubtileError, match="several wheels"):
        subtile.Library.open(target="gfx942")


def test_an_exports_package_has_a_whole_folder_for_its_target(out, tmp_path):
    subprocess.run(
        ["tar", "-xf", out / "dist/subtile-hipblaslt-gfx942-1.2.tar.gz", "-C", tmp_path], check=True
    )
    whole = contents(out / "dist/hipblaslt/rocm-7.2")
    wanted = {name: x for name, x in whole.items() if "gfx950" not in name and not name.endswith(".json")}
    assert contents(tmp_path / "lib/subtile-hipblaslt/gfx942/rocm-7.2") == wanted


@pytest.mark.slow
@pytest.mark.judge
@needs("lintian")
@pytest.mark.parametrize(("prefix", "errors"), [("/usr", set()), ("/opt/subtile", {"dir-or-file-in-opt"})])
def test_lintian_finds_no_error_but_a_prefix_in_opt(copy, prefix, errors):
    package_alone(copy, prefix=prefix)
    report = subprocess.run(["lintian", *copy.glob("new/*.deb")], capture_output=True, text=True).stdout
    assert "W: " in report
    assert set(re.findall(r"^E: \S+ (\S+)", report, re.MULTILINE)) == errors


@needs("dpkg-deb")
@needs("rpm")
@needs("pkg-config")
def test_under_usr_the_runtime_is_in_each_systems_library_folder(copy):
    package_alone(copy, prefix="/usr")
    listed = subprocess.check_output(["rpm", "-qlp", *copy.glob("new/*-runtime-*.rpm")], text=True)
    assert "/usr/lib64/libsubtile.so.0\n" in listed
    assert "include" not in listed
    for name in ("runtime", "dev"):
        subprocess.run(["dpkg-deb", "-x", *copy.glob(f"new/*-{name}_*.deb"), copy / "root"], check=True)
    [libdir] = copy.glob("root/usr/lib/*-linux-gnu")
    assert (libdir / "libsubtile.so").is_file()
    query = ["pkg-config", "--variable=includedir", libdir / "pkgconfig/subtile.pc"]
    assert Path(subprocess.check_output(query, text=True).strip(), "subtile.h").is_file()


@needs("rpm")
def test_rpms_installed_together_under_another_prefix_run_a_gemm(out, tmp_path):
    rpm = ["rpm", "--dbpath", tmp_path / "db", "--install", "--nodeps", "--prefix", tmp_path / "rocm"]
    subprocess.run([*rpm, *out.glob("dist/*.rpm")], check=True)
    assert_installed_and_working(tmp_path / "rocm", out)


@pytest.mark.parametrize(("name", "targets"), [("gfx950", ["gfx950"]), ("fat", list(TARGETS))])
def test_the_manifest_covers_every_file_and_kernel(out, name, targets):
    with tarfile.open(out / f"dist/subtile-{name}-1.2.tar.gz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    manifest = json.loads(files.pop(f"share/subtile/{name}/manifest.json"))
    assert manifest["files"] == {
        path: {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)} for path, data in files.items()
    }
    assert any(path.endswith(".co") for path in files)
    assert manifest["versions"]["package"] == "1.2"
    assert "LLVM" in manifest["versions"]["toolchain"].upper()
    assert list(manifest["verification"]) == targets
    for results in manifest["verification"].values():
        assert results.keys() == {PLAIN, f"{PLAIN}_sk2"}
        assert all(result["passed"] and result["problems"] > 0 for result in results.values())


def test_another_path_clock_umask_and_hash_seed_give_the_same_bytes(out, tmp_path):
    project = tmp_path / "else where"
    write_files(project, {"specs/small.yaml": SPEC, "package.toml": 'name = "subtile"'})
    (tmp_path / "temp %{dir}").mkdir()
    settings = {
        "PYTHONHASHSEED": "77",
        "TZ": "Asia/Tokyo",
        "SOURCE_DATE_EPOCH": "5",
        "DPKG_DEB_COMPRESSOR_TYPE": "xz",
        "TMPDIR": str(tmp_path / "temp %{dir}"),
    }
    command = [sys.executable, "-m", "subtile", "package", "-j1", "--package-version=1.2"]
    subprocess.run(command, cwd=project, env=os.environ | settings, umask=0o077, check=True)
    assert contents(project / "out/dist") == contents(out / "dist")


def test_old_packages_go_away_and_a_users_file_stays(copy, capsys):
    write_files(copy, {"out/dist/notes.txt": "mine", "specs/small.yaml": SPEC.replace(", gfx950", "")})
    assert main(["package", "-C", str(copy), "-j1", "--package-version=1.3"]) == 0
    assert "`split_k`" in capsys.readouterr().out
    names = contents(copy / "out/dist")
    assert names["notes.txt"] == b"mine"
    assert "subtile-gfx942-1.3.tar.gz" in names
    assert [name for name in names if "gfx950" in name or "1.2" in name] == []


def package_alone(project, /, verdicts=None, **keys):
    lib, dist = project / "out/lib", project / "new"
    dist.mkdir()
    if verdicts is None:
        verdicts = [Verdict(name, 1, 1) for name in (PLAIN, f"{PLAIN}_sk2")]
    return package(lib, dist, verdicts={"gfx942": verdicts}, toolchain="test", **keys)


def test_a_missing_tool_skips_its_package_and_says_so(copy, monkeypatch):
    monkeypatch.setenv("PATH", str(copy))
    notes = package_alone(copy)
    assert notes.count("skipped the .deb packages: dpkg-deb is not installed") == 1
    assert notes.count("skipped the .rpm packages: rpmbuild is not installed") == 1
    assert len(list(copy.glob("new/subtile-[gr][fu]*.tar.gz"))) == 2  # the kernels and the C runtime


def test_a_failing_tool_is_an_error_and_leaves_the_old_packages(copy, monkeypatch, capsys):
    write_files(copy, {"bin/dpkg-deb": "#!/bin/sh\necho no room >&2\nexit 2\n"})
    (copy / "bin/dpkg-deb").chmod(0o755)
    monkeypatch.setenv("PATH", f"{copy / 'bin'}:{os.environ['PATH']}")
    before = contents(copy / "out/dist")
    assert main(["package", "-C", str(copy), "-j1", "--package-version=2"]) == 1
    assert "no room" in capsys.readouterr().err
    assert contents(copy / "out/dist") == before


@pytest.mark.parametrize(
    ("verdicts", "words"),
    [
        ([Verdict(PLAIN, 1, 1, "edge", "wrong"), Verdict(f"{PLAIN}_sk2", 1, 1)], "failed verification"),
        ([Verdict(f"{PLAIN}_sk2", 1, 1)], "have not been verified"),
    ],
)
def test_a_kernel_that_has_not_passed_is_refused(copy, verdicts, words):
    with pytest.raises(SubtileError, match=f"{words}: {PLAIN}$"):
        package_alone(copy, verdicts)
    assert contents(copy / "new") == {}


def remove_code_object(folder):
    next(folder.glob("*.co")).unlink()


def damage_code_object(folder):
    path = next(folder.glob("*.co"))
    path.write_bytes(path.read_bytes() + b"\0")


def add_code_object(folder):
    shutil.copy(next(folder.glob("*.co")), folder / "stray.co")


def drop_from_index(folder):
    write_index(folder, "gfx942", [read_index(folder).find(PLAIN)])


def add_to_index(folder):
    entries = list(read_index(folder))
    info = entries[0].info
    phantom = entries[0]._replace(info=info._replace(solution=info.solution.with_keys(layout="NN")))
    write_index(folder, "gfx942", [*entries, phantom])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (remove_code_object, "cannot read the code object"),
        (damage_code_object, "is damaged"),
        (add_code_object, "does not list: stray.co"),
        (drop_from_index, f"does not list: {PLAIN}_sk2, {PLAIN}_sk2_reduce"),
        (add_to_index, "lacks: gemm_f16_f32_NN"),
    ],
)
def test_index_and_symbols_must_match_one_to_one(copy, spoil, words):
    folder = copy / "out/lib/gfx942"
    spoil(folder)
    with pytest.raises(SubtileError, match=words):
        package_alone(copy, [Verdict(name, 1, 1) for name in read_index(folder).names()])


def test_single_targets_packaged_in_turn_give_the_export_of_all(out, copy):
    shutil.rmtree(copy / "out/dist")
    for target in reversed(TARGETS):
        assert "stale" not in " ".join(
            run_graph(copy, "package", targets=(target,), package_version="1.2").notes
        )
    assert contents(copy / "out/dist/hipblaslt") == contents(out / "dist/hipblaslt")


def test_packaging_one_target_keeps_the_rest_and_names_what_is_stale(out, copy):
    write_files(copy, {"specs/more.yaml": SPEC.replace("gfx942, ", "").replace("TN", "NN")})
    notes = run_graph(copy, "package", targets=("gfx942",), package_version="1.2").notes
    assert contents(copy / "out/dist").keys() == contents(out / "dist").keys()
    assert "stale kernels for gfx950:" in notes[-2]


def test_two_projects_without_a_name_get_different_ones(copy, monkeypatch):
    monkeypatch.setenv("PATH", str(copy))  # tarballs are enough
    (copy / "package.toml").unlink()
    names = set()
    for splits in ("[1, 2]", "1"):
        write_files(copy, {"specs/small.yaml": SPEC.replace("[1, 2]", splits)})
        assert "package.toml" in run_graph(copy, "package").notes[0]
        [path] = copy.glob("out/dist/subtile-gfx942-*.manifest.json")
        names.update([path.name, json.loads(path.read_text())["package"]])
    assert len(names) == 4


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name = x", "line 1"),
        ('nmae = "x"', "unknown key"),
        ("version = 1.0", "in quotes"),
        ('name = "A"', "name"),
    ],
)
def test_a_mistake_in_the_settings_file_is_named(tmp_path, capsys, text, words):
    write_files(tmp_path, {"package.toml": text})
    assert main(["package", "-C", str(tmp_path)]) == 1
    assert words in capsys.readouterr().err


def test_a_package_carries_our_licence_and_the_projects(copy):
    write_files(copy, {"Licence.txt": "mine", "LICENSES.py.bak~": "no"})
    package_alone(copy, project=copy)
    with tarfile.open(next(copy.glob("new/subtile-gfx942*.tar.gz"))) as archive:
        found = {m.name: archive.extractfile(m).read() for m in archive if "/licenses/" in m.name}
    assert found.pop("share/subtile/gfx942/licenses/subtile/LICENSE").startswith(b"MIT License")
    assert found == {"share/subtile/gfx942/licenses/Licence.txt": b"mine"}


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        *(("name", name) for name in ("", "My Kernels", "-x", "a/b")),
        *(("prefix", path) for path in ("opt", "/", "/opt/../etc", "/opt/a b", "/opt/$(id)", "/opt/rocm/")),
        *(("maintainer", text) for text in ("", "A\nDepends: b", "%(id)")),
        *(("libdir", path) for path in ("/lib", "lib/../..", "lib x")),
        ("licence", "MIT\n%post"),
    ],
)
def test_a_setting_that_dpkg_rpm_or_sh_would_misread_is_refused_before_building(
    tmp_path, capsys, flag, value
):
    assert main(["package", "-C", str(tmp_path), f"--package-{flag}={value}"]) == 1
    assert f"package {flag}" in capsys.readouterr().err


@pytest.mark.parametrize("version", ["", "v1", "1-2", "1..2", "1/../2", "1\nRelease: 9", "1%(id)", "1" * 65])
def test_a_version_that_dpkg_or_rpm_would_misread_is_refused(tmp_path, version):
    with pytest.raises(SubtileError, match="not a package version"):
        package(tmp_path, tmp_path, verdicts={}, toolchain="test", version=version)
