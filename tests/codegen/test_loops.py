"""The main loop's shape, counted in the generated text."""

from itertools import groupby

import pytest

from subtile.geometry import fills, plan, routes
from tests.kernels import code_of, solution, verdict_of


def main_loop(text, **keys):
    code = code_of(solution(text, **keys))
    body = code[code.index(".Lmain_loop:") : code.index("s_cbranch_scc0 .Lmain_loop")]
    lines = (line.partition("//")[0].strip() for line in body.splitlines()[1:])
    return [*filter(None, lines), "s_cbranch_scc0"]


def others_per_mfma(loop):
    return len(loop) / sum(line.startswith("v_mfma") for line in loop) - 1


def longest_run(loop):
    """Twice round, so that a run across the back edge counts whole."""
    return max(
        len(list(run)) for mfma, run in groupby(2 * loop, lambda line: line.startswith("v_mfma")) if not mfma
    )


@pytest.mark.parametrize(
    ("text", "ratio", "run"),
    [
        ("gfx950 bf16 bf16 TN 256x256x64 2x2", 0.50, 3),
        ("gfx950 mxfp4 bf16 TN 256x256x256 2x2", 0.65, 3),
        ("gfx942 bf16 bf16 TN 128x128x64 2x2", 0.90, 4),
        ("gfx942 bf16 bf16 TN 256x224x64 2x2", 0.45, 4),
    ],
)
def test_few_other_instructions_stand_between_the_mfmas(text, ratio, run):
    loop = main_loop(text)
    assert others_per_mfma(loop) <= ratio
    assert longest_run(loop) <= run


LARGE = [
    *(
        f"{a} bf16 {layout} 256x256x{k}"
        for a, k in (("bf16", 64), ("fp8", 128), ("i8", 128))
        for layout in ("TN", "NN", "NT", "TT")
    ),
    *(
        f"{a} bf16 TN 256x256x{k}"
        for a, k in (("mxfp4", 256), ("mxfp6", 128), ("mxfp8", 128), ("mxfp8,mxfp4", 128))
    ),
]


@pytest.mark.parametrize("waves", ["2x2", "2x4"])
@pytest.mark.parametrize("text", LARGE)
def test_large_loops_load_straight_to_lds_and_keep_loads_in_flight(text, waves):
    loop = main_loop(f"gfx950 {text} {waves}")
    assert any(line.startswith("buffer_load_dwordx4") and line.endswith(" lds") for line in loop)
    assert not [line for line in loop if line.startswith("ds_write") or "vmcnt(0)" in line]
    assert all(line.split()[1].startswith("a[") for line in loop if line.startswith("v_mfma"))


@pytest.mark.parametrize(("a", "read"), [("bf16", "ds_read_b64_tr_b16"), ("fp8", "ds_read_b64_tr_b8")])
def test_strided_operands_are_transposed_by_the_read(a, read):
    loop = main_loop(f"gfx950 {a} bf16 NT 128x128x128 2x2")
    assert {line.split()[0] for line in loop if line.startswith("ds_")} == {read}


@pytest.mark.parametrize(("target", "ratio"), [("gfx1201", 1.5), ("gfx1100", 2.0)])
def test_few_other_instructions_stand_between_the_wmmas(target, ratio):
    loop = main_loop(f"{target} f16 f16 TN 128x128x32 2x2")
    assert len(loop) / sum(line.startswith("v_wmma") for line in loop) - 1 <= ratio


def test_a_pre_tiled_b_never_passes_through_lds():
    loop = main_loop("gfx950 bf16 bf16 TN 256x256x64 1x4", tiled_b=True)
    loads = [line for line in loop if line.startswith("buffer_load_dwordx4")]
    assert sum(line.endswith(" lds") for line in loads) * 2 == len(loads)


def test_misaligned_lines_and_interior_results_move_16_bytes_at_a_time():
    code = code_of(solution("gfx950 bf16 bf16 TN 256x256x64 2x2"))
    tail = code[code.index(".Ltail_loop:") : code.index(".Lepilogue:")]
    assert tail.count("buffer_load_dwordx4") == 16
    interior = code[code.index(".Lepilogue:") : code.index(".Lgeneral:")]
    assert interior.count("buffer_store") == interior.count("buffer_store_dwordx4") == 32


def test_a_padded_image_works_in_place_of_a_swizzled_one(monkeypatch):
    """No copy atom needs one yet, so this holds the loops to `Image`'s addresses."""
    monkeypatch.setattr(routes, "_route", routes._route.__wrapped__)
    monkeypatch.setattr(fills, "without_conflicts", lambda target, read, image: image._replace(padding=16))
    kernel = solution("gfx942 bf16 f32 TT 64x32x64 2x1")
    assert plan(kernel).a.lds.fill.image.size == 64 * (128 + 16)
    assert verdict_of(kernel).passed
