"""`subtile calibrate`, on times that known constants give."""

import json
from itertools import product

import pytest

import subtile
from subtile.cli import main
from subtile.contract.speed_constants import constants_for
from subtile.index import write_index
from subtile.runtime.calibration import calibration_text, read_calibration
from subtile.runtime.timings import Timing, write_timings
from tests.synthetic import entry

KERNELS = [entry((256, 256, 64), occupancy=1), entry((64, 16, 128)), entry((32, 32, 64), split_k=8)]
OTHER_GPU = constants_for("gfx950")._replace(launch=6.0, read_share=0.4, duty=0.5)
TABLE = "target,a,d,layout,m,n,k,tile,split_k,microseconds\ngfx942,f16,f16,TN,4096,16,4096,64x16x64,4,50.5\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "out/lib/gfx950").mkdir(parents=True)
    write_index(tmp_path / "out/lib/gfx950", "gfx950", KERNELS)
    (tmp_path / "truth.json").write_text(calibration_text({"gfx950": OTHER_GPU}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_fit_to_benchs_file_predicts_sizes_that_it_never_saw(project, capsys):
    gpu = subtile.Library.open("out/lib", calibration="truth.json")
    sizes = product(KERNELS, (512, 16384), (1, 128, 8192), (8192,))
    timings = [
        Timing("gfx950", each.name, *size, 1, gpu.estimate(*size, solution=each.name))
        for each, *size in sizes
    ]
    write_timings(project / "timings.json", timings)
    assert main(["calibrate", "timings.json", "-o", "fit.json"]) == 0
    assert "unseen" in capsys.readouterr().out
    before, after = (subtile.Library.open("out/lib", calibration=file) for file in (None, "fit.json"))
    for size in ((256, 4, 256), (7168, 16, 7168), (6000, 6000, 6000)):
        chosen = gpu.select(*size, a="bf16")
        truth = gpu.estimate(*size, solution=chosen)
        assert before.estimate(*size, solution=chosen) < 0.8 * truth
        assert after.estimate(*size, solution=chosen) == pytest.approx(truth, rel=0.08)


def test_select_and_tune_give_the_calibrated_estimate(project, capsys):
    lib = subtile.Library.open("out/lib", calibration="truth.json")
    assert main(["select", "512x16x4096", "--calibration", "truth.json", "--json"]) == 0
    for row in json.loads(capsys.readouterr().out)[0]["ranking"]:
        assert row["microseconds"] == round(lib.estimate(512, 16, 4096, solution=row["name"]), 2)
    (project / "sweep.yaml").write_text(
        "{targets: [gfx950], solutions: [{a: bf16, d: bf16, layout: TN, tile: 32x32x64, waves: 2x2}]}"
    )
    (project / "specs").mkdir()
    assert (
        main(["tune", "sweep.yaml", "512x16x4096", "--calibration", "truth.json", "-o", "specs/t.yaml"]) == 0
    )
    name, time = capsys.readouterr().err.split()[-2:]
    assert main(["build", "--out", "real", "-j1"]) == 0
    built = subtile.Library.open("real/lib", calibration="truth.json")
    assert time == f"{built.estimate(512, 16, 4096, solution=name):.1f}"


def test_a_table_is_read_however_it_was_saved(project, capsys):
    text = TABLE + "\ngfx942,f16,f16,TN,64,64,64,,,5\ngfx906,f16,f16,TN,64,64,64,64x64,1,5\n"
    fits = []
    for saved in (text, "\ufeff" + text.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n")):
        (project / "times.csv").write_text(saved, newline="")
        assert main(["calibrate", "times.csv", "-o", "fit.json"]) == 0
        said = capsys.readouterr().err
        assert "1 row with no tile" in said and "1 row with another GPU" in said
        fits.append(read_calibration(project / "fit.json"))
    assert fits[0] == fits[1] != {"gfx942": constants_for("gfx942")}


@pytest.mark.parametrize(
    ("text", "output", "message"),
    [
        ("", "fit.json", "no column `target`"),
        (TABLE.splitlines()[0], "fit.json", "no timings"),
        (TABLE.replace("50.5", "nan"), "fit.json", "times:2: `microseconds`"),
        (TABLE.replace("64x16x64", "64"), "fit.json", "times:2: `tile`"),
        (TABLE.replace(",16,", ",0,"), "fit.json", "times:2: `n`"),
        (TABLE, "times", "is not a calibration"),
        (TABLE, "nowhere/fit.json", "not a folder"),
        ('{"version": 1}', "fit.json", "not a file from `subtile bench`"),
    ],
)
def test_mistakes_are_refused_and_lose_nothing(project, capsys, text, output, message):
    (project / "times").write_text(text)
    assert main(["calibrate", "times", "-o", output]) == 1
    assert message in capsys.readouterr().err
    assert (project / "times").read_text() == text


@pytest.mark.parametrize("constants", [{"gfx1": {}}, {"gfx950": {"speed": 1}}, {"gfx950": {"duty": 0}}, []])
def test_a_bad_calibration_is_refused(project, constants):
    (project / "bad.json").write_text(json.dumps({"version": 1, "constants": constants}))
    with pytest.raises(subtile.SubtileError, match=r"bad\.json"):
        subtile.Library.open("out/lib", calibration="bad.json")
