"""`subtile tune` and `subtile profile`, on real kernels."""

import os
from functools import cache

import pytest

import subtile
from subtile.cli import main
from subtile.contract.solution import Solution
from subtile.geometry import plan
from subtile.index import read_index
from subtile.runtime.cost import CostModel
from subtile.spec import load_spec
from subtile.tune.profiling import profile_kernel
from tests.kernels import code_object_of
from tests.support import run_graph, write_files

SWEEP = """
targets: [gfx950]
defaults: {a: bf16, d: bf16, layout: TN, waves: 2x2}
solutions:
  - tile: [32x32x64, 128x128x64]
"""
SMALL, LARGE = (f"gemm_bf16_bf16_TN_{tile}_w2x2" for tile in ("32x32x64", "128x128x64"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    write_files(tmp_path, {"sweep.yaml": SWEEP, "sizes.txt": "4096x4096x4096\n", "specs/.keep": ""})
    monkeypatch.chdir(tmp_path)
    return tmp_path


@cache
def built(**keys):
    solution = Solution.of("gfx950", "bf16", "bf16", "bf16", "TN", (64, 64, 64), (2, 2), **keys)
    return plan(solution).info


def test_the_tuned_spec_builds_and_selects_its_winners(project, capsys):
    assert (
        main(["tune", "sweep.yaml", "256x256x512", "--sizes", "sizes.txt", "-o", "specs/t.yaml", "-j2"]) == 0
    )
    assert "2 kernels of 2 candidates" in capsys.readouterr().out
    run_graph(project)
    library = subtile.Library.open(project / "out/lib")
    assert library.select(256, 256, 512, a="bf16").name == SMALL
    assert library.select(4096, 4096, 4096, a="bf16").name == LARGE


def test_one_command_goes_from_a_log_to_a_library_that_serves_it(project, capsys):
    call = "hipblaslt-bench -m 256 -n 16 -k 512 --transA T -r f16_r --bias_vector --batch_count 2"
    (project / "gemms.log").write_text(f"starting\n{call}\n{call} --swizzleA\n")
    (project / "bf16.csv").write_text("gfx,cu_num,M,N,K\ngfx950,32,8,128,256\n")
    words = ["--sizes", "gemms.log", "--sizes", "bf16.csv", "--target", "gfx950", "--shortlist", "2", "-j1"]
    assert main(["tune", *words, "-o", "specs/t.yaml"]) == 0
    said = capsys.readouterr().err
    assert "gemms.log: 1 problem from hipblaslt-bench commands; skipped 1 other line" in said
    assert "warning: not tuned: gemms.log:3: its A is in hipBLASLt's swizzled order" in said
    run_graph(project)
    entries = {entry.info.solution.problem.a: entry for entry in read_index(project / "out/lib/gfx950")}
    assert (entries["f16"].info.solution.epilogue.bias, entries["f16"].prefer_for) == (
        "f16",
        ((256, 16, 512),),
    )
    assert entries["bf16"].prefer_for == ((128, 8, 256, 32),)


def test_amending_keeps_every_name_and_size_but_moves_those_that_are_tuned_again(project):
    def tuned(*words):
        assert main(["tune", "sweep.yaml", *words, "--amend", "--keep", "1", "-o", "specs/t.yaml"]) == 0
        spec = load_spec((project / "specs/t.yaml").read_bytes(), "t.yaml")
        return {each.name: set(spec.prefer_for.get(each, ())) for each in spec.solutions}

    small, large = (256, 256, 512), (4096, 4096, 4096)
    assert tuned("256x256x512") == {SMALL: {small}}
    assert tuned("4096x4096x4096", "256x256x512") == {SMALL: {small}, LARGE: {large}}
    assert tuned("4096x4096x4096") == {SMALL: {small}, LARGE: {large}}
    assert tuned("256x256x512", "--compute-units", "1") == {SMALL: {small}, LARGE: {large, (*small, 1)}}
    (project / "sweep.yaml").write_text(SWEEP.replace("32x32x64, 128x128x64", "32x32x256"))
    assert tuned("256x256x512") == {
        SMALL: set(),
        LARGE: {large, (*small, 1)},
        "gemm_bf16_bf16_TN_32x32x256_w2x2": {small},
    }


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_spec_that_was_edited_by_hand_is_only_amended(project, capsys, has_checksum):
    path, words = project / "t.yaml", ["tune", "sweep.yaml", "64x64x64", "-o", "t.yaml"]

    def written():
        assert main(words) == 0
        lines = path.read_text().splitlines(keepends=True)
        return "".join(line for line in lines if has_checksum or "Checksum" not in line)

    path.write_text(written(), "utf-8-sig", newline="\r\n")  # which is no edit
    path.write_text(written() + "  - {tile: 96x96x64, waves: 2x2, prefer_for: [9x9x9]}  # mine\n")
    for _ in range(2):
        before = path.read_text()
        assert main(words) == 1
        assert "edited by hand" in capsys.readouterr().err and path.read_text() == before
        assert main([*words, "--amend"]) == 0
        assert all(part in path.read_text() for part in ("96x96x64", "9x9x9", "# mine"))


def test_the_output_may_be_a_link_or_a_pipe(project, capsys, monkeypatch):
    words = ["tune", "sweep.yaml", "64x64x64", "-o"]
    (project / "link").symlink_to("real.yaml")
    os.mkfifo(project / "pipe")
    monkeypatch.setattr("subtile.cli.outputs._READER_SECONDS", 1)
    assert main([*words, "pipe"]) == 1
    spec, said = capsys.readouterr()
    assert "no program reads the pipe" in said
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert main([*words, "pipe"]) == main([*words, "link"]) == 0
        assert reader.read() == (project / "real.yaml").read_text() == spec


def test_widening_finds_other_tiles_for_the_sweeps_own_keys(project, capsys):
    (project / "sweep.yaml").write_text(SWEEP.replace("2x2}", "2x2, bias: any}"))
    assert main(["tune", "sweep.yaml", "8192x8192x8192", "--widen"]) == 0
    [solution] = load_spec(capsys.readouterr().out.encode(), "printed").solutions
    assert (solution.tuning.tile[:2], solution.epilogue.bias) == ((256, 256), "any")


def test_bare_sizes_need_no_sweep(project, capsys):
    assert main(["tune", "64x64x64", "--target", "gfx942", "--type", "fp8", "--shortlist", "1", "-j1"]) == 0
    [solution] = load_spec(capsys.readouterr().out.encode(), "printed").solutions
    assert (solution.target, solution.problem.a, solution.problem.layout) == ("gfx942", "fp8_fnuz", "TN")


def test_winners_get_the_order_of_a_gpu_with_fewer_dies(project, capsys):
    assert main(["tune", "8192x8192x512", "--target", "gfx942", "--compute-units", "228"]) == 0
    spec, notes = capsys.readouterr()
    assert [x.tuning.dies for x in load_spec(spec.encode(), "printed").solutions] == [6]
    assert "not been checked" not in notes


def test_tune_names_a_target_whose_estimates_are_unchecked(project, capsys):
    assert main(["tune", "64x64x64", "--target", "gfx1100"]) == 0
    assert "has not been checked on gfx1100" in capsys.readouterr().err


def test_a_batch_counts_as_more_tiles():
    model = CostModel.of([built()])
    assert model.microseconds(64, 64, 512, 4096) > 4 * model.microseconds(64, 64, 512, 2)


def test_a_gpus_times_decide_with_device_hip(project, hip, monkeypatch, capsys):
    def faster_on_the_second_kernel(start, stop):
        return 1 / hip.counts["hipModuleLoadData"]

    monkeypatch.setattr(hip.bindings, "hipEventElapsedTime", faster_on_the_second_kernel)
    assert main(["tune", "sweep.yaml", "16x16x64", "--device", "hip"]) == 0
    spec, table = capsys.readouterr()
    assert "timed on a GPU" in spec
    assert "tile: 128x128x64" in spec  # which no model would choose for this size
    assert "measured us" in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep.yaml"], "no sizes"),
        (["sweep.yaml", "64x64x64", "--amend"], "needs -o"),
        (["sweep.yaml", "64x64"], "bad size"),
        (["--sizes", "missing.log"], "missing.log"),
        (["--sizes", "specs"], "cannot read specs"),
        (["--sizes", "/dev/zero"], "limit of 128 MiB"),
        (["64x64x64", "--tokens", "1,2"], "for a model's config.json"),
        (["64x64x64", "--type", "mxfp4", "--target", "gfx942"], "gfx942 has no mxfp4"),
        (["missing.yaml", "64x64x64"], "missing.yaml"),
        (["sweep.yaml", "64x64x64", "-o", "sweep.yaml"], "not written by `subtile tune`"),
        (["sweep.yaml", "64x64x64", "-o", "nowhere/t.yaml"], "not a folder"),
        (["sweep.yaml", "64x64x64", "-o", "."], "it is a folder"),
        (["sweep.yaml", "64x64x64", "--target", "gfx942"], "no candidate for gfx942"),
    ],
)
def test_tune_refuses_mistakes_and_loses_nothing(project, capsys, arguments, message):
    assert main(["tune", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert (project / "sweep.yaml").read_text() == SWEEP


def test_splitting_k_pays_only_when_the_gpu_would_be_idle():
    whole, split = CostModel.of([built()]), CostModel.of([built(split_k=4)])
    assert split.microseconds(128, 128, 32768, 1) < whole.microseconds(128, 128, 32768, 1)
    assert split.microseconds(4096, 4096, 1024, 1) > whole.microseconds(4096, 4096, 1024, 1)


def test_many_splits_do_not_beat_the_memorys_bandwidth():
    assert CostModel.of([built(split_k=256)]).microseconds(64, 64, 1 << 23, 1) > 250  # 2 GB at 8 TB/s


def test_profile_prints_the_stalls_and_a_timeline(project, capsys):
    write_files(project, {"specs/sweep.yaml": SWEEP})
    assert main(["profile", SMALL, "-k", "1024", "--workgroups", "1", "--timeline"]) == 0
    output = capsys.readouterr().out
    assert f"{SMALL} on gfx950, K = 1024" in output
    assert "idle: memory" in output
    assert "v_mfma_f32_16x16x32_bf16" in output
    for mistake, message in ((["-k", "0"], "K must be"), (["--workgroups", "99"], "as many as fit")):
        assert main(["profile", SMALL, *mistake]) == 1
        assert message in capsys.readouterr().err


def test_a_stream_k_workgroup_is_profiled_on_one_whole_tile():
    plain, streamed = (
        profile_kernel(info, code_object_of(info.solution), 1024, 1).whole.matrix_cycles
        for info in (built(), built(stream_k=True))
    )
    assert streamed == plain


def test_a_partition_gets_its_own_winner_and_the_spec_says_for_how_many_units(tmp_path, capsys):
    sweep = tmp_path / "sweep.yaml"
    entry = "{a: bf16, d: bf16, layout: TN, waves: 2x2, tile: [32x32x64, 128x128x64]}"
    sweep.write_text(f"{{targets: [gfx950], solutions: [{entry}]}}")
    words = ["tune", str(sweep), "512x512x256", "-j1", "-C", str(tmp_path)]
    assert main(words) == 0
    assert "tile: 32x32x64" in capsys.readouterr().out
    assert main([*words, "--compute-units", "8"]) == 0
    spec = capsys.readouterr().out
    assert "tile: 128x128x64" in spec
    assert "compute_units: 8" in spec
