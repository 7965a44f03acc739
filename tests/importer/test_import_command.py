import pytest

from subtile.cli import main
from subtile.importer import files
from subtile.spec import load_spec
from tests.importer.logic_files import F16, logic, solution
from tests.support import write_files


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(sources):
        write_files(tmp_path, sources)
        return main(["import-tensile", *sources, "-o", "specs"])

    return run


def written(folder):
    return sorted(path.name for path in (folder / "specs").iterdir())


def test_an_imported_spec_builds_and_verifies(run):
    tensile = [solution((32, 16, 32)), solution((16, 16, 32), (1, 1), GlobalSplitU=2)]
    assert run({"logic.yml": logic(tensile, UseBias=1, Activation=True, ActivationType="relu")}) == 0
    assert main(["verify", "-j1"]) == 0


def test_one_refusal_fails_the_command_but_not_the_other_files(run, tmp_path, capsys):
    assert run({"back.yaml": logic(Gradient=True), "forward.yaml": logic(UseScaleAlphaVec=2)}) == 1
    out, err = capsys.readouterr()
    assert written(tmp_path) == ["forward.yaml"]
    assert "back.yaml: cannot be expressed: a gradient of neither" in err
    assert "dropped the alpha vector" in out
    assert "in all: 2 solutions, 1 kept, 0 approximated, 1 left out" in out


def test_files_of_one_name_get_their_folders_names(run, tmp_path):
    assert run({"Equality/x.yaml": logic(), "Grid Based/x.yaml": logic(DataType=F16)}) == 0
    assert written(tmp_path) == ["Equality_x.yaml", "Grid_Based_x.yaml"]


def test_importing_again_is_harmless_and_an_edited_spec_is_never_replaced(run, tmp_path, capsys):
    assert run({"x.yaml": logic()}) == run({"x.yaml": logic()}) == 0
    (tmp_path / "specs/x.yaml").write_text("edited")
    assert run({"x.yaml": logic()}) == 1
    assert "exists with other content" in capsys.readouterr().err
    assert (tmp_path / "specs/x.yaml").read_text() == "edited"


def test_unreadable_and_oversized_files_are_named(run, tmp_path, capsys, monkeypatch):
    assert main(["import-tensile", "absent.yaml", str(tmp_path), "-o", "specs"]) == 1
    assert "cannot read absent.yaml" in capsys.readouterr().err
    monkeypatch.setattr(files, "LIMITS", files.LIMITS._replace(mebibytes=0))
    assert run({"x.yaml": logic()}) == 1
    assert "more than the limit" in capsys.readouterr().err
    assert not (tmp_path / "specs").exists()


def test_a_link_to_itself_is_named(run, tmp_path, capsys):
    (tmp_path / "loop.yaml").symlink_to("loop.yaml")
    assert main(["import-tensile", "loop.yaml", "-o", "specs"]) == 1
    assert "cannot read loop.yaml" in capsys.readouterr().err


def test_files_tuned_for_different_compute_units_stay_apart(run, tmp_path):
    def tuned(count, tile):
        return logic(
            [solution(tile)], [((9, 9, 1, 9), 0)], target={"Architecture": "gfx942", "CUCount": count}
        )

    assert run({"80cu/x.yaml": tuned(80, (64, 32, 32)), "228cu/x.yaml": tuned(228, (32, 32, 32))}) == 0
    specs = [load_spec(path.read_bytes(), path.name) for path in (tmp_path / "specs").iterdir()]
    assert {found.tuning.tile[0]: sizes for spec in specs for found, sizes in spec.prefer_for.items()} == {
        64: {(9, 9, 9, 80)},
        32: {(9, 9, 9, 228)},
    }
