"""In a large project, the work of a build follows the edit, and its bytes are still those of a clean one."""

import json

import pytest

from subtile.build import indexing, layout, plans, rows, splitting
from subtile.build.manifest import Manifest
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.cli import main
from subtile.index import read_index
from subtile.spec import SpecError, load_spec
from subtile.toolchain import merge
from subtile.toolchain.bundle import unbundle
from subtile.toolchain.elf import Elf
from tests.build.projects import TN, Project, spec

HEAD = "targets: [gfx950]\ndefaults: &base {a: bf16, d: f32, layout: TN, tile: 16x16x32, waves: 1x1}\n"
ENTRIES = [{"split_k": k, "prefer_for": [f"{k}x8x8"]} for k in range(1, 41)]
DOCUMENT = {"defaults": {"a": "bf16", "d": "f32", "layout": "TN", "tile": "16x16x32", "waves": "1x1"}}
DOCUMENT |= {"solutions": ENTRIES, "targets": ["gfx950"]}
LINES = "".join(f"  - {json.dumps(entry)}\n" for entry in ENTRIES)
BLOCKS = "".join(f"- split_k: {k}  # one\n\n  <<: *base\n  prefer_for:\n  - {k}x8x8\n" for k in range(1, 41))
SPLIT = {
    "lines": f"{HEAD}solutions:\n{LINES}",
    "windows": f"\ufeff{HEAD}Solutions:  # all\n# of them\n{LINES}".replace("\n", "\r\n"),
    "keys after": f"---\nsolutions:\n{LINES}{HEAD}...\n",
    "blocks": f"{HEAD}solutions:\n{BLOCKS}".rstrip(),
    "json": json.dumps(DOCUMENT),
    "indented json": json.dumps(DOCUMENT, indent=2),
}
NOT_SPLIT = {
    "an anchor given again": HEAD + "solutions:\n  - &base {d: f16}\n" + LINES.replace("{", "{<<: *base, "),
    "a comment in a flow list": f"{HEAD}solutions: [{{d: f16}}, {{}}, # {json.dumps(ENTRIES)[1:-1]},\n {{}}]",
    "a flow list in a comment": f"{HEAD}# solutions: {json.dumps(ENTRIES)}\nsolutions: [{{}}]",
}


@pytest.fixture
def small_limits(monkeypatch):
    """So that forty kernels stand for a hundred thousand."""
    monkeypatch.setattr(splitting, "_WORTH_SPLITTING", 300)
    monkeypatch.setattr(splitting, "_MEAN_EXCERPT", 100)
    monkeypatch.setattr(layout, "LARGEST_SHARD", 8)
    monkeypatch.setattr(rows, "MEAN_SHARD", 4)
    monkeypatch.setattr(layout, "MEAN_SHARD", 4)
    monkeypatch.setattr(indexing, "LARGEST_TABLE", 3)
    monkeypatch.setattr(indexing, "_MEAN_TABLE", 2)


pytestmark = pytest.mark.usefixtures("small_limits")


def planned(folder, text):
    (Project(folder).folder / "specs/a.yaml").write_bytes(text.encode())
    with Session(Options(project=folder, jobs=1), read_only=True) as session:
        return {kernel.info: frozenset(kernel.prefer_for) for kernel in session.manifest.kernels.values()}


def calls(monkeypatch, owner, name):
    seen, function = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *given, **named: seen.append(given[-1]) or function(*given, **named)
    )
    return seen


@pytest.mark.parametrize("style", SPLIT | NOT_SPLIT)
def test_a_long_file_is_read_in_excerpts_as_it_is_read_whole(tmp_path, monkeypatch, style):
    text, read = (SPLIT | NOT_SPLIT)[style], calls(monkeypatch, plans, "outline")
    whole = load_spec(text.encode(), "a")
    assert planned(tmp_path, text) == {info: whole.prefer_for[each] for each, info in whole.solutions.items()}
    assert (text.encode() in read) == (style in NOT_SPLIT)


@pytest.mark.parametrize("style", SPLIT)
@pytest.mark.parametrize("mistake", ["8x8x8x8", "8x8x8'\"]}", "8x8x8\t\n\tx"])
def test_a_problem_in_an_excerpt_is_that_of_the_whole_file(tmp_path, style, mistake):
    text = SPLIT[style].replace("30x8x8", mistake)
    with pytest.raises(SpecError) as whole:
        load_spec(text.encode(), "specs/a.yaml")
    with pytest.raises(SpecError) as in_excerpts:
        planned(tmp_path, text)
    assert in_excerpts.value.problems == whole.value.problems


def test_an_entry_that_yields_nothing_is_found_in_its_excerpt(tmp_path):
    with pytest.raises(SpecError, match=r"a.yaml:33: tile: .* the entry on line 33 yields no solution"):
        planned(tmp_path, SPLIT["lines"].replace('"split_k": 30', "tile: 17x16x32"))


def test_an_edit_touches_little_and_gives_the_bytes_of_a_clean_build(tmp_path, monkeypatch, capsys):
    project = Project(tmp_path, {"specs/a.yaml": SPLIT["lines"], "specs/b.yaml": spec("split_k: [5, 6, 50]")})
    project.build()
    index = read_index(project.out / "lib/gfx950")
    assert len(index.tables) > 3
    assert len(set(index.names())) == len(index) == 41
    with monkeypatch.context() as patch:
        spies = (
            (plans, "outline"),
            (plans, "plan_piece"),
            (indexing, "encode_for_both"),
            (Manifest, "load_kernels"),
        )
        read, pieces, tables, shards = (calls(patch, *spy) for spy in spies)
        assert project.build() == []
        assert main(["show", TN.name, "-C", str(tmp_path)]) == 0
        assert (read, pieces, tables, len(shards)) == ([], [], [], 1)
        project.write({"specs/a.yaml": SPLIT["lines"].replace('"split_k": 30', '"split_k": 30, bias: f32')})
        assert project.build() == [TN.with_keys(split_k=30, bias="f32").name]
        assert 1 <= len(read) <= 2
        assert sum(map(len, pieces)) < 20 > sum(map(len, tables))
    assert project.outputs() == project.clean_outputs()
    fat = Elf(unbundle((project.out / "fat/b.co").read_bytes())["gfx950"])
    assert fat.kernels == sorted(f"{TN.name}_sk{k}{role}" for k in (5, 6, 50) for role in ("", "_reduce"))


def test_a_fat_library_is_what_the_linker_would_make_of_it(tmp_path, monkeypatch):
    project = Project(
        tmp_path,
        {
            "specs/a.yaml": spec("split_k: [1, 2, 3, 4, 5, 6, 7, 8, 9]"),
            "specs/b.yaml": spec("split_k: [1, 6, 50]"),
        },
    )
    project.build()

    def refuse(*_):
        raise merge.UnknownLayout

    monkeypatch.setattr(merge, "merge", refuse)
    assert project.outputs() == project.clean_outputs()
