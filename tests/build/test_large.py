"""In a large project, the work of a build follows the edit, and its bytes are still those of a clean one."""

import pytest

from subtile.build import indexing, manifest, planning
from subtile.build.manifest import Manifest
from subtile.cli import main
from subtile.index import read_index
from subtile.spec import SpecError
from subtile.toolchain.bundle import unbundle
from subtile.toolchain.elf import Elf
from tests.build.projects import TN, Project, spec

LINES = spec(*(f"split_k: {k}, prefer_for: {k}x8x8" for k in range(1, 41)))


@pytest.fixture
def small_limits(monkeypatch):
    """Let forty kernels stand for a hundred thousand."""
    monkeypatch.setattr(planning, "_MEAN_PIECE", 4)
    monkeypatch.setattr(manifest, "LARGEST_SHARD", 8)
    monkeypatch.setattr(planning, "MEAN_SHARD", 4)
    monkeypatch.setattr(manifest, "MEAN_SHARD", 4)
    monkeypatch.setattr(indexing, "LARGEST_TABLE", 3)
    monkeypatch.setattr(indexing, "_MEAN_TABLE", 2)


def calls(monkeypatch, owner, name):
    seen, function = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *given, **named: seen.append(given[-1]) or function(*given, **named)
    )
    return seen


def test_an_entry_that_yields_nothing_is_refused_on_every_build(tmp_path):
    project = Project(tmp_path, {"specs/a.yaml": LINES.replace("split_k: 30", "tile: 17x16x32")})
    for _ in range(2):
        with pytest.raises(SpecError, match=r"a.yaml:33: tile: .* the entry on line 33 yields no solution"):
            project.build()


@pytest.mark.usefixtures("small_limits")
def test_an_edit_touches_little_and_gives_the_bytes_of_a_clean_build(tmp_path, monkeypatch, capsys):
    project = Project(tmp_path, {"specs/a.yaml": LINES, "specs/b.yaml": spec("split_k: [5, 6, 50]")})
    project.build()
    index = read_index(project.out / "lib/gfx950")
    assert len(index.tables) > 3
    assert len(set(index.names())) == len(index) == 41
    with monkeypatch.context() as patch:
        spies = (
            (planning, "read_outline"),
            (planning, "plan_piece"),
            (indexing, "encode_for_both"),
            (Manifest, "load_kernels"),
        )
        read, pieces, tables, shards = (calls(patch, *spy) for spy in spies)
        assert project.build() == []
        assert main(["show", TN.name, "-C", str(tmp_path)]) == 0
        assert (read, pieces, tables, len(shards)) == ([], [], [], 1)
        project.write({"specs/a.yaml": LINES.replace("split_k: 30", "split_k: 30, bias: f32")})
        assert project.build() == [TN.with_keys(split_k=30, bias="f32").name]
        assert len(read) == 1
        assert sum(map(len, pieces)) < 20 > sum(map(len, tables))
    assert project.outputs() == project.clean_outputs()
    fat = Elf(unbundle((project.out / "fat/b.co").read_bytes())["gfx950"])
    assert fat.kernels == sorted(f"{TN.name}_sk{k}{role}" for k in (5, 6, 50) for role in ("", "_reduce"))


def test_a_fat_library_of_many_shards_is_what_one_shard_would_be(tmp_path, request):
    project = Project(tmp_path, {"specs/a.yaml": spec(f"split_k: {list(range(1, 11))}")})
    whole = project.clean_outputs()
    request.getfixturevalue("small_limits")
    project.build()
    assert len(project.outputs()) > len(whole)
    assert project.outputs()["fat/a.co"] == whole["fat/a.co"]
