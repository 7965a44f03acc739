"""Whole problems on the cycle model."""

import re
from collections import Counter

import pytest

from subtile.cli import main
from subtile.contract.unit import Sizes
from subtile.cycles.operations import IssueKind
from subtile.geometry import Infeasible, plan
from subtile.runtime.bench import dense_problem
from subtile.tune.profiling import CallOptions, record_parts
from subtile.tune.roofline import Roofline
from tests.debug.test_origins import ONE_WAVE, OWN_SPEC, spec
from tests.kernels import code_object_of, random_epilogue, random_format, solution
from tests.support import write_files


def parts_of(candidate, size, *options):
    info = plan(candidate).info
    return record_parts(info, code_object_of(candidate), dense_problem(info, *size), CallOptions(*options))


def opcodes(part):
    return Counter(step.operation.text.split()[0] for step in part.recording.waves[0])


def test_each_edge_is_counted_and_takes_its_own_path():
    whole, *edges = parts_of(solution("gfx950 bf16 bf16 NT 32x32x32 1x1"), (100, 70, 64, 2))
    counts = {part.title: part.workgroups for part in (whole, *edges)}
    assert counts == {"whole tiles": 12, "32x6 at an edge": 6, "4x32 at an edge": 4, "4x6 at an edge": 2}
    assert all(opcodes(edge) != opcodes(whole) for edge in edges)


def test_each_option_of_the_epilogue_runs_its_own_code():
    fused = solution("gfx950 bf16 bf16 TN 32x32x32 1x1", bias="any", activation="any", residual=True)

    def lines_read(*options):
        [part] = parts_of(fused, (32, 32, 32, 1), *options)
        steps = part.recording.waves[0]
        return sum(len(x.access.lines) for x in steps if x.operation.kind is IssueKind.MEMORY)

    plain = lines_read(1, 0, "none")
    assert plain < lines_read(1, 0, "bias=f16") < lines_read(1, 0, "residual") == lines_read(1, 2, "none")
    for name, has_exponentials in (("relu", False), ("GELU", True)):
        [part] = parts_of(fused, (32, 32, 32, 1), 1, 0, f"activation={name}")
        assert any(each.startswith("v_exp") for each in opcodes(part)) == has_exponentials


def test_a_reduction_shows_the_kernel_that_finishes_it():
    summing = solution("gfx950 bf16 bf16 TN 32x32x32 1x1", bias="f32", bias_gradient="d")
    assert [part.kernel == summing.name for part in parts_of(summing, (32, 32, 32, 1))] == [True, False]


def test_a_decode_problem_is_judged_by_bytes_and_a_square_one_by_multiplies():
    info = plan(solution("gfx950 bf16 bf16 TN 64x16x256 4x1")).info
    decode, square = (Roofline.of(info, Sizes(8192, n, 8192)) for n in (16, 8192))
    assert decode.bytes == 2 * (8192 * 8192 + 2 * 16 * 8192)
    assert decode.peak_tflops == pytest.approx(2517, abs=1)  # as AMD states for the MI355X
    assert decode.is_bound_by_bytes and not square.is_bound_by_bytes
    assert decode.share == decode.tb_per_s / 8 > 4 * square.share


def test_a_source_has_the_roof_of_its_types(tmp_path, capsys):
    write_files(tmp_path, {"specs/a.yaml": OWN_SPEC, "kernels/one_wave.s": ONE_WAVE})
    assert main(["profile", "*", "-C", str(tmp_path), "--size", "4096x4096x1024"]) == 0
    assert re.search(r" \d% of its roof of multiplies, 2,517 TFLOP/s", capsys.readouterr().out)


def test_the_listing_charges_a_stall_to_its_line(tmp_path, capsys):
    slowed = "{{ multiply(iteration) }}\n  s_nop 15\n"
    write_files(tmp_path, spec("split_k: 2") | {"templates/loop/iteration.s.j2": slowed})
    command = ["profile", "*", "-C", str(tmp_path)]
    assert main([*command, "--size", "33x32x2048", "--listing"]) == 0
    output = capsys.readouterr().out
    assert re.findall(r"(\d+) workgroups? of (\w+)", output)[:2] == [("2", "whole"), ("2", "1x32")]
    assert "_reduce\n" in output
    runs, held = re.search(r"(\d+) +(\d+)  s_nop +s_nop 15 +templates/loop/iteration.s.j2:2", output).groups()
    assert int(held) == 64 * int(runs)
    for flags, reason in (
        (["--epilogue", "bias"], "takes none"),
        (["--size", "0x1x1"], "no result"),
        (["--batch", "999999999999"], "cannot model"),
    ):
        assert main([*command, *flags]) == 1
        assert reason in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_any_kernel_is_profiled_on_a_ragged_batch(seed):
    for candidate in (random_epilogue(seed), random_format(seed)):
        try:
            info = plan(candidate).info
        except Infeasible:
            continue
        m, n, k = candidate.tuning.tile
        batch = 1 if candidate.epilogue.bias_gradient == "d" else 2  # which sums one matrix at a time
        size = 2 * m + info.limits.m_multiple * 8, n + 8, 2 * k + 2 * info.limits.k_multiple, batch
        parts = parts_of(candidate, size, 2, 0 if candidate.epilogue.gate else 1)
        assert all(part.workgroups and part.recording.profile(1).stalls for part in parts)
        assert 0 < Roofline.of(info, Sizes(*size)).share <= 1


def test_an_integer_kernel_gets_integer_bounds_for_its_activation():
    assert parts_of(solution("gfx942 i8 i32 TN 16x16x32 1x1", activation="clamp"), (16, 16, 64, 1))
