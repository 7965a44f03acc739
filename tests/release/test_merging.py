"""Merging with a small folder in the stock format. `real_hipblaslt/` has the real library judge it."""

import json
import os
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import msgpack
import pytest

from subtile.cli import main
from subtile.release.tensile import export
from subtile.release.tensile.profiles import ROCM_10, ROCM_10_2
from tests.release.host_model import Host, Request
from tests.release.test_hipblaslt_export import ROCM_7_2, entry, exported
from tests.synthetic import write_index

MAPPING = "TensileLiteLibrary_lazy_Mapping.dat"
THEIRS = entry((96, 96, 32))
TUNED = entry((16, 16, 16), prefer_for=[(100, 200, 300)], file="tuned.co")
GENERAL = entry((64, 64, 64))
BIASED = entry(bias="f32")
VALIDATORS = "Validator,PT_VERSION,2.9.0\nValidator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-\n"


def read(path):
    return msgpack.unpackb(path.read_bytes(), strict_map_key=False)


def edit_record(stock, change):
    [path] = stock.glob("TensileLibrary_stock_*.dat")
    change((shard := read(path))["solutions"][0])
    path.write_bytes(msgpack.packb(shard))


@pytest.fixture
def stock(tmp_path):
    """An export of ours under other names, with the index 7."""
    folder = tmp_path / "rocm/lib/hipblaslt/library"
    folder.mkdir(parents=True)
    made = exported(tmp_path / "theirs", [THEIRS], ROCM_7_2)
    [index] = read(made / MAPPING)
    for path in made.glob("Tensile*"):
        data = path.read_bytes().replace(b"_subtile_", b"_stock_00").replace(msgpack.packb(index), b"\x07")
        (folder / path.name.replace("_subtile_", "_stock_00")).write_bytes(data)
    (folder.parent.parent / "libhipblaslt.so.1.2.70200").touch()
    (header := tmp_path / "rocm/include/hipblaslt/hipblaslt-version.h").parent.mkdir(parents=True)
    header.write_text("#define HIPBLASLT_VERSION_TWEAK     5b515cf1\n")
    return folder


@pytest.fixture
def merge(tmp_path, stock, capsys, monkeypatch):
    monkeypatch.setattr(
        sys.modules[export.__module__], "unchecked_in", lambda *_: []
    )  # there is no code to guard
    exported(tmp_path / "lib", [TUNED, GENERAL, BIASED, entry(target="gfx950")])

    def run(*words, output=tmp_path / "merged", source=tmp_path / "rocm"):
        status = main(list(map(str, ["merge", source, "--lib", tmp_path / "lib", "-o", output, *words])))
        return capsys.readouterr().err if status else output

    return run


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("words", "at_tuned_size", "elsewhere"),
    [([], TUNED, THEIRS), (["--order=first"], TUNED, GENERAL), (["--order=last", "--copy"], THEIRS, THEIRS)],
)
def test_who_wins_and_the_installation_is_unchanged(merge, tmp_path, words, at_tuned_size, elsewhere):
    before = contents(tmp_path / "rocm")
    host = Host(merge(*words), "gfx942")
    assert host.select(Request(100, 200, 300)) == at_tuned_size.name
    assert host.select(Request(4096, 4096, 300)) == elsewhere.name
    assert host.select(Request(100, 200, 300, bias="Float")) == BIASED.name, "they have no such kernel"
    assert Host(host.folder, "gfx950").select(Request()), "nor any for this target"
    assert any(path.is_symlink() for path in host.folder.iterdir()) == ("--copy" not in words)
    assert contents(tmp_path / "rocm") == before


def test_our_indices_lie_above_every_stock_one_and_otherwise_are_the_exports(merge, stock):
    plain = sorted(read(merge() / MAPPING))
    assert len(plain) == 5
    edit_record(stock, lambda record: record.update(index=plain[2]))
    assert sorted(read(merge() / MAPPING)) == [7, *plain[3:], *(index + (1 << 30) for index in plain[1:3])]


def test_the_text_files_name_the_tuned_kernel(merge, tmp_path):
    rows = "GemmTunableOp_BFloat16_TN,tn_100_200_300_ld_300_300_100,Default,1\nOther,row,Default,2\n"
    (given := tmp_path / "results.csv").write_text(f"{VALIDATORS}\n{rows}", "utf-8-sig", newline="\r\n")
    folder = merge("--tunableop", given)
    index = json.loads((folder / "subtile-merge.json").read_text())["indices"]["gfx942"][TUNED.name]
    first, _header, values = (folder / "override-gfx942.txt").read_text().splitlines()
    assert (first, values) == (
        "Git Version: 5b515cf1",
        f"T,N,1,100,200,300,bf16_r,bf16_r,bf16_r,f32_r,{index}",
    )
    ours = f"GemmTunableOp_BFloat16_TN,tn_100_200_300_ld_300_300_100,Gemm_Hipblaslt_{index}"
    for gpu in (0, 7):
        *validators, first, other = (folder / f"tunableop{gpu}.csv").read_text().splitlines()
        assert (validators, first.rpartition(",")[0], other) == (
            VALIDATORS.split(),
            ours,
            "Other,row,Default,2",
        )


