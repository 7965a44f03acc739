import json
from collections import Counter

import pytest

from subtile.cli import main
from subtile.index.reader import IndexTable
from tests.synthetic import entry, write_index

LARGE, SMALL = entry((256, 256, 64), occupancy=1), entry((32, 32, 64), prefer_for=[(9000, 9000, 64)])
OTHERS = [entry(layout="NN"), entry(a="mxfp4", k_multiple=32), entry(k_multiple=128)]


@pytest.fixture
def select(tmp_path, capsys):
    for target, entries in (
        ("gfx950", [LARGE, SMALL, *OTHERS]),
        ("gfx942", [entry(target="gfx942", a="i8", d="i32")]),
    ):
        folder = tmp_path / "out/lib" / target
        folder.mkdir(parents=True)
        write_index(folder, target, entries)

    def run(*words):
        status = main(["select", "-C", str(tmp_path), *words])
        return status, *capsys.readouterr()

    return run


def test_it_shows_the_ranking_and_why_the_rest_are_out(select):
    status, out, _ = select("8192x8192x8256", "--target", "gfx950")
    assert status == 0
    assert f"{LARGE.name}: the lowest modelled time" in out
    assert out.index(LARGE.name) < out.index(SMALL.name)
    for reason in ("needs `layout: TN`", "needs `a: bf16`", "K = 8256 is not a multiple of 128"):
        assert reason in out
    assert all(other.name in select("8192x8192x8256", "--all")[1] for other in OTHERS)


def test_json_answers_each_size_on_each_target_with_defaults_from_its_library(select):
    answers = json.loads(select("9000X9000X64", "1x1x1", "--json")[1])
    assert [(one["target"], one["problem"]["a"]) for one in answers] == [
        ("gfx942", "i8"),
        ("gfx950", "bf16"),
    ] * 2
    assert answers[1]["selected"] == answers[1]["ranking"][0]["name"] == SMALL.name
    assert "prefer_for" in answers[1]["reason"]


def test_it_fails_only_if_no_target_has_a_solution(select):
    assert select("64x64x64", "--a", "MXFP4")[0] == 0
    status, out, err = select("64x64x65", "--a", "mxfp4")
    assert status == 1
    assert "K = 65 is not a multiple of 32" in out
    assert "no solution for 64x64x65" in err


@pytest.mark.parametrize("words", [["64x64"], ["1x1x1", "--batch", "0"], ["1x1x1", "--layout", "row"]])
def test_bad_flags_are_usage_errors(select, words):
    with pytest.raises(SystemExit, match="2"):
        select(*words)


def test_it_says_when_nothing_is_built(tmp_path, capsys):
    assert main(["select", "1x1x1", "-C", str(tmp_path)]) == 1
    assert "run `subtile build`" in capsys.readouterr().err


def test_fewer_compute_units_take_longer(select):
    words = "4096x4096x4096", "--target", "gfx950", "--json"
    [whole], [part] = (json.loads(select(*words, *more)[1]) for more in ((), ("--compute-units", "32")))
    assert (whole["compute_units"], part["compute_units"]) == (256, 32)
    assert part["ranking"][0]["microseconds"] > 4 * whole["ranking"][0]["microseconds"]


def test_the_summary_counts_what_the_full_list_names_and_opens_no_other_types_table(select, monkeypatch):
    words = "8192x8192x8256", "--target", "gfx950"
    [answer] = json.loads(select(*words, "--json")[1])
    opened, column = set(), IndexTable.column
    monkeypatch.setattr(
        IndexTable, "column", lambda self, name: opened.add(tuple(self.type.values())) or column(self, name)
    )
    counted = [line.split(maxsplit=1) for line in select(*words)[1].partition("ruled out:\n")[2].splitlines()]
    assert {reason: int(count) for count, reason in counted} == Counter(answer["ruled_out"].values())
    assert opened == {("bf16", "bf16", "bf16", "TN")}
