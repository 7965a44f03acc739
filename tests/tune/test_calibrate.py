"""`subtile calibrate`, on times that known constants give."""

import json
from itertools import product

import pytest

import subtile
from subtile.cli import main
from subtile.contract.speed_constants import constants_for
from subtile.runtime.timings import Timing, calibration_text, read_calibration, read_timings
from subtile.tune.calibration.samples import read_samples
from tests.synthetic import entry, write_index, write_timings

KERNELS = [entry((256, 256, 64), occupancy=1), entry((64, 16, 128)), entry((32, 32, 64), split_k=8)]
OTHER_GPU = constants_for("gfx950")._replace(launch=6.0, read_share=0.4, duty=0.5)
TABLE = "target,a,d,layout,m,n,k,tile,split_k,microseconds\ngfx942,f16,f16,TN,4096,16,4096,64x16x64,4,50.5\n"
TIMING = Timing("gfx950", KERNELS[0].name, 1, 1, 1, 1, 1.0)._asdict()


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "out/lib/gfx950").mkdir(parents=True)
    write_index(tmp_path / "out/lib/gfx950", "gfx950", KERNELS)
    (tmp_path / "truth.json").write_text(calibration_text({"gfx950": OTHER_GPU}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_fit_to_benchs_file_predicts_sizes_that_it_never_saw(project, capsys):
    gpu = subtile.Library.open("out/lib", calibration="truth.json")
    sizes = product(KERNELS, (512, 16384), (1, 128, 8192), (512, 8192))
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
    for saved in (
        text.encode(),
        text.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
        f"sep=,\nTimings\n{text}".replace("4096", "4096.0").replace("split_k", "Split K").encode("utf-16"),
        text.replace("4096", '"4,096"').replace("f16", "torch.float16").encode(),
    ):
        (project / "times.csv").write_bytes(saved)
        assert main(["calibrate", "times.csv", "-o", "fit.json"]) == 0
        said = capsys.readouterr().err
        assert "1 row with no tile" in said and "1 row with another GPU" in said
        fits.append(read_calibration(project / "fit.json"))
    assert fits.count(fits[0]) == len(fits) and fits[0] != {"gfx942": constants_for("gfx942")}


def test_thousands_are_told_by_the_columns_other_times_and_unknown_columns_are_reported(project):
    large = 'gfx942,f16,f16,TN,8192,8192,8192,128x128,1,"1,250"\n'
    (project / "times.csv").write_text(TABLE.replace("\n", ",Colour\n", 1).replace(".5", ".5,red") + large)
    found = read_samples(project / "times.csv")
    assert ([each.microseconds for each in found.samples], found.unknown_columns) == (
        [50.5, 1250],
        {"Colour"},
    )


def test_the_constants_of_other_targets_stay_in_the_output(project):
    (project / "times.csv").write_text(TABLE)
    assert main(["calibrate", "times.csv", "-o", "truth.json"]) == 0
    found = read_calibration(project / "truth.json")
    assert found["gfx950"] == OTHER_GPU and "gfx942" in found


def test_bench_adds_to_earlier_timings_and_replaces_no_other_file(project, hip, capsys):
    (project / "specs").mkdir()
    spec = "{targets: [gfx950], solutions: [{a: bf16, d: bf16, layout: TN, tile: 16x16x32, waves: 1x1}]}"
    (project / "specs/a.yaml").write_text(spec)
    assert main(["build", "--out", "real", "-j1"]) == 0
    words = ["bench", "--lib", "real/lib", "--repeats", "1", "--rotate", "0", "-o"]
    for sizes in (["1x1x1"], ["2x2x2"], ["1x1x1"]):
        assert main([*words, "t.json", *sizes]) == 0
    assert [each.m for each in read_timings(project / "t.json")] == [1, 2]
    assert main([*words, "specs/a.yaml", "1x1x1"]) == 1
    assert (project / "specs/a.yaml").read_text() == spec


@pytest.mark.parametrize(
    ("text", "output", "message"),
    [
        ("", "fit.json", "no column `target`"),
        (TABLE.splitlines()[0], "fit.json", "no timings"),
        (TABLE.replace("50.5", "nan"), "fit.json", "times:2: its `microseconds`"),
        (TABLE.replace("64x16x64", "64"), "fit.json", "times:2: its `tile`"),
        (TABLE.replace(",16,", ",0,"), "fit.json", "times:2: its `n`"),
        (TABLE.replace("50.5", '"1,250"'), "fit.json", "could be 1.25 or 1250"),
        (TABLE.replace("50.5", "0.0505"), "fit.json", "no constants fit the gfx942 timings"),
        *(
            (json.dumps({"version": 1, "timings": [TIMING | {key: 10**400}]}), "fit.json", f"for `{key}`")
            for key in ("microseconds", "compute_units", "m")
        ),
        (TABLE, "times", "is not a calibration"),
        (TABLE, "nowhere/fit.json", "not a folder"),
        ('{"version": 1}', "fit.json", "not a file from `subtile bench`"),
    ],
)
def test_mistakes_are_refused_and_lose_nothing(project, capsys, text, output, message):
    (project / "times").write_text(text)
    assert main(["calibrate", "times", "-o", output]) == 1
    assert message in capsys.readouterr().err
    assert (project / "times").read_text() == text and not (project / "fit.json").exists()


@pytest.mark.parametrize("constants", [{"gfx1": {}}, {"gfx950": {"speed": 1}}, {"gfx950": {"duty": 0}}, []])
def test_a_bad_calibration_is_refused(project, constants):
    (project / "bad.json").write_text(json.dumps({"version": 1, "constants": constants}))
    with pytest.raises(subtile.SubtileError, match=r"bad\.json"):
        subtile.Library.open("out/lib", calibration="bad.json")
