"""What rocBLAS gets of a project. `real_rocblas/` has the real library judge it."""

import json

import msgpack
import pytest

from subtile.cli import main
from subtile.index import read_index
from subtile.release.tensile import NOT_EXPORTED_FILE
from subtile.release.tensile.rocblas import derive
from tests.release.test_hipblaslt_export import entry
from tests.support import write_files
from tests.synthetic import write_index

SPEC = """
targets: [gfx90a]
solutions:
  - {a: f16, d: f16, layout: TN, tile: 16x16x16, waves: 1x1, bias: f16, split_k: 2}
  - {a: i8, d: i8, layout: TN, tile: 16x16x16, waves: 1x1}
"""
OWN_ROW = {"predicate": {"type": "AMDGPU", "value": {"type": "Processor", "value": "gfx90a"}}, "library": {}}
FALLBACK_ROW = {"predicate": {"type": "TruePred"}, "library": {}}
RECORD = {"taskPredicate": {}, "problemType": {"aType": "Half"}, "sizeMapping": {"preloadKernargs": 0}}


def read(path):
    return msgpack.unpackb(path.read_bytes())


def stock_in(prefix, version="5.2", record=RECORD):
    (folder := prefix / "lib/x86_64-linux-gnu/rocblas/5/library").mkdir(parents=True)
    (folder.parents[2] / f"librocblas.so.{version}").touch()
    master = {"solutions": [], "library": {"type": "Hardware", "rows": [OWN_ROW, FALLBACK_ROW]}}
    (folder / "TensileLibrary_lazy_gfx90a.dat").write_bytes(msgpack.packb(master))
    (folder / "TensileLibrary_Type_HH_gfx90a.dat").write_bytes(msgpack.packb({"solutions": [record]}))
    return prefix


def derived(tmp_path, entries, has_project=True):
    write_index(tmp_path, "gfx942", entries)
    found = derive(read_index(tmp_path), has_project)
    return {x.name: own for x, own in found.solutions.items()}, {
        x["solution"]: x["reason"] for x in found.left_out
    }


def test_only_tiles_that_win_or_are_preferred_are_taken(tmp_path):
    fast, slow = entry((128, 128, 64)), entry((128, 128, 64), occupancy=1, label="z")
    preferred = entry((128, 128, 64), label="zz", prefer_for=[(5, 6, 7)])
    others = entry(a="fp8_fnuz"), entry(tiled_b=True), entry(layout="NN", templates="mine")
    solutions, reasons = derived(tmp_path, [fast, slow, preferred, *others], has_project=False)
    plain = f"{fast.name}_abirocblas"
    assert solutions == {plain: set(), f"{plain}_ptrs": set(), f"{plain}__zz": {(5, 6, 7)}}
    expected = "other tiles are faster", "no GEMM of these types", "`tiled_b: true`", "merge from the project"
    assert len(reasons) == len(expected)
    for each, words in zip((slow, *others), expected, strict=True):
        assert words in reasons[each.name]


def test_a_size_that_prefers_arrays_of_pointers_keeps_its_tile(tmp_path):
    tuned = entry((128, 128, 64), occupancy=1, pointer_array=True, prefer_for=[(5, 6, 7)])
    solutions, _ = derived(tmp_path, [tuned])
    assert {name: own for name, own in solutions.items() if own} == {
        tuned.name.replace("_ptrs", "_abirocblas_ptrs"): {(5, 6, 7)}
    }


def test_a_merge_puts_verified_kernels_before_the_fallback_and_keeps_them_out_of_the_library(
    tmp_path, capsys
):
    write_files(tmp_path, {"specs/test.yaml": SPEC})
    words = ["merge", stock_in(tmp_path / "usr"), "-C", tmp_path, "-j1", "-o", folder := tmp_path / "merged"]
    assert main(list(map(str, words))) == 0
    assert f"export ROCBLAS_TENSILE_LIBPATH={folder}\n" in capsys.readouterr().out
    theirs, ours, fallback = read(folder / "TensileLibrary_lazy_gfx90a.dat")["library"]["rows"][-3:]
    assert (theirs, fallback) == (OWN_ROW, FALLBACK_ROW)
    assert "Fp16AltImpl" in str(ours), "gfx90a flushes the denormals that it asks for"
    records = [x for path in folder.glob("subtile_*.dat") for x in read(path)["solutions"]]
    kinds = {
        (x["name"], *map(x["problemType"].get, ("stridedBatched", "highPrecisionAccumulate")))
        for x in records
    }
    name = "gemm_f16_f16_TN_16x16x16_w1x1_abirocblas"
    assert kinds == {(name + "_ptrs" * (not x), x, y) for x in (True, False) for y in (True, False)}
    assert len({x["index"] for x in records}) == 4
    [row] = json.loads((folder / NOT_EXPORTED_FILE).read_text())
    assert row["solution"].startswith("gemm_i8_i8")
    assert len(read_index(tmp_path / "out/lib/gfx90a")) == 2


@pytest.mark.parametrize(
    ("stock", "words", "message"),
    [
        ({"version": "5.4"}, [], "from a rocBLAS that subtile does not know: it is version 5.4"),
        ({"record": RECORD | {"sizeMapping": {"newKey": 1}}}, [], "have the key newKey"),
        ({"record": RECORD | {"problemType": {"computeType": ""}}}, [], "from a hipBLASLt that"),
        ({}, ["--git-revision=1"], "are for hipBLASLt"),
    ],
)
def test_an_unknown_rocblas_is_refused(tmp_path, capsys, stock, words, message):
    assert main(["merge", str(stock_in(tmp_path, **stock)), "-o", str(tmp_path / "merged"), *words]) == 1
    assert message in capsys.readouterr().err
