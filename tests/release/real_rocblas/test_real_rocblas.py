"""`rocblas-test`, with our kernels and with the stock ones."""

import pytest

from subtile.cli import main
from subtile.release.tensile import ROCBLAS_7_2, export
from tests.release.real_rocblas.records import Records
from tests.release.real_rocblas.shipped import shipped_for_rocblas
from tests.release.suite import FAILED, IDLE, NO_KERNEL, PASSED, run_suite
from tests.support import write_files

pytestmark = pytest.mark.slow

BROKEN_BY_STOCK = {
    "gfx942": (
        *("soffset-range", "lds-read-range", "xnack-replay"),
        *("valu-mask-wait-states", "mfma-input-wait-states", "exec-memory-wait-states"),
    ),
    "gfx1100": ("user-sgpr-init16-bug", "valu-trans-use-hazard"),
    "gfx1201": ("valu-read-sgpr-hazard",),
}
SPEC = """
targets: [gfx942]
defaults: {tile: 32x32x32, waves: 2x2, layout: NN}
solutions:
  - {a: f16, d: [f16, f32]}
  - {a: bf16, d: [bf16, f32]}
  - {a: f32, d: f32}
  - {a: f64, d: f64}
  - {a: i8, d: i32}
"""


def exported(target, out, **keys):
    with shipped_for_rocblas(target, out, **keys) as libraries:
        export(libraries, ROCBLAS_7_2, out / "export")
    return out / "export"


def launched(results):
    assert results.having(FAILED, NO_KERNEL) == []
    return {kernel for result in results for kernel in result.kernels}


@pytest.mark.judge
def test_every_real_type_is_right_in_strided_batches_and_arrays_of_pointers(rocblas, tmp_path):
    write_files(tmp_path, {"specs/test.yaml": SPEC})
    folder, records = exported("gfx942", tmp_path / "out", project=tmp_path), Records.of(rocblas)
    numbers = records.some_of_each_kind(records.numbers("gfx942", "quick"), "NN", 3)
    assert len(launched(run_suite(rocblas, "gfx942", folder, "quick", numbers=numbers))) == 14


@pytest.mark.parametrize("target", BROKEN_BY_STOCK)
def test_the_shipped_kernels_alone_pass_a_sample_of_the_quick_tests(rocblas, tmp_path, target):
    results = run_suite(rocblas, target, exported(target, tmp_path), "quick", sample=2000)
    assert results.counts[PASSED] + results.counts[IDLE] == 2000, results.having(FAILED, NO_KERNEL)
    assert results.counts[PASSED] > 1600


@pytest.mark.parametrize("target", BROKEN_BY_STOCK)
def test_a_merged_folder_has_ours_for_a_real_type_and_the_stock_kernels_for_complex_ones(
    rocblas, tmp_path, target
):
    spec = f"targets: {target}\nsolutions: [{{a: f32, d: f32, layout: NN, tile: 32x32x16, waves: 2x2}}]"
    write_files(tmp_path, {"specs/test.yaml": spec})
    words = ["merge", rocblas.stock_kernels, "-C", tmp_path, "--order=first", "-o", tmp_path / "merged"]
    assert main(list(map(str, words))) == 0
    given, records = (rocblas, target, tmp_path / "merged", "quick"), Records.of(rocblas)
    numbers = records.some_of_each_kind(records.numbers(target, "quick"), "NN", 3)
    ours = launched(run_suite(*given, numbers=numbers, pattern=r"\d_f32_r_NN"))
    assert {name[:12] for name in ours} == {"gemm_f32_f32"}
    numbers = records.numbers(target, "quick", is_complex=True)
    theirs = launched(run_suite(*given, numbers=numbers, sample=100, unchecked=BROKEN_BY_STOCK[target]))
    assert {name[:5] for name in theirs} == {"Cijk_"}


@pytest.mark.parametrize("sample", [pytest.param(40, marks=pytest.mark.judge), 300])
def test_gfx942s_stock_kernels_pass_on_the_emulator(rocblas, sample):
    """With an alpha of 0, some f64 kernels skip their loop, and with it the wait for their sums' zeros."""
    given, rules = (rocblas, "gfx942", rocblas.stock_kernels, "quick"), BROKEN_BY_STOCK["gfx942"]
    results = run_suite(*given, sample=sample, unchecked=rules)
    assert results.counts[PASSED] > 0.7 * sample
    for result in results.having(FAILED):
        assert Records.of(rocblas).tests["alpha"][result.number] == 0, result.printed
        assert all(words in result.printed for words in ("_DB_", "may still be in flight", "ds_read_b64"))
    if numbers := [result.number for result in results.having(FAILED)]:
        assert launched(run_suite(*given, numbers=numbers, unchecked=(*rules, "wait")))
