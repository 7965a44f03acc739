"""An index and its code objects, as a build leaves them and as accidents change them."""

import shutil

import pytest

import subtile
from subtile.runtime.timings import Timing
from subtile.toolchain.elf import Elf
from tests.runtime.kernels import KERNELS, NAMES, assert_exact, operands, product
from tests.support import build_library
from tests.synthetic import write_timings


def test_names_and_symbols_match_one_to_one(lib):
    files = {kernel.code_object for kernel in lib.solutions}
    symbols = {(name, file) for file in files for name in Elf(file.read_bytes()).kernels}
    split = next(kernel for kernel in lib.solutions if kernel.name == NAMES["split"])
    assert symbols == {*lib.solutions, (f"{split.name}_reduce", split.code_object)}
    assert files == set(split.code_object.parent.glob("*.co"))


def test_a_moved_folder_works_and_a_lost_or_altered_code_object_is_named(built, tmp_path, monkeypatch):
    shutil.copytree(built / "gfx950", tmp_path / "elsewhere")
    monkeypatch.chdir(tmp_path)
    libraries = [subtile.Library.open("elsewhere") for _ in range(3)]
    monkeypatch.chdir(built)
    a, b = operands(5, 5, 5)
    assert_exact(libraries[0].gemm(a, b), product(a, b))
    file = libraries[0].select(5, 5, 5, a="bf16").code_object
    data = file.read_bytes()
    file.unlink()
    with pytest.raises(subtile.SubtileError, match=f"cannot read the code object .*{file.name}"):
        libraries[1].gemm(a, b)
    file.write_bytes(data[:-1] + b"!")
    with pytest.raises(subtile.SubtileError, match=f"{file.name} is damaged"):
        libraries[2].gemm(a, b)


def test_a_name_outlives_edits_to_other_solutions_and_a_removed_one_is_an_error(tmp_path):
    a, b = operands(5, 5, 5)
    before = subtile.Library.open(build_library(tmp_path, [KERNELS["plain"], KERNELS["wide"]]))
    assert {kernel.name for kernel in before.solutions} == {NAMES["plain"], NAMES["wide"]}
    after = subtile.Library.open(build_library(tmp_path, [KERNELS["f16 TN"], KERNELS["wide"]]))
    assert_exact(after.gemm(a, b, solution=NAMES["wide"]), product(a, b))
    with pytest.raises(subtile.Unsupported, match=f"no solution named '{NAMES['plain']}'"):
        after.gemm(a, b, solution=NAMES["plain"])


def test_an_open_library_follows_a_rebuild(tmp_path):
    a, b = operands(5, 5, 5)
    timings = tmp_path / "timings.json"
    write_timings(timings, [Timing("gfx950", NAMES["plain"], 5, 5, 5, 1, 1.0)])
    folder = build_library(tmp_path, [KERNELS["plain"], KERNELS["wide"]])
    by_name, by_selection, removed = (subtile.Library.open(folder, timings=timings) for _ in range(3))
    assert by_selection.select(5, 5, 5, a="bf16").name == NAMES["plain"]
    replacement = KERNELS["plain"].with_keys(tile=(32, 64, 64))
    build_library(tmp_path, [replacement, KERNELS["wide"]])

    assert_exact(by_name.gemm(a, b, solution=NAMES["wide"]), product(a, b))
    assert_exact(by_selection.gemm(a, b), product(a, b))
    assert by_selection.select(5, 5, 5, a="bf16").name == replacement.name
    assert all(kernel.code_object.exists() for kernel in by_selection.solutions)
    with pytest.raises(subtile.Unsupported, match="no solution named"):
        removed.gemm(a, b, solution=NAMES["plain"])