def test_a_later_merge_keeps_pytorchs_rows_and_drops_those_of_kernels_that_are_gone(merge, tmp_path):
    (given := tmp_path / "results.csv").write_text(VALIDATORS.replace(",", ";"))
    file = merge("--tunableop", given) / "tunableop3.csv"
    file.write_text(text := file.read_text() + "Gemm,added,Gemm_Hipblaslt_7,1\n")
    for words in ([], ["--tunableop", given]):
        assert (merge(*words) / file.name).read_text() == text
    exported(tmp_path / "fewer", [GENERAL])
    merge("--lib", tmp_path / "fewer")
    assert file.read_text() == f"{VALIDATORS}Gemm,added,Gemm_Hipblaslt_7,1\n"
    given.write_text(VALIDATORS.replace("2.9", "3.0"))
    assert "results for other versions" in merge("--tunableop", given)


@pytest.mark.parametrize("as_release_0_1", [False, True])
def test_an_edited_file_is_not_replaced(merge, as_release_0_1):
    path = merge() / "subtile-merge.json"
    if as_release_0_1:
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"files": [*record["files"], path.name]}))
    os.utime(path, (0, 1))
    (edited := path.with_name("override-gfx942.txt")).write_text("mine")
    assert f"{edited.name} has changed" in merge()
    assert edited.read_text() == "mine"


def test_the_output_may_be_the_current_folder_or_a_link_to_one(merge, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "link").symlink_to("here")
    monkeypatch.chdir(tmp_path / "here")
    for output in (".", tmp_path / "link"):
        assert merge(output=output) == output
        assert Path(MAPPING).is_file() and (tmp_path / "link").is_symlink()
    os.mkfifo(tmp_path / "pipe")
    assert "is not a folder" in merge(output=tmp_path / "pipe")


@pytest.mark.parametrize("revision", ["a\nT,N,1", "\udcff"])
def test_a_revision_is_one_line_of_text(merge, revision):
    with pytest.raises(SystemExit, match="2"):
        merge("--git-revision", revision)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b,c,d", "no Validator rows"), (VALIDATORS.replace("942", "90a"), "is for gfx90a")],
)
def test_a_failed_merge_leaves_the_last_one(merge, tmp_path, text, message):
    merge()
    (tmp_path / "results.csv").write_text(text)
    before = contents(tmp_path)
    assert message in merge("--tunableop", tmp_path / "results.csv")
    assert contents(tmp_path) == before


def test_nothing_but_an_earlier_merge_is_replaced(merge, stock, tmp_path):
    (merge() / "notes.txt").touch()
    (tmp_path / "link").symlink_to(stock)
    before = contents(tmp_path)
    assert "holds notes.txt" in merge()
    for output in (stock, stock / "inside", tmp_path / "link", tmp_path):
        assert "never changed" in merge(output=output)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda stock: (stock / "../../libhipblaslt.so.1.3").touch(), "it is version 1.3"),
        (lambda stock: (stock / MAPPING).unlink(), f"it has no {MAPPING}"),
        (lambda stock: (stock / MAPPING).write_bytes(b"\x92"), "is damaged"),
        (
            lambda stock: edit_record(stock, lambda it: it["sizeMapping"].update(WaveGroup=1)),
            "the key WaveGroup",
        ),
        (lambda stock: edit_record(stock, lambda it: it.pop("taskPredicate")), "other keys"),
        (lambda stock: edit_record(stock, lambda it: it["problemType"].update(sparse=1)), "hipSPARSELt"),
    ],
)
def test_an_unknown_release_is_refused(merge, stock, spoil, message):
    spoil(stock)
    assert message in merge()


def test_an_old_kernel_that_knows_only_its_own_bias_type_is_left_out(merge, tmp_path):
    write_index(
        tmp_path / "lib/gfx942",
        "gfx942",
        [BIASED._replace(info=BIASED.info._replace(serves_hipblaslt=False))],
    )
    folder = merge()
    assert "an older subtile built" in (folder / "not-exported.json").read_text()
    assert not any(BIASED.name.encode() in path.read_bytes() for path in folder.glob("*.dat"))


