"""`subtile cover`: from a grid of problems to a spec."""

import pytest

from subtile.cli import main
from subtile.runtime.cost import CostModel
from subtile.spec import load_spec
from subtile.tune.cover.grid import Scope
from subtile.tune.cover.spelling import spec_body
from subtile.tune.sweeps import default_candidates
from tests.kernels import solution
from tests.support import write_files

GRID = """\
targets: [gfx1200, gfx1201]
usual_loss: 25
worst_loss: 60
solutions:
  - {a: [f16, fp8_fnuz], d: [f16, f32], layout: TN}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    write_files(tmp_path, {"grids/few.yaml": GRID, "specs/.keep": ""})
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_few_kernels_serve_sizes_that_were_not_in_the_grid(project, capsys):
    (project / "grids/few.yaml").write_text("\ufeff" + GRID.replace("\n", "\r\n"), newline="")
    assert main(["cover"]) == 0
    text = (project / "specs/few.yaml").read_text()
    infos = load_spec(text.encode(), "few.yaml").solutions.values()
    assert f"{len(infos)} kernels" in capsys.readouterr().out
    own = [x for x in infos if (x.solution.target, x.solution.problem.d) == ("gfx1201", "f32")]
    assert len(infos) == 4 * len(own) <= 20
    assert not all(each.workspace_per_tile for each in own)
    candidates, sizes = default_candidates("gfx1201", own[0].solution.problem.spec_keys), Scope().sizes(50, 1)
    shipped, tuned = (CostModel.of(each).table(sizes).min(axis=1) for each in (own, candidates))
    assert sorted(shipped / tuned)[44] < 1.35

    assert main(["cover"]) == 0
    assert (project / "specs/few.yaml").read_text() == text
    (project / "specs/few.yaml").write_text(edited := text + "# mine\n")
    assert main(["cover"]) == 1
    assert "edited by hand" in capsys.readouterr().err
    assert (project / "specs/few.yaml").read_text() == edited


def test_the_spec_gives_exactly_the_solutions_that_were_chosen():
    halves = [
        solution(f"{target} f16 {d} {layout} {tile} 2x2", bias="any", stream_k=layout == "NT")
        for target in ("gfx1100", "gfx1101")
        for d in ("f16", "f32")
        for layout, tile in (("TN", "64x64x32"), ("TN", "32x32x32"), ("NT", "32x32x32"))
    ]
    others = [solution(f"{x} i8,bf16 bf16 TN 32x32x64 2x2", scale="any") for x in ("gfx1100", "gfx1102")]
    entries = [[halves[1:], [solution("gfx942 f16 f16 TN 32x32x32 2x2")]], [others], [halves[:1]]]
    loaded = load_spec(spec_body(entries).encode(), "x.yaml")
    assert set(loaded.solutions) == {each for entry in entries for own in entry for each in own}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"grids/few.yaml": GRID.replace("25", "1.2")}, "few.yaml:2: usual_loss"),
        ({"grids/few.yaml": GRID.replace("usual_loss", "usual_los")}, "few.yaml:2: usual_los"),
        ({"grids/few.yaml": GRID + "smallest: 0x1x1\n"}, "few.yaml:6: smallest"),
        ({"grids/few.yaml": GRID.replace("TN", "TN, tile: 64x64x64")}, "few.yaml:5: tile: a grid says only"),
        ({"grids/few.yaml": GRID + "defaults: {split_k: 2}\n"}, "few.yaml:6: split_k: a grid says only"),
        ({"grids/few.yaml": GRID.replace("f16, fp8", "fp8")}, "few.yaml:5: no target can run"),
        ({"grids/few.yaml": "[]"}, "expected a mapping"),
        ({"grids/few.yml": GRID}, "would both write"),
        ({"specs/few.yaml": "# mine\n"}, "was not written by `subtile cover`"),
    ],
)
def test_a_mistake_is_placed_and_nothing_is_written(project, capsys, files, message):
    write_files(project, files)
    assert main(["cover"]) == 1
    assert message in capsys.readouterr().err
    written = project / "specs/few.yaml"
    assert (written.read_text() if written.exists() else None) == files.get("specs/few.yaml")
