"""A kernel that is no GEMM goes through the build, the verifier, the index and both runtimes."""

import struct

import numpy as np
import pytest
from ml_dtypes import bfloat16

import subtile
from subtile import emulator
from subtile.cli import main
from subtile.codegen import builtin_templates, template_files
from subtile.geometry import Infeasible, plan
from subtile.index import read_index
from subtile.release.tensile.export import export
from subtile.release.tensile.profiles import ROCM_7_2
from subtile.verify import verifier
from tests.c_runtime.binding import Failure, call_of
from tests.kernels import solution, verdict_of
from tests.support import build_library

SPEC = """
targets: [gfx942, gfx1201]
solutions:
  - {kernel: row_sums, a: f32, d: [f32, bf16], layout: NN, tile: 8x1x1, waves: 2x1}
  - {a: f32, d: f32, layout: NN, tile: 32x32x8, waves: 1x1}
"""
MATRIX = np.asfortranarray(np.arange(19 * 300, dtype=np.float32).reshape(19, 300) % 7)
WITH_GRADIENT = solution("gfx942 bf16 f32 TN 32x32x32 1x1", bias="f32", bias_gradient="d")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("utilities"), SPEC)


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_python_launches_it_and_never_takes_it_for_a_gemm(folder, target):
    lib = subtile.Library.open(folder, target)
    for dtype in (np.float32, bfloat16):
        sums = lib.launch("row_sums", a=MATRIX, d=np.empty(19, dtype))
        np.testing.assert_array_equal(sums, MATRIX.sum(axis=1).astype(dtype))
    assert lib.select(8, 1, 1, a="f32", layout="NN").name.startswith("gemm_")
    with pytest.raises(subtile.Unsupported, match="kernel: gemm"):
        lib.select(8, 1, 1, a="f32", d="bf16", layout="NN")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": MATRIX}, "row_sums takes a, d, and got a"),
        ({"a": MATRIX, "d": np.empty(18, np.float32)}, r"d must be float32 of shape \(19,\)"),
        ({"a": MATRIX, "d": MATRIX[:, 0]}, "overlap"),
        ({"a": MATRIX.copy("C"), "d": np.empty(19, np.float32)}, "column-major"),
        ({"a": MATRIX[:, :0], "d": np.empty(19, np.float32)}, "not empty"),
        ({"a": MATRIX, "d": np.empty(19, np.float16)}, "`d: f16`"),
    ],
)
def test_python_refuses_what_the_declaration_does_not_admit(folder, arrays, message):
    with pytest.raises(subtile.SubtileError, match=message):
        subtile.Library.open(folder, "gfx942").launch("row_sums", **arrays)


def test_c_launches_it(folder, runtime):
    with runtime.opened(folder, "gfx942") as library:
        sums = runtime.gemm(library, "kernel=row_sums a=f32 b=f32 d=bf16 layout=NN")
        [launch] = runtime.launch(sums, call_of(19, 300, 0, a=(0xA00, 24, 0)))
        assert launch[:4] == (
            "row_sums_f32_bf16_NN_8x1x1_w2x1",
            3,
            128,
            struct.pack("<QQIII", 0xA00, 0xD00, 19, 300, 24),
        )
        with pytest.raises(Failure, match="`ld_a` is 18"):
            runtime.launch(sums, call_of(19, 300, 0, a=(0xA00, 18, 0)))
        with pytest.raises(Failure, match="not a batch"):
            runtime.launch(sums, call_of(19, 300, 0, batch=2, a=(0xA00, 24, 0)))


def test_the_commands_take_it_and_verify_catches_a_wrong_one(tmp_path, capsys):
    build_library(tmp_path, SPEC)
    chosen = ["-C", str(tmp_path), "--target", "gfx942"]
    for command in (["verify", "row_sums*", "--size", "5x700x0"], ["geometry"], ["asm"], ["report"]):
        assert not main([*command, *chosen])
    text = (builtin_templates() / "row_sums.s.j2").read_text()
    (tmp_path / "templates").mkdir()
    shorter = "  s_sub_u32 {{ schedule.arguments['n'] }}, {{ schedule.arguments['n'] }}, 1\n{{ schedule.sum"
    (tmp_path / "templates/row_sums.s.j2").write_text(text.replace("{{ schedule.sum", shorter))
    assert main(["verify", "row_sums*", *chosen])
    assert "elements of d are wrong" in capsys.readouterr().err


@pytest.mark.parametrize(
    "keys",
    [
        {"split_k": 2},
        {"bias": "f32"},
        {"layout": "TN"},
        {"tile": (8, 2, 1)},
        {"d": "i32"},
        {"abi": "hipblaslt"},
    ],
)
def test_a_key_that_it_does_not_take_is_refused(keys):
    with pytest.raises(Infeasible) as refusal:
        plan(solution("gfx942 f32 f32 NN 8x1x1 1x1", kernel="row_sums").with_keys(**keys))
    assert [refusal.value.key] == list(keys)


def test_an_export_gains_the_kernels_that_hipblaslt_launches_by_name(tmp_path):
    export([read_index(build_library(tmp_path, [WITH_GRADIENT]) / "gfx942")], ROCM_7_2, tmp_path / "export")
    [shard] = (tmp_path / "export").glob("*.co")
    m, n, rows = 50, 7, 42
    copy, sums = np.arange(m * n, dtype=np.float32).reshape(n, m) % 11, np.zeros(m, bfloat16)
    arguments = [emulator.Pointer(copy), emulator.Pointer(sums), np.uint32([m, n, m]).tobytes()]
    emulator.launch(
        shard.read_bytes(), f"Dijk_BS_MT{rows}x6_VW1_Reduction", (2, 1, 1), (256, 1, 1), arguments
    )
    np.testing.assert_array_equal(sums.astype(np.float32), copy.sum(axis=0))


def test_a_solution_fails_if_a_kernel_that_its_export_adds_is_wrong(monkeypatch):
    texts = template_files.builtin_texts()
    texts["row_sums.s.j2"] = texts["row_sums.s.j2"].replace("{{ schedule.sum_rows() }}", "")
    monkeypatch.setattr(template_files, "builtin_texts", lambda: texts)
    monkeypatch.setattr(verifier, "_companions_failure", verifier._companions_failure.__wrapped__)
    assert verdict_of(WITH_GRADIENT).message.startswith("its export's row_sums_f32_f32")
    assert verdict_of(WITH_GRADIENT.with_keys(abi="native")).passed
