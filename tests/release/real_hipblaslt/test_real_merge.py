"""A merged folder under the real library. Debian has stock kernels for gfx90a, and none for gfx942."""

import json
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fnuz

from subtile.cli import main
from tests.release.real_hipblaslt.matmul import multiply
from tests.release.real_hipblaslt.test_real_export import problem, product
from tests.support import write_files

pytestmark = pytest.mark.slow

SPEC = """
targets: [gfx90a, gfx942]
defaults: {a: bf16, d: bf16, layout: TN, waves: 1x1, only_on: [gfx942]}
solutions:
  - {tile: 32x32x64, a: [bf16, fp8_fnuz], waves: 2x2}
  - {tile: 64x64x32, a: [bf16, fp8_fnuz], prefer_for: [37x21x96]}
  - {tile: 64x64x32, bias: f32, prefer_for: [37x21x96]}
  - {tile: 64x16x32, prefer_for: [40x24x96], compute_units: 80}
  - {tile: 32x32x32, only_on: [gfx90a]}
"""
BENCH_PROBLEM = "-r bf16_r --transA T -m 64 -n 32 -k 64 -i 1 -j 0 --initialization rand_int"


@pytest.fixture(scope="module")
def merge(hipblaslt, tmp_path_factory):
    write_files(project := tmp_path_factory.mktemp("project"), {"specs/test.yaml": SPEC})

    def run(*words):
        folder = tmp_path_factory.mktemp("merged")
        words = ["merge", hipblaslt.root / "usr", "-C", project, "-j1", "-o", folder, *words]
        assert main(list(map(str, words))) == 0
        return folder

    return run


def kernels_run(hipblaslt, folder, problems, **keys):
    results = multiply(hipblaslt, "gfx942", folder, problems, **keys)
    for asked, result in zip(problems, results, strict=True):
        np.testing.assert_array_equal(result.d.astype(np.float64), product(asked))
    return [result.launches[0]["kernel"] for result in results]


def test_a_size_tuned_for_a_smaller_gpu_selects_only_there(hipblaslt, merge):
    folder, asked = merge(), [problem(size=(40, 24, 96))]
    for units, tile in ((80, "64x16x32"), (79, "32x32x64"), (304, "32x32x64")):
        keys = {"flags": [f"--compute-units={units}"], "variables": {"TENSILE_DB": "0x1000"}}
        assert tile in kernels_run(hipblaslt, folder, asked, **keys)[0]


@pytest.mark.judge
def test_the_override_file_selects_what_it_names(hipblaslt, merge, tmp_path):
    """At another size than the tuned one, where the folder itself would choose otherwise."""
    folder = merge()
    (file := tmp_path / "override").write_text(
        (folder / "override-gfx942.txt").read_text().replace(",37,", ",38,")
    )
    asked = [problem(dtype, size=(38, 21, 96)) for dtype in (bfloat16, float8_e4m3fnuz)]
    assert all("32x32x64" in name for name in kernels_run(hipblaslt, folder, asked))
    names = kernels_run(hipblaslt, folder, asked, variables={"HIPBLASLT_TUNING_OVERRIDE_FILE": str(file)})
    assert names == [f"gemm_{name}_bf16_TN_64x64x32_w1x1" for name in ("bf16", "fp8_fnuz")]


def test_the_benchmark_verifies_a_kernel_of_ours_and_a_stock_one_by_their_indices(hipblaslt, merge):
    folder = merge()
    ours = json.loads((folder / "subtile-merge.json").read_text())["indices"]
    stock = bench(hipblaslt, "gfx90a", hipblaslt.stock_kernels)
    kernels = [("gfx90a", *stock), *((target, *min(own.items())) for target, own in ours.items())]
    assert len(kernels) == 3
    for target, name, index in kernels:
        assert bench(hipblaslt, target, folder, "--algo_method", "index", "--solution_index", index) == (
            name,
            index,
        )


def bench(hipblaslt, target, folder, *words):
    """The kernel and its index, once `hipblaslt-bench` has found its result right."""
    command = [hipblaslt.program("hipblaslt-bench"), "--verify", "--print_kernel_info", *map(str, words)]
    command += BENCH_PROBLEM.split()
    done = hipblaslt.run(target, folder, command, flags=["--unchecked=uncertain"], text=True)
    assert done.returncode == 0, done.stdout
    [(header, values)] = re.findall(r"^(.*norm_error.*)\n(.*)", done.stdout, re.M)
    assert float(dict(zip(header.split(","), values.split(","), strict=True))["norm_error"]) == 0
    return re.search(r"kernel name: *(\S+)", done.stdout)[1], int(re.search(r"index: *(\d+)", done.stdout)[1])