def test_the_source_must_be_hipblaslts_own_folder(merge, tmp_path):
    assert "has subtile's kernels already" in merge(source=merge(), output=tmp_path / "again")
    assert "has no hipBLASLt kernels" in merge(source=tmp_path / "absent")


def as_todays_stock(tmp_path, profile, indexed=False, **table_keys):
    """Lay out an export as ROCm 10 installs its own: compressed, in a folder for each target."""
    theirs = [THEIRS, entry(target="gfx950")]
    made = exported(tmp_path / "today", theirs, profile._replace(ranks_ours=True))
    for path in made.glob("Tensile*"):
        data, name = (
            x.replace(b"_subtile_", b"_stock_00") for x in (path.read_bytes(), bytes(path.name, "ascii"))
        )
        if path.suffix == ".dat":
            table = msgpack.unpackb(data, strict_map_key=False)
            for record in table.get("solutions", ()) if profile is ROCM_10 else ():
                del record["customKernel"]
            if indexed and "solutions" in table:
                packed = [(record["index"], msgpack.packb(record)) for record in table.pop("solutions")]
                table["solutions_index"] = [x for index, blob in packed for x in (index, 0, len(blob))]
                table |= {"format_version": 2, "solutions_blob": b"".join(blob for _, blob in packed)}
            table |= table_keys if "library" in table else {}
            data, name = zlib.compress(msgpack.packb(table)), name + b".zlib"
        folder = tmp_path / "core/lib64/hipblaslt/library" / re.search(r"gfx\d+", path.name)[0]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name.decode()).write_bytes(data)
    (tmp_path / "core/lib64/libhipblaslt.so.1.5").touch()
    return tmp_path / "core"


@pytest.mark.parametrize(("profile", "at_tuned_size"), [(ROCM_10_2, TUNED), (ROCM_10, THEIRS)])
def test_todays_releases_are_told_apart_and_merged_into_one_folder(merge, tmp_path, profile, at_tuned_size):
    folder = merge("--git-revision=1", "--target=gfx942", source=as_todays_stock(tmp_path, profile))
    host, types = Host(folder, "gfx942"), ("BFloat16",) * 6
    assert host.select(Request(100, 200, 300, types=types)) == at_tuned_size.name
    assert host.select(Request(types=types)) == THEIRS.name
    assert TUNED.name in host.accepting(Request(types=types))
    assert Host(folder, "gfx950").select(Request(types=types))
    assert len(host.read("TensileLiteLibrary_lazy_gfx942_Mapping")) == 4
    assert (folder / "override-gfx942.txt").exists() == profile.ranks_ours


def test_indexed_tables_are_read_and_keep_their_format(merge, tmp_path):
    root = as_todays_stock(tmp_path, ROCM_10_2, indexed=True)
    folder = merge(source=root / "lib64/hipblaslt/library/gfx942")
    master = read(folder / "TensileLibrary_lazy_gfx942.dat")
    assert master.keys() == {"format_version", "solutions_index", "solutions_blob", "library"}
    first, *ours = read(folder / "TensileLiteLibrary_lazy_gfx942_Mapping.dat")
    assert first < min(ours)


def test_a_later_or_damaged_table_is_refused(merge, tmp_path):
    root = as_todays_stock(tmp_path, ROCM_10_2, format_version=3)
    assert "the format 3" in merge(source=root)
    next(root.rglob("*gfx942_Mapping*")).write_bytes(b"x")
    assert "is damaged" in merge(source=root)


def test_a_folder_that_an_upgrade_made_stale_is_merged_again_or_refused(merge, stock, tmp_path):
    def refresh():
        return subprocess.run(["sh", merged / "refresh"], capture_output=True, text=True, cwd="/")

    (current := tmp_path / "it's current").symlink_to("rocm")
    merged = merge("--order", "first", source=current)
    assert refresh().stdout == ""

    newer = shutil.copytree(tmp_path / "rocm", tmp_path / "rocm-2") / "lib/hipblaslt/library"
    (newer / "extra.co").touch()
    current.unlink()
    current.symlink_to("rocm-2")
    assert "added" in refresh().stdout
    assert (merged / "extra.co").readlink() == newer / "extra.co"
    assert json.loads((merged / "subtile-merge.json").read_text())["order"] == "first"
    assert refresh().stdout == ""

    (newer / MAPPING).write_bytes(b"of another release")
    assert "is stale" in refresh().stderr
    assert not list(merged.glob("TensileLibrary_lazy_*"))
    shutil.copy(stock / MAPPING, newer)
    assert refresh().returncode == 0
    assert (merged / "TensileLibrary_lazy_gfx942.dat").is_file()
